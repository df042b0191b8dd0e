"""`trias adopt`, `doctor` and `release` on a managed service."""

import re

import psycopg
import pytest
from harness.checks import rows, value
from harness.shop import POLICY, Shop


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path, is_managed=True) as made:
        yield made


def lasting(dump):
    """Without the passwords, and the memberships that the control role keeps."""
    kept = [line for line in dump if not re.match(r"GRANT \w+ TO customer\b", line)]
    return [line.split(" PASSWORD")[0] if line.startswith("ALTER ROLE ") else line for line in kept]


def test_a_database_is_adopted_examined_and_released_as_it_was(shop):
    server = shop.server
    shop.as_superuser("ANALYZE")
    old_session = shop.directly("ada")
    assert "role ada becomes an account, and needs a new password" in shop.adopt().stdout
    with pytest.raises(psycopg.OperationalError):
        old_session.execute("SELECT 1")
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        shop.directly("app")
    for name in ("app", "ada"):
        server.sql("data_admin", f"ALTER USER {name} PASSWORD '{name}-password'")
    server.claim("ada", server.cli("account", "invite", "ada").stdout.strip())
    server.apply(POLICY)
    assert rows(server.connect("ada"), "TABLE cards") == [("Ann", "4000-1111")]
    assert server.sql("data_admin", "SELECT * FROM customer") == []
    assert "4000-1111" not in "".join(shop.dump())

    assert shop.problems() == []
    shop.as_superuser("GRANT SELECT ON cards TO stranger")
    assert [each["check"] for each in shop.problems()] == ["direct_access"]
    shop.as_superuser("REVOKE SELECT ON cards FROM stranger")
    shop.as_superuser("ALTER TABLE customer NO FORCE ROW LEVEL SECURITY; DROP FUNCTION trias.label_or")
    assert [each["check"] for each in shop.problems()].count("drift") >= 2
    assert shop.problems("--repair") == []
    assert rows(server.connect("ada"), "TABLE cards") == [("Ann", "4000-1111")]

    assert "Released the engine" in shop.release("--all").stdout
    assert lasting(shop.dump()) == lasting(shop.before)
    for name in ("app", "ada"):
        with shop.directly(name) as connection:
            assert value(connection, "SELECT count(*) FROM cards") == 2


def test_the_plan_names_an_owner_whom_the_control_role_cant_act_as(shop):
    shop.as_superuser("CREATE ROLE outsider; CREATE TABLE apart (); ALTER TABLE apart OWNER TO outsider")
    result = shop.server.cli("adopt", "--table", "apart", "--plan", check=False)
    assert result.returncode == 1 and "GRANT outsider TO customer" in result.stdout + result.stderr
    shop.as_superuser("GRANT outsider TO customer")
    shop.adopt("--table", "apart")
    assert "Released database shop." in shop.release("shop").stdout
    assert shop.as_superuser("SELECT tableowner FROM pg_tables WHERE tablename = 'apart'") == [("outsider",)]

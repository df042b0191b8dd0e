"""`trias adopt`"""

import json

import psycopg
import pytest
from harness import ADMINISTRATORS
from harness.checks import failure, rows, value
from harness.shop import POLICY, Shop

OWNERS = """SELECT DISTINCT relowner::regrole::text FROM pg_class
            WHERE relnamespace IN ('public'::regnamespace, '"Q1 Books"'::regnamespace) ORDER BY 1"""


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    """For tests that adopt nothing."""
    with Shop(tmp_path_factory.mktemp("untouched")) as made:
        yield made


def plan(shop, *options):
    result = shop.server.cli("adopt", *options, "--plan", "--format", "json", user="data_admin", check=False)
    found = {"change": [], "note": [], "obstacle": [], "awaited": []}
    for row in map(json.loads, result.stdout.splitlines()):
        found[row["kind"]].append(row["text"])
    assert result.returncode == (1 if found["obstacle"] else 0), result.stderr
    return found


def test_the_plan_lists_what_has_a_part_in_the_database_and_changes_nothing(untouched):
    before = untouched.dump()
    found = plan(untouched)
    roles = [text.split()[1] for text in found["change"] if text.startswith("role ")]
    assert roles == ["ada", "app", "readers"]
    for name in ("public.sale_2026", "public.cards", "public.twice(integer)", "public.tier", "it's; odd"):
        assert any(name in text and "from app to data_admin" in text for text in found["change"]), name
    assert found["awaited"] == ["data", "security"]
    assert untouched.dump() == before


def test_a_table_brings_what_hangs_on_it(untouched):
    moved = [text.split()[1] for text in plan(untouched, "--table", "customer")["change"] if " goes " in text]
    assert moved == ["public", "public.cards", "public.customer", "public.customer_id_seq"]


@pytest.mark.parametrize("user", ADMINISTRATORS)
def test_no_administrator_adopts_alone(untouched, user):
    server = untouched.server
    server.cli("adopt", "--agree", user=user, check=False)
    result = server.cli("adopt", user=user, check=False)
    server.cli("adopt", "--withdraw", user=user)
    assert result.returncode == 1 and "administrator" in result.stderr
    assert untouched.as_superuser(OWNERS) == [("app",)]
    assert server.audit_events(user=user, action="adopt", outcome="denied")
    assert failure(server.connect("data_admin"), "TABLE customer").sqlstate == "42501"


def test_an_agreement_is_to_one_plan_and_can_be_withdrawn(untouched):
    server = untouched.server
    server.cli("adopt", "--table", "sale", "--agree")
    assert plan(untouched, "--table", "sale")["awaited"] == ["data"]
    assert "agreement of the security" in server.cli("adopt", user="data_admin", check=False).stderr
    untouched.as_superuser("CREATE VIEW recent AS TABLE sale")
    assert plan(untouched, "--table", "sale")["awaited"] == ["data", "security"]
    untouched.as_superuser("DROP VIEW recent")
    assert "Withdrew 1 agreement." in server.cli("adopt", "--withdraw").stdout
    assert plan(untouched, "--table", "sale")["awaited"] == ["data", "security"]


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--role", "nobody"], "there is no role nobody"),
        (["--role", "postgres"], "can't become an account"),
        (["--role", "pg_read_server_files"], "can't become an account"),
        (["--table", "custommer"], "there is no table custommer"),
        (["--table", "pg_catalog.pg_authid"], "there is no table"),
        (["--table", "x'; DROP TABLE sale"], "Quote the name as in SQL"),
        (["--schema", "pg_catalog"], "there is no schema"),
        (["--database", "nowhere"], "there is no database nowhere"),
    ],
)
def test_bad_names_are_explained(untouched, options, cause):
    result = untouched.server.cli("adopt", *options, "--agree", check=False)
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize(
    "power",
    ["SUPERUSER", "BYPASSRLS", "CREATEROLE", "REPLICATION", "IN ROLE pg_read_all_data", "IN ROLE postgres"],
)
def test_a_role_with_powers_is_left_alone(untouched, power):
    untouched.as_superuser(f"CREATE USER mighty {power}; GRANT SELECT ON sale TO mighty")
    named, swept = plan(untouched, "--role", "mighty"), plan(untouched)
    untouched.as_superuser("DROP OWNED BY mighty; DROP ROLE mighty")
    assert "role mighty can't become an account" in named["obstacle"][0]
    assert named["obstacle"][0] in swept["note"]
    assert not any(text.startswith("role mighty") for text in swept["change"])


@pytest.mark.parametrize(
    "kind, more, options, runner",
    [
        ("event_trigger", "; CREATE EVENT TRIGGER e ON sql_drop EXECUTE FUNCTION f()", [], "event trigger e"),
        ("void SECURITY DEFINER", "", ["--table", "customer"], "routine public.f()"),
    ],
)
def test_code_with_a_superusers_rights_must_not_rest_on_what_is_adopted(
    untouched, kind, more, options, runner
):
    create = f"CREATE OR REPLACE FUNCTION f() RETURNS {kind} LANGUAGE plpgsql AS 'BEGIN %s END'"
    untouched.as_superuser(create % "" + more)
    idle = plan(untouched, *options)
    untouched.as_superuser(create % "DELETE FROM public.Sale WHERE false;")
    resting = plan(untouched, *options)
    untouched.as_superuser("DROP FUNCTION f CASCADE")
    assert idle["obstacle"] == [] and any(text.startswith(f"{runner} runs with") for text in idle["note"])
    [obstacle] = resting["obstacle"]
    assert obstacle.startswith(f"{runner} runs with rights beyond the policy and names public.sale,")


def test_the_plan_says_that_an_owner_comes_under_its_tables_row_security(untouched):
    untouched.as_superuser("ALTER TABLE sale ENABLE ROW LEVEL SECURITY")
    notes = plan(untouched)["note"]
    untouched.as_superuser("ALTER TABLE sale DISABLE ROW LEVEL SECURITY")
    assert any("row security of table public.sale comes to filter what app sees" in text for text in notes)


def test_the_application_goes_on_through_trias_and_only_so(shop):
    server = shop.server
    old_session = shop.directly("app")
    assert "Adopted." in shop.adopt().stdout

    assert shop.as_superuser(OWNERS) == [("data_admin",)]
    app = server.connect("app")
    app.execute("UPDATE customer SET credit = twice(3) WHERE id = 1")
    assert value(app, "SELECT nextval('customer_id_seq')") == 1
    assert failure(app, "ALTER TABLE customer ADD x int").sqlstate == "42501"
    assert value(server.connect("ada"), "SELECT count(*) FROM cards") == 2
    server.sql("data_admin", "REVOKE readers FROM ada")
    assert failure(server.connect("ada"), "TABLE cards").sqlstate == "42501"

    with pytest.raises(psycopg.OperationalError):
        old_session.execute("SELECT 1")
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        shop.directly("app")
    shop.directly("stranger").close()

    changes = server.audit_events("action=adopt object=public.customer")
    assert [(each["user"], each["outcome"]) for each in changes] == [("data_admin", "ok")]
    server.restart()
    assert server.cli("adopt", user="data_admin").stdout == "No changes.\n"
    assert server.sql("app", "SELECT 1") == [(1,)]


def test_adopting_under_a_policy_shows_the_data_administrator_nothing(shop):
    server = shop.server
    server.apply(POLICY)
    shop.adopt()
    assert server.sql("data_admin", "SELECT * FROM customer") == []
    assert server.sql("ada", "SELECT * FROM customer") == []  # until she claims the account
    server.claim("ada", server.cli("account", "invite", "ada").stdout.strip())
    assert rows(server.connect("ada"), "TABLE cards") == [("Ann", "4000-1111")]
    server.sql("data_admin", "ALTER USER ada PASSWORD 'taken-over'")
    assert rows(server.connect("ada", password="taken-over"), "SELECT name FROM cards") == []


def test_a_busy_table_leaves_everything_as_it_was(shop):
    before = shop.dump()
    shop.server.cli("adopt", "--agree")
    with shop.directly("app") as busy, busy.transaction():
        busy.execute("TABLE sale")
        result = shop.server.cli("adopt", user="data_admin", check=False)
    assert result.returncode == 1 and "open transaction" in result.stderr
    assert shop.dump() == before
    assert "app" not in shop.server.cli("account", "list").stdout
    assert "Adopted." in shop.server.cli("adopt", user="data_admin").stdout


def test_the_private_engine_has_nothing_to_adopt(staff):
    assert staff.server.cli("adopt", "--database", staff.database).stdout == "No changes.\n"

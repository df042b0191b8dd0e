"""`trias doctor`"""

import json
import shlex

import psycopg
import pytest
from harness import ADMINISTRATORS
from harness.shop import Shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Shop(tmp_path_factory.mktemp("doctor")) as made:
        made.protect()
        rules = made.server.folder.with_name("rules.yaml")
        rules.write_text("version: 1\nrules: {sales: {table: public.sale, condition: customer = 1}}")
        made.server.audit("rules", "apply", rules)
        yield made


def has(problems, check, words):
    return any(each["check"] == check and words in each["finding"] and each["fix"] for each in problems)


@pytest.mark.parametrize("user", ADMINISTRATORS)
def test_a_sound_engine_has_no_problems_and_is_left_as_it_was(shop, user):
    before = shop.dump()
    assert shop.server.cli("doctor", user=user).stdout.endswith("No problems found.\n")
    assert shop.dump() == before
    assert shop.server.audit_events(user=user, action="doctor", outcome="ok")


def test_nor_has_the_private_engine(staff):
    assert staff.server.cli("doctor").stdout.endswith("No problems found.\n")


WAYS_AROUND = [
    (
        "GRANT SELECT (name) ON cards TO stranger",
        "REVOKE ALL ON cards FROM stranger",
        "direct_access",
        "public.cards",
    ),
    ("GRANT SELECT ON customer TO PUBLIC", "REVOKE ALL ON customer FROM PUBLIC", "direct_access", "stranger"),
    (
        "GRANT pg_read_all_data TO stranger",
        "REVOKE pg_read_all_data FROM stranger",
        "direct_access",
        "customer",
    ),
    ("GRANT ada TO stranger", "REVOKE ada FROM stranger", "direct_access", "become the account ada"),
    ("ALTER ROLE stranger SUPERUSER", "ALTER ROLE stranger NOSUPERUSER", "superuser", "stranger"),
    ("ALTER ROLE stranger REPLICATION", "ALTER ROLE stranger NOREPLICATION", "replication", "stranger"),
    (
        "GRANT pg_read_server_files TO stranger",
        "REVOKE pg_read_server_files FROM stranger",
        "server_files",
        "stranger",
    ),
    ("ALTER ROLE ada BYPASSRLS", "ALTER ROLE ada NOBYPASSRLS", "account", "BYPASSRLS"),
    ("ALTER ROLE readers RENAME TO r", "ALTER ROLE r RENAME TO readers", "account", "renamed"),
    ("CREATE PUBLICATION p FOR TABLE customer", "DROP PUBLICATION p", "publication", "public.customer"),
    (
        "ALTER DATABASE shop SET log_statement = 'all'",
        "ALTER DATABASE shop RESET ALL",
        "logging",
        "log_statement",
    ),
    (
        "CREATE FUNCTION peek() RETURNS text LANGUAGE sql AS 'SELECT min(name) FROM customer'",
        "DROP FUNCTION peek",
        "stored_code",
        "peek",
    ),
]


@pytest.mark.parametrize("harm, undo, check, words", WAYS_AROUND, ids=[way[0][:40] for way in WAYS_AROUND])
def test_finds_a_way_around(shop, harm, undo, check, words):
    shop.as_superuser(harm)
    found = shop.problems()
    shop.as_superuser(undo)
    assert has(found, check, words), found
    assert shop.problems() == []


def test_a_fix_can_be_pasted_into_a_shell(tmp_path):
    role, table = "a $(b) {object}", """"Q1 Books"."it's; odd\""""
    with Shop(tmp_path) as shop:
        shop.as_superuser(f'CREATE USER "{role}"; GRANT SELECT ON {table} TO "{role}"')
        shop.server.apply(
            json.dumps({"version": 1, "tables": {table: {"columns": {"id": {"mask": {"with": "redact"}}}}}})
        )
        printed = shop.server.cli("doctor", "--format", "json", check=False).stdout
    fixes = {(each["check"], each["object"]): each["fix"] for each in map(json.loads, printed.splitlines())}
    assert shlex.split(fixes["direct_access", role].split(", or")[0]) == ["trias", "adopt", "--role", role]
    assert shlex.split(fixes["owner", table]) == ["trias", "adopt", "--database", "shop", "--table", table]


def test_notes_an_event_trigger(shop):
    shop.as_superuser(
        """CREATE FUNCTION rest() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
           CREATE EVENT TRIGGER watcher ON sql_drop EXECUTE FUNCTION rest()"""
    )
    printed = shop.server.cli("doctor").stdout
    shop.as_superuser("DROP FUNCTION rest CASCADE")
    assert "event trigger watcher runs with the rights of the control role" in printed


def test_finds_a_login_without_a_password(shop):
    rules = shop.postgres.folder / "data/pg_hba.conf"
    sound = rules.read_text()
    rules.write_text("host shop +readers 127.0.0.1/32 trust\n" + sound)
    found = shop.problems()
    rules.write_text(sound)
    assert has(found, "pg_hba", "line 1 of pg_hba.conf lets ada log in"), found


DRIFTS = [
    ("ALTER TABLE customer NO FORCE ROW LEVEL SECURITY", "customer"),
    ('ALTER POLICY "trias select" ON customer USING (true)', "customer"),
    ('ALTER TABLE customer DISABLE TRIGGER "trias relabel"', "customer"),
    ("ALTER FUNCTION trias_private.verdicts SECURITY INVOKER", "verdicts"),
    ("DROP FUNCTION trias.label_or", "label_or"),
    ("UPDATE trias_private.clearances SET reads = reads || 3", "clearances"),
    ("UPDATE trias_private.labels SET needs = '{}'", "labels"),
    ("GRANT SELECT ON trias_private.keys TO data_admin", "SELECT of data_admin"),
    ("GRANT CREATE ON SCHEMA trias TO PUBLIC", "CREATE of PUBLIC"),
    ("ALTER TABLE trias_private.clearances OWNER TO app", "owner"),
]


@pytest.mark.parametrize("harm, words", DRIFTS, ids=[drift[0][:50] for drift in DRIFTS])
def test_finds_and_repairs_drift(shop, harm, words):
    shop.as_superuser(harm)
    found = shop.problems()
    assert shop.problems("--repair") == []
    assert has(found, "drift", words), found
    assert shop.server.sql("ada", "SELECT name, card FROM customer") == [("Ann", "4000-1111")]


def test_finds_and_repairs_a_silenced_audit_trigger(shop):
    name = shop.as_superuser("SELECT proname FROM pg_proc WHERE proname ~ '^trias_audit_'")[0][0]
    shop.as_superuser(
        f"CREATE OR REPLACE FUNCTION trias_private.{name}() RETURNS trigger "
        "LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'"
    )
    assert has(shop.problems(), "drift", name)
    assert shop.problems("--repair") == []
    shop.server.sql("app", "INSERT INTO sale VALUES (1, '2026-04-01')")
    assert shop.server.audit_events(user="app", action="insert", audit_rules=["sales"])


def test_a_password_for_direct_logins_is_taken_back(shop):
    shop.as_superuser("ALTER ROLE app PASSWORD 'app-password'")
    session = shop.directly("app")
    assert has(shop.problems(), "account", "a password that Trias didn't set")
    assert "only a security" in shop.server.cli("doctor", "--repair", user="data_admin", check=False).stderr
    assert shop.problems("--repair") == []
    with pytest.raises(psycopg.OperationalError):
        session.execute("SELECT 1")
    with pytest.raises(psycopg.OperationalError):
        shop.directly("app")

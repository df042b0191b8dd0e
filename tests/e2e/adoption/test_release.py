"""`trias release`"""

import itertools
import signal

import pytest
from harness import ADMINISTRATORS, Server, run
from harness.checks import rows, value
from harness.shop import POLICY

CATALOGS = "namespace proc type cast operator opclass opfamily amop amproc policy trigger".split()
CENSUS = " UNION ALL ".join(f"SELECT '{name}', count(*) FROM pg_{name}" for name in CATALOGS)
BUILT_INS = "SELECT md5(string_agg(p::text, '' ORDER BY oid)) FROM pg_proc p WHERE oid < 16384"
OWNER = "SELECT relowner::regrole::text FROM pg_class WHERE relname = '{}'"


def audit_sales(shop):
    file = shop.server.folder.with_name("rules.yaml")
    file.write_text("version: 1\nrules: {sales: {table: public.sale, condition: customer = 1}}")
    shop.server.audit("rules", "apply", file)


def without_password_of(name, dump):
    return [line.split(" PASSWORD")[0] if line.startswith(f"ALTER ROLE {name} ") else line for line in dump]


@pytest.mark.parametrize("more", ["", "trusted_engine: true"], ids=["untrusted", "trusted"])
def test_the_engine_ends_as_it_began(shop, more):
    server = shop.server
    census = shop.as_superuser(CENSUS), shop.as_superuser(BUILT_INS)
    shop.protect(more)
    audit_sales(shop)
    server.cli("keys", "rotate")
    assert "4000-1111" not in "".join(shop.dump())

    released = shop.release("--all").stdout
    assert "Released the engine" in released and "written under Trias" not in released
    assert without_password_of("ada", shop.dump()) == without_password_of("ada", shop.before)
    assert (shop.as_superuser(CENSUS), shop.as_superuser(BUILT_INS)) == census
    assert not list(shop.postgres.folder.glob("data/trias*"))
    for name in ("app", "ada"):  # ada with the password that she chose at her claim
        with shop.directly(name) as connection:
            assert value(connection, "SELECT card FROM cards WHERE name = 'Ann'") == "4000-1111"

    server.restart()
    assert server.audit_events(statement="column public.customer.card is decrypted", outcome="ok")
    assert "released its engine" in server.apply(POLICY, check=False).stderr
    Server(server.folder.with_name("next"), server.upstream).init().start().stop()


def test_it_takes_all_three_administrators(shop):
    server = shop.server
    shop.protect()
    protected = shop.dump()
    for runner, other in itertools.permutations(ADMINISTRATORS, 2):
        server.cli("release", "--all", "--agree", user=other)
        result = server.cli("release", "--all", user=runner, check=False)
        assert result.returncode == 1 and "needs the agreement" in result.stderr
        server.cli("release", "--withdraw", user=other)
    for user in ADMINISTRATORS:
        server.cli("release", "shop", "--agree", user=user)
    assert "needs the agreement" in server.cli("release", "--all", check=False).stderr
    assert "only an administrator" in server.cli("release", "shop", user="ada", check=False).stderr
    assert server.cli("release", check=False).returncode == 2
    assert server.cli("release", "", check=False).returncode == 2
    assert "customer.card is decrypted" in server.cli("release", "shop", "--plan").stdout
    assert shop.dump() == protected
    assert len(server.audit_events(action="release database", outcome="denied")) == 8


def test_one_database_goes_and_the_others_stay_protected(shop):
    server = shop.server
    server.sql("data_admin", "CREATE DATABASE hr")
    server.sql("data_admin", "CREATE TABLE pay (sum int); INSERT INTO pay VALUES (5)", database="hr")
    shop.protect("  hr.public.pay: {columns: {sum: {mask: {with: redact}}}}")
    audit_sales(shop)
    server.sql("data_admin", "CREATE TABLE note (id serial)")

    assert "Released database shop." in shop.release("shop").stdout
    assert shop.as_superuser("SELECT FROM pg_namespace WHERE nspname ~ 'trias'") == []
    assert (
        shop.as_superuser(OWNER.format("customer")) == shop.as_superuser(OWNER.format("note")) == [("app",)]
    )
    assert shop.as_superuser("SELECT card FROM customer WHERE id = 1") == [("4000-1111",)]
    assert server.sql("ada", "SELECT count(*) FROM customer") == [(2,)]
    assert server.sql("data_admin", "TABLE pay", database="hr") == [(0,)]
    assert "customer" not in server.cli("policy", "show").stdout
    assert "needs the agreement" in server.cli("release", "shop", check=False).stderr

    shop.adopt()
    server.apply(POLICY)
    assert rows(server.connect("ada"), "TABLE cards") == [("Ann", "4000-1111")]


def test_code_from_the_data_administrator_gains_no_rights_by_a_release(shop):
    shop.as_superuser("ALTER FUNCTION twice OWNER TO postgres")
    shop.adopt()
    shop.server.sql(
        "data_admin", "CREATE OR REPLACE FUNCTION twice(int) RETURNS int SECURITY DEFINER RETURN $1 + $1"
    )
    function = "SELECT proowner::regrole::text, prosecdef FROM pg_proc WHERE proname = 'twice'"
    assert "written under Trias, in public.twice(integer)" in shop.release("shop").stdout
    assert shop.as_superuser(function) == [("data_admin", True)]
    assert "SECURITY INVOKER" in shop.release("--all").stdout
    assert shop.as_superuser(function) == [("postgres", False)]
    assert shop.as_superuser(OWNER.format("customer")) == [("app",)]


REWRITE = "CREATE OR REPLACE FUNCTION twice(int) RETURNS int RETURN $1 + $1"


@pytest.mark.parametrize(
    "script, words",
    [
        (
            f"{REWRITE}; ALTER FUNCTION twice OWNER TO app",
            "public.twice(integer) (which belongs to the account app)",
        ),
        (
            f"{REWRITE}; CREATE EXTENSION seg; ALTER EXTENSION seg ADD FUNCTION twice",
            "in public.twice(integer)",
        ),
        ("GRANT EXECUTE ON FUNCTION chore TO ada", "public.chore() (on which ada has gained EXECUTE)"),
        ("GRANT TRIGGER ON sale_2026 TO ada", "public.sale_2026 (on which ada has gained TRIGGER)"),
        ("ALTER TABLE sale_2026 OWNER TO app", "public.sale_2026 (which belongs to the account app)"),
    ],
    ids=["another owner", "an extension", "execute", "trigger", "a table given away"],
)
def test_a_release_opens_no_other_way_to_a_superusers_rights(shop, script, words):
    shop.as_superuser(
        """CREATE FUNCTION chore() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'SELECT public.twice(1)';
           REVOKE ALL ON FUNCTION chore FROM PUBLIC; ALTER TABLE sale_2026 OWNER TO postgres"""
    )
    shop.adopt()
    assert "chore() goes back to postgres" in shop.server.cli("release", "shop", "--plan").stdout
    shop.server.sql("data_admin", "GRANT app TO data_admin; GRANT CREATE ON SCHEMA public TO app")
    shop.server.sql("data_admin", f"{script}; REVOKE CREATE ON SCHEMA public FROM app")
    released = shop.release("shop").stdout
    assert shop.as_superuser("SELECT proowner::regrole::text FROM pg_proc WHERE proname = 'chore'") == [
        ("data_admin",)
    ]
    assert words in released


def test_no_administrators_routine_becomes_a_superusers(shop):
    server = shop.server
    shop.adopt()
    server.create_account("deputy")
    server.sql("data_admin", "GRANT CREATE ON SCHEMA public TO deputy")
    create = "CREATE FUNCTION {}() RETURNS name SECURITY DEFINER RETURN current_user"
    server.sql("deputy", create.format("first"))
    server.claim(
        "deputy", server.cli("account", "invite", "deputy", "--admin", user="data_admin").stdout.strip()
    )
    server.sql("data_admin", create.format("second"))
    server.sql("data_admin", "CREATE EXTENSION seg; ALTER EXTENSION seg ADD FUNCTION second")
    released = shop.release("--all").stdout
    with shop.directly("ada") as ada:
        assert "postgres" not in rows(ada, "SELECT first(), second()")[0]
    assert "written under Trias, in public.first(), public.second()" in released


def test_each_table_finds_its_owner_after_a_rename_and_a_new_sequence(shop):
    shop.as_superuser("ALTER TABLE sale OWNER TO ada")
    shop.adopt()
    shop.server.sql("data_admin", "ALTER TABLE sale ADD number serial")
    shop.server.sql("data_admin", "ALTER USER ada RENAME TO adele; CREATE USER ada")
    shop.release("shop")
    for name in ("sale", "sale_number_seq"):
        assert shop.as_superuser(OWNER.format(name)) == [("adele",)]


def test_what_rests_on_trias_is_never_dropped_with_it(shop):
    shop.protect()
    shop.as_superuser("CREATE VIEW verdicts AS SELECT trias.verdict('low')")
    result = shop.server.cli("release", "--all", "--agree", check=False)
    assert result.returncode == 1 and "view public.verdicts" in result.stderr
    shop.as_superuser("DROP VIEW verdicts")
    shop.release("--all")


def test_a_release_that_was_cut_short_is_run_again(shop):
    server = shop.server
    shop.protect()
    for user in ADMINISTRATORS[1:]:
        server.cli("release", "--all", "--agree", user=user)
    with shop.postgres.connect("shop") as busy, busy.transaction():
        busy.execute('TABLE "Q1 Books"."it\'s; odd"')
        result = server.cli("release", "--all", user="data_admin", check=False)
    assert result.returncode == 1 and "open transaction" in result.stderr
    server.stop(signal.SIGKILL)
    server.start().cli("release", "--all", user="audit_admin")
    assert without_password_of("ada", shop.dump()) == without_password_of("ada", shop.before)


def test_a_database_of_the_private_engine_can_then_be_dumped(staff):
    server = staff.server
    assert "private engine" in server.cli("release", "--all", "--plan", check=False).stderr
    for user in ADMINISTRATORS[1:]:
        server.cli("release", staff.database, "--agree", user=user)
    server.cli("release", staff.database, user="data_admin")
    dumped = run("pg_dump", server.conninfo("data_admin", staff.database)).stdout
    oid = value(server.direct(), "SELECT oid FROM pg_database WHERE datname = %s", [staff.database])
    assert not (server.folder / f"engine/data/trias_keys_{oid}").exists()
    assert "Spider-Man" in dumped and "trias" not in dumped

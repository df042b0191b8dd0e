"""The three administrators and their accounts, over SQL."""

import psycopg
import pytest
from harness.checks import failure, refusal, rows, value


def logs_in(server, account, password):
    try:
        server.connect(account, password=password).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.mark.parametrize("account", ["security_admin", "audit_admin"])
def test_the_other_two_administrators_read_no_table(staff, account):
    staff["data_admin"].execute(
        """CREATE TABLE plain AS SELECT 1 AS id; ANALYZE plain; GRANT ALL ON staff, plain TO PUBLIC;
           CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT id FROM plain'"""
    )
    for statement in [
        "TABLE public.staff",
        "TABLE public.plain",
        "SELECT (SELECT id FROM plain) FROM pg_class",
        "SELECT public.f()",
        "SELECT * FROM pg_stats",
        "COPY public.plain TO STDOUT",
        "SET search_path = public",
        "SELECT set_config('search_path', 'public', false)",
        "CREATE TEMP TABLE t (id int)",
        "CREATE USER someone",
        "ALTER USER chairman PASSWORD 'another-password'",
    ]:
        refusal(staff[account], statement)
    assert value(staff[account], "SELECT count(*) FROM pg_class WHERE relname = 'plain'") == 1
    assert "salary" in staff.server.psql(account, "-c", "\\d public.staff", database=staff.database).stdout


def test_the_data_administrator_cannot_rise_above_the_policy(staff):
    for statement in [
        "CREATE USER x SUPERUSER",
        "CREATE USER x BYPASSRLS",
        "ALTER USER data_admin CREATEROLE",
        "ALTER USER chairman REPLICATION",
        "GRANT pg_read_all_data TO data_admin",
        "CREATE USER x IN ROLE pg_execute_server_program",
        "GRANT trias_control TO data_admin",
        "GRANT security_admin TO data_admin",
        "GRANT data_admin TO chairman",
        "GRANT chairman TO spiderman WITH ADMIN OPTION",
        "ALTER USER security_admin PASSWORD 'another-password'",
        "ALTER USER trias_control PASSWORD 'another-password'",
        "ALTER USER audit_admin NOLOGIN",
        "ALTER USER audit_admin RENAME TO other",
        "DROP USER audit_admin",
        "ALTER USER data_admin SET session_replication_role = replica",
        "ALTER ROLE ALL SET work_mem = 64",
    ]:
        refusal(staff["data_admin"], statement)
    refusal(staff["chairman"], "CREATE USER x")
    assert (
        failure(staff.server.connect("data_admin"), "DO $$ BEGIN CREATE USER x; END $$").sqlstate == "42501"
    )


def test_accounts_follow_their_transaction(server):
    admin = server.connect("data_admin")
    admin.execute("BEGIN; CREATE USER undone PASSWORD 'first-password'; ROLLBACK")
    admin.execute(
        """BEGIN; CREATE ROLE team; CREATE USER kept PASSWORD 'first-password' CONNECTION LIMIT -1;
           GRANT team TO kept;
           SAVEPOINT s; ALTER USER kept PASSWORD 'second-password'; ROLLBACK TO s; COMMIT"""
    )
    assert not logs_in(server, "undone", "first-password")
    assert value(server.connect("kept", password="first-password"), "SELECT pg_has_role('team', 'member')")
    admin.execute("ALTER USER kept RENAME TO renamed; ALTER USER renamed SET work_mem = '5MB'")
    assert value(server.connect("renamed", password="first-password"), "SHOW work_mem") == "5MB"
    admin.execute("ALTER USER renamed VALID UNTIL '2001-01-01'")
    assert not logs_in(server, "renamed", "first-password")
    admin.execute("DROP USER IF EXISTS renamed, absent")
    assert rows(admin, "SELECT 1 FROM pg_roles WHERE rolname IN ('renamed', 'undone')") == []
    assert failure(admin, "CREATE USER brief PASSWORD 'short'").sqlstate == "22023"


def test_a_reset_or_a_namesake_undoes_the_claim(own_server):
    server = own_server
    server.load_staff_example()
    count = "SELECT count(*) FROM staff"
    server.sql("data_admin", "GRANT SELECT ON staff TO PUBLIC")
    server.sql("chairman", "ALTER USER CURRENT_USER PASSWORD 'own-password'")
    holder = server.connect("chairman", password="own-password")
    assert value(holder, count) == 5

    server.sql("data_admin", "ALTER USER chairman PASSWORD 'reset-password'")
    server.passwords["chairman"] = "reset-password"
    assert isinstance(failure(holder, count), psycopg.OperationalError)
    attempt = server.psql("chairman", "-c", count)
    assert attempt.stdout == "0\n" and "unclaimed" in attempt.stderr

    server.create_account("pawn")
    pawn = server.connect("pawn")
    admin = server.connect("data_admin")
    admin.execute(
        "BEGIN; ALTER USER hr_manager RENAME TO aside; ALTER USER pawn RENAME TO hr_manager; COMMIT AND CHAIN"
    )
    assert value(pawn, count) == 0
    admin.execute("COMMIT")
    assert value(server.connect("hr_manager", password=server.passwords["pawn"]), count) == 0


def test_an_account_that_changed_its_engine_password_can_still_log_in(server):
    server.create_account("meddler", claim=False)
    server.sql("meddler", "DO $$ BEGIN ALTER USER meddler PASSWORD 'around-trias'; END $$")
    assert server.sql("meddler", "SELECT 1") == [(1,)]
    assert not logs_in(server, "meddler", "around-trias")


def test_statements_are_recorded_without_their_values(staff):
    server, admin, manager = staff.server, staff["data_admin"], staff["hr_manager"]
    admin.execute("CREATE ROLE r1 PASSWORD 'canary-a'")
    failure(admin, "CREATE ROLE r1 PASSWORD 'canary-a'")
    failure(admin, "ALTER ROLE r1 PASSWORD canary_b")
    failure(manager, "UPDATE staff SET name = 'canary-c' WHERE id = 1 / 0")
    failure(manager, "SELECT * FROM nowhere WHERE id = %s", ["canary-d"])
    failure(manager, "TRUNCATE staff")
    manager.execute("SELECT name FROM staff; SELECT 'canary-e'")

    def recorded():
        events = server.audit_events(database=staff.database)
        return [
            (e["user"], e["action"], e["outcome"], e["objects"]) for e in events if e["action"] != "login"
        ][-7:]

    assert recorded() == [
        ("data_admin", "create role", "ok", []),
        ("data_admin", "create role", "error", []),
        ("data_admin", "alter role", "error", []),
        ("hr_manager", "update", "error", ["public.staff"]),
        ("hr_manager", "select", "error", ["nowhere"]),
        ("hr_manager", "truncate", "denied", ["public.staff"]),
        ("hr_manager", "select", "ok", ["public.staff"]),
    ]
    assert "canary" not in server.audit_text() + server.log() + server.engine_log()

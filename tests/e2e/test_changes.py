"""A change of policy or schema, as open connections meet it."""

import threading

import psycopg
import pytest
from harness import wait_until
from harness.checks import failure, refusal, rows, value

SALARY = "SELECT salary FROM staff WHERE id = 3"


def in_background(action):
    outcome = []

    def work():
        try:
            outcome.append(action())
        except psycopg.Error as error:
            outcome.append(error)

    thread = threading.Thread(target=work)
    thread.start()
    return lambda: (thread.join(), outcome[0])[1]


def await_backend(scene, condition):
    wait_until(
        lambda: scene.stored(f"SELECT 1 FROM pg_stat_activity WHERE {condition} AND pid <> pg_backend_pid()"),
        condition,
    )


def mask_chairman(staff):
    staff.policy["tables"]["public.staff"]["columns"]["salary"]["mask"]["except"] = ["hr_manager"]
    staff.apply()


def test_a_policy_takes_effect_on_prepared_statements_and_open_transactions(staff):
    chairman = staff["chairman"]
    chairman.execute(f"PREPARE p AS {SALARY}")
    assert chairman.execute(SALARY, prepare=True).fetchall() == [(150,)]
    with chairman.transaction():
        assert value(chairman, "EXECUTE p") == 150
        mask_chairman(staff)
        assert chairman.execute(SALARY, prepare=True).fetchall() == [(0,)]
        assert value(chairman, "EXECUTE p") == 0
    staff.policy["users"]["chairman"]["clearance"] = "public::hr"
    staff.apply()
    assert chairman.execute(SALARY, prepare=True).fetchall() == []


def test_an_old_snapshot_and_an_open_cursor_are_refused(staff):
    reader, scroller = staff["chairman"], staff.connect("chairman")
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    scroller.execute("DECLARE c CURSOR WITH HOLD FOR SELECT salary FROM staff")
    mask_chairman(staff)
    assert failure(reader, SALARY).sqlstate == "40001"
    refusal(scroller, "FETCH c", "40001")


def test_a_statement_queued_behind_a_slow_one_does_not_outlive_the_policy(staff):
    def queue():
        with staff["chairman"].pipeline():
            staff["chairman"].execute("SELECT pg_sleep(30)")
            cursor = staff["chairman"].execute(SALARY)
        return cursor.fetchall()

    outcome = in_background(queue)
    await_backend(staff, "wait_event = 'PgSleep'")
    mask_chairman(staff)
    assert isinstance(outcome(), psycopg.Error)


def test_a_prepared_statement_whose_columns_change_fails_as_in_postgresql(staff):
    manager = staff["hr_manager"]
    query = "SELECT * FROM staff WHERE id = 3"
    manager.execute(f"PREPARE p AS {query}")
    assert rows(manager, "EXECUTE p") == manager.execute(query, prepare=True).fetchall()
    staff.approve("ALTER TABLE staff DROP COLUMN name")
    assert failure(manager, "EXECUTE p").sqlstate == "0A000"
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        manager.execute(query, prepare=True)
    assert rows(manager, query + " ") == [(3, "Procurement", 0, "XXXX", "public:chengdu:hr")]


def test_a_new_view_is_masked_inside_its_transaction_and_for_those_who_waited(staff):
    admin, manager = staff["data_admin"], staff["hr_manager"]
    admin.execute("CREATE VIEW v AS SELECT 7 AS salary; GRANT SELECT ON v TO PUBLIC")
    assert manager.execute("SELECT max(salary) FROM v", prepare=True).fetchall() == [(7,)]
    with admin.transaction():
        admin.execute("CREATE OR REPLACE VIEW v AS SELECT salary::int FROM staff")
        refusal_inside = failure(admin, "SAVEPOINT s; SELECT salary FROM v")
        admin.execute("ROLLBACK TO s")
        outcome = in_background(lambda: manager.execute("SELECT max(salary) FROM v", prepare=True).fetchall())
        await_backend(staff, "wait_event_type = 'Lock'")
    assert refusal_inside.sqlstate == "42501"
    assert outcome() == [(0,)]


def test_a_statement_sent_before_a_view_existed_never_reads_it(staff):
    staff["data_admin"].execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    outcome = in_background(lambda: staff["hr_manager"].execute("SELECT pg_sleep(3); SELECT salary FROM v"))
    await_backend(staff, "wait_event = 'PgSleep'")
    staff["data_admin"].execute("CREATE VIEW v AS SELECT salary FROM staff")
    assert isinstance(outcome(), psycopg.Error)
    assert rows(staff["hr_manager"], "TABLE v") == [(0,), (0,)]


def test_undone_ddl_is_forgotten(staff):
    manager = staff["hr_manager"]
    manager.execute("CREATE TEMP VIEW v AS SELECT salary FROM staff")
    manager.execute("BEGIN; SAVEPOINT s; DROP VIEW v; CREATE TEMP VIEW v AS SELECT 7 AS salary")
    assert rows(manager, "TABLE v") == [(7,)]
    manager.execute("ROLLBACK TO s")
    assert rows(manager, "TABLE v") == [(0,), (0,)]
    manager.execute("DROP VIEW v; ROLLBACK AND CHAIN")
    assert rows(manager, "TABLE v") == [(0,), (0,)]
    manager.execute("COMMIT")


def test_code_made_around_the_proxy_does_not_run(staff):
    with staff.server.direct(staff.database) as superuser:
        superuser.execute(
            """CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(salary) FROM staff';
               CREATE VIEW v AS SELECT total(); GRANT SELECT ON v TO PUBLIC"""
        )
    manager = staff.connect("hr_manager")
    assert "not approved" in refusal(manager, "SELECT total()")
    assert "not approved" in refusal(manager, "TABLE v")


def test_a_refusal_aborts_the_transaction_and_undoes_the_query(staff):
    manager = staff["hr_manager"]
    failure(manager, "UPDATE staff SET name = 'x'; DROP TABLE staff")
    manager.execute("BEGIN; UPDATE staff SET name = 'x'")
    failure(manager, "DROP TABLE staff")
    assert failure(manager, "SELECT 1").sqlstate == "25P02"
    manager.execute("COMMIT")
    assert staff.stored("SELECT count(*) FROM staff WHERE name = 'x'") == [(0,)]

"""What is recorded with no rules at all, and what a record says."""

import re

import pytest

from harness import wait_until
from harness.auditing import Audit
from harness.checks import failure, refusal, value


@pytest.fixture
def audit(staff):
    staff["data_admin"].execute("CREATE TABLE plain (id int PRIMARY KEY); GRANT ALL ON plain TO PUBLIC")
    return Audit(staff)


def fates(records):
    return [(record["statement"].split()[0], record["outcome"], record["transaction"]) for record in records]


def test_a_record_says_who_saw_what_under_which_rule(audit):
    reader = audit.scene.connect("hr_manager", application_name="payroll")
    with audit.watching() as added:
        reader.execute("SELECT name, salary FROM staff WHERE id > %s AND name <> 'canary'", [0])
    (record,) = added
    assert record["client"].startswith("127.0.0.1:") and record["duration_us"] > 0
    assert record["policy_version"] > 0
    expected = {
        "user": "hr_manager",
        "application": "payroll",
        "action": "select",
        "statement": "SELECT name, salary FROM staff WHERE id > $1 AND name <> ?",
        "objects": ["public.staff"],
        "columns": ["public.staff.id", "public.staff.name", "public.staff.salary"],
        "masked": ["public.staff.salary"],
        "rows": 2,
        "outcome": "ok",
        "transaction": "committed",
    }
    assert {key: record[key] for key in expected} == expected
    assert {"tables.public.staff.rows", "tables.public.staff.columns.salary.mask"} <= set(
        record["policy_rules"]
    )
    assert not record.get("decrypted") and not record.get("hidden")


def test_hidden_and_decrypted_columns_are_told_apart_also_through_a_view(audit):
    audit.scene["data_admin"].execute(
        "CREATE VIEW pay AS SELECT id, salary AS amount FROM staff; GRANT SELECT ON pay TO PUBLIC"
    )
    both = ["public.staff.family", "public.staff.salary"]
    assert audit.record_of("spiderman", "SELECT * FROM staff")["hidden"] == both
    assert audit.record_of("chairman", "SELECT s FROM staff s")["decrypted"] == both
    through_view = audit.record_of("chairman", "SELECT amount FROM pay")
    assert through_view["decrypted"] == ["public.staff.salary"]
    assert through_view["objects"] == ["public.pay", "public.staff"]
    written = audit.record_of("chairman", "UPDATE staff SET salary = 1 WHERE id = 1")
    assert written["columns"] == ["public.staff.id", "public.staff.salary"] and not written.get("decrypted")


def test_plain_tables_are_left_out_unless_the_statement_fails_or_is_ddl_or_an_administrators(audit):
    chairman = audit.scene["chairman"]
    with audit.watching() as added:
        chairman.execute("INSERT INTO plain VALUES (1); SELECT * FROM plain; SET work_mem = '8MB'")
        failure(chairman, "INSERT INTO plain VALUES (1)")
        chairman.execute("SELECT 1 AS one INTO TEMP kept")
        chairman.execute("BEGIN; LOCK staff; COMMIT")
        audit.scene["data_admin"].execute("SELECT id FROM plain")
    assert [(record["user"], record["action"], record["outcome"]) for record in added] == [
        ("chairman", "insert", "error"),
        ("chairman", "select", "ok"),
        ("chairman", "lock", "ok"),
        ("data_admin", "select", "ok"),
    ]
    assert added[-1]["columns"] == ["plain.id"]


def test_case_23_refused_and_failed_statements_are_recorded_and_the_audit_stays_on(audit):
    audit.scene["data_admin"].execute("REVOKE DELETE ON staff FROM spiderman")
    with audit.watching() as added:
        failure(audit.scene["spiderman"], "DELETE FROM staff")
        failure(audit.scene["spiderman"], "SELECT * FROM nowhere")
        failure(audit.scene["data_admin"], "NOAUDIT ALL")
    assert [(record["user"], record["outcome"]) for record in added] == [
        ("spiderman", "denied"),
        ("spiderman", "error"),
        ("data_admin", "denied"),
    ]
    assert "audit administrator" in refusal(audit.scene["security_admin"], "NOAUDIT ALL ON staff")
    audit.scene["audit_admin"].execute("NOAUDIT ALL ON staff")
    assert audit.record_of("chairman", "SELECT 1 FROM staff")["outcome"] == "ok"


def test_case_24_no_secret_reaches_a_log(audit):
    server = audit.server
    with audit.watching() as added:
        audit.scene["data_admin"].execute("CREATE ROLE r1 PASSWORD 'canary-a'")
        failure(audit.scene["data_admin"], "CREATE ROLE r1 PASSWORD 'canary-a'")
        failure(audit.scene["chairman"], "UPDATE staff SET family = 'canary-b' WHERE id = 1/0")
    assert [record["outcome"] for record in added] == ["ok", "error", "error"]
    assert "canary" not in str(added) + server.audit_text() + server.log() + server.engine_log()


def test_a_record_says_what_became_of_its_transaction(audit):
    chairman = audit.scene["chairman"]
    read, write = "SELECT 1 FROM staff", "UPDATE staff SET name = name"
    with audit.watching() as added:
        for statement in [
            "BEGIN",
            read,
            "SAVEPOINT a",
            write,
            "SAVEPOINT b",
            "DELETE FROM staff",
            "SAVEPOINT a",
        ]:
            chairman.execute(statement)
        chairman.execute("RELEASE a; ROLLBACK TO b")
        failure(chairman, "SELECT 1 / 0")
        chairman.execute("ROLLBACK TO b; COMMIT AND CHAIN")
        chairman.execute(write)
        chairman.execute("ROLLBACK")
        failure(chairman, f"{write}; SELECT 1 / 0")
    assert fates(added) == [
        ("SELECT", "ok", "committed"),
        ("UPDATE", "ok", "committed"),
        ("DELETE", "ok", "rolled_back"),
        ("SELECT", "error", "rolled_back"),
        ("UPDATE", "ok", "rolled_back"),
        ("UPDATE", "ok", "rolled_back"),
        ("SELECT", "error", "rolled_back"),
    ]


def test_a_commit_that_fails_and_a_client_that_leaves_have_committed_nothing(audit):
    audit.scene["data_admin"].execute("CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    admin = audit.scene.connect("data_admin")
    with audit.watching() as added:
        assert failure(admin, "INSERT INTO late VALUES (%s), (1)", [1]).sqlstate == "23505"
    assert fates(added) == [("INSERT", "ok", "rolled_back"), ("INSERT", "error", "rolled_back")]

    leaver = audit.scene.connect("chairman", autocommit=False)
    leaver.execute("DELETE FROM staff")
    assert audit.records()[-1]["transaction"] == "unknown"
    leaver.close()
    wait_until(lambda: audit.records()[-1]["transaction"] == "rolled_back", "the rollback")


def test_each_fetch_of_a_cursor_is_recorded_with_its_rows(audit):
    with audit.watching() as added:
        audit.scene["chairman"].execute("BEGIN; DECLARE c CURSOR FOR TABLE staff; FETCH 2 c; FETCH 9 c; END")
    assert [(record["objects"], record.get("rows")) for record in added[1:]] == [
        (["public.staff"], 2),
        (["public.staff"], 3),
    ]


def test_a_failure_at_an_implicit_commit_is_recorded(audit):
    audit.scene["data_admin"].execute(
        "CREATE TABLE late (id int REFERENCES plain DEFERRABLE INITIALLY DEFERRED);"
        "GRANT ALL ON late TO PUBLIC"
    )
    record = audit.record_of("chairman", "INSERT INTO late VALUES (%s)", [7])
    assert (record["action"], record["objects"], record["sqlstate"]) == ("commit", ["late"], "23503")


@pytest.mark.parametrize(
    "statement, shape, objects",
    [
        (
            "SELECT true FROM staff WHERE (id > 0) IS NOT FALSE",
            "SELECT ? FROM staff WHERE (id > ?) IS NOT FALSE",
            None,
        ),
        ("SELECT 'O'Canary' FROM staff", "SELECT ?", None),
        (
            "SELECT 1 FROM staff WHERE name IN ('O'Canary', 'D'Canary')",
            "SELECT ? FROM staff WHERE name IN ( ?",
            None,
        ),
        ("VACUUM (ANALYZE) plain", None, ["plain"]),
        ("GRANT SELECT ON plain TO chairman", None, ["plain"]),
        ("CREATE INDEX i ON public.plain (id)", None, ["plain"]),
        ("DROP VIEW IF EXISTS gone", None, ["gone"]),
    ],
)
def test_a_record_has_the_objects_and_none_of_the_values(audit, statement, shape, objects):
    record = audit.record_of("data_admin", statement)
    assert record["statement"] == (shape or statement)
    assert objects is None or record["objects"] == objects


INDIRECT = """
CREATE TABLE team (id int PRIMARY KEY);
CREATE TABLE pay (team int REFERENCES team ON DELETE CASCADE, amount int);
INSERT INTO team VALUES (1), (2); INSERT INTO pay VALUES (1, 10), (2, 900);
CREATE FUNCTION top() RETURNS int LANGUAGE sql AS 'SELECT max(amount) FROM pay';
CREATE VIEW best AS SELECT top() AS amount;
CREATE VIEW still_best AS TABLE best;
CREATE FUNCTION through_view() RETURNS int LANGUAGE sql AS 'SELECT amount FROM still_best';
CREATE TABLE bids (amount int DEFAULT top());
GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC;
"""


def test_protected_data_reached_through_stored_code_is_recorded_and_held_to_its_callers(scene):
    scene.load(INDIRECT, "{version: 1, users: {boss: {}, clerk: {}}}")
    scene.policy |= {
        "tables": {"public.pay": {"columns": {"amount": {"mask": {"with": "redact"}}}}},
        "routines": {name: {"callers": ["boss"]} for name in ("public.top", "public.through_view")},
    }
    scene.policy["approved"] = re.findall(r"sha256:\w+", scene.apply(check=False).stderr)
    scene.apply()
    audit = Audit(scene)
    for way in ["TABLE still_best", "SELECT through_view()", "INSERT INTO bids DEFAULT VALUES RETURNING *"]:
        assert "not among the callers" in refusal(scene["clerk"], way)
        assert value(scene["boss"], way) == 900
        assert "public.pay" in audit.record_of("boss", way)["objects"]
    scene["clerk"].execute("TABLE bids")
    assert "public.pay" in audit.record_of("clerk", "DELETE FROM team WHERE id = 1")["objects"]
    probing = audit.apply(check=False, guess={"table": "public.best", "condition": "amount > 500"})
    assert "approval" in probing.stderr

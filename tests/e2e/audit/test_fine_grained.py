"""A fine-grained rule fires when matching rows are really read or changed, and changes no result."""

import re

import pytest
from harness import TRIAS, run
from harness.auditing import Audit
from harness.checks import copy_in, rows, value
from harness.scene import Scene

SCHEMA = """
CREATE TABLE dept (id int PRIMARY KEY, title text);
INSERT INTO dept VALUES (1, 'shop'), (2, 'board');
CREATE TABLE emp (id int PRIMARY KEY, name text, pay numeric, dept int REFERENCES dept ON DELETE CASCADE);
INSERT INTO emp VALUES (1, 'low', 10, 1), (2, 'mid', 20, 1), (3, 'top', 900, 2);
CREATE VIEW wages AS SELECT id AS k, pay AS wage FROM emp;
CREATE VIEW low_wages AS SELECT * FROM wages WHERE k < 3;
CREATE VIEW total AS SELECT sum(pay) FROM emp;
CREATE VIEW names AS SELECT name FROM emp;
CREATE VIEW next_wages AS SELECT id, pay, lead(pay) OVER (ORDER BY id) FROM emp;
CREATE TABLE sink (pay numeric UNIQUE);
CREATE SCHEMA old; CREATE TABLE old.emp AS SELECT 1 AS id;
GRANT USAGE ON SCHEMA old TO PUBLIC; GRANT SELECT ON old.emp TO PUBLIC;
GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC;
GRANT ALL ON SCHEMA public TO PUBLIC;
"""
BIG = {"table": "public.emp", "columns": ["pay"], "condition": "pay > 100"}

# With 3 each reads the row that matches, and with 1 it doesn't.
READS = [
    "SELECT pay FROM emp WHERE id = {}",
    "SELECT * FROM emp e WHERE id = {} OR false ORDER BY 1 LIMIT 5 FOR UPDATE",
    "SELECT e FROM ONLY public.emp AS e WHERE md5(id::text) = md5('{}')",
    "SELECT sum(pay), name FROM emp WHERE id <= {} GROUP BY id",
    "SELECT pay FROM emp e JOIN dept d ON d.id = e.dept WHERE d.title = (ARRAY['shop', '', 'board'])[{}]",
    "SELECT pay FROM (dept d LEFT JOIN emp e ON d.id IS NOT DISTINCT FROM e.dept AND e.id = {})",
    "SELECT a.pay FROM emp a, emp b WHERE a.id = 1 AND b.id = {} AND b.pay > 0",
    "SELECT (SELECT pay FROM emp WHERE id = {})",
    "WITH a AS (SELECT * FROM emp) SELECT pay FROM a WHERE id = {}",
    "SELECT 0 UNION SELECT pay FROM emp WHERE id = {} UNION SELECT 1 ORDER BY 1",
    "SELECT wage FROM wages WHERE k = {}",
    "INSERT INTO sink SELECT pay FROM emp WHERE id = {} ON CONFLICT DO NOTHING",
    "UPDATE emp SET name = name WHERE id = {} RETURNING pay",
    "UPDATE emp SET name = pay WHERE id = {}",
    "SELECT public.emp.pay FROM public.emp JOIN old.emp ON old.emp.id > 0 WHERE public.emp.id = {}",
    "SELECT pay FROM emp JOIN dept conflict ON conflict.id = dept WHERE emp.id = {}",
    "SELECT 1 FROM dept o HAVING EXISTS (SELECT FROM emp e, dept d WHERE pay > sum(o.id) AND e.id = {})",
    "UPDATE dept d SET title = title FROM emp WHERE emp.id = {} AND d.id = emp.dept AND pay > 0",
    "DELETE FROM sink USING emp WHERE emp.id = {} AND emp.pay > sink.pay",
    "CREATE TEMP TABLE IF NOT EXISTS copy_{0} AS SELECT pay FROM emp WHERE id = {0} WITH DATA",
    "COPY (SELECT pay FROM emp WHERE id = {}) TO STDOUT",
]


@pytest.fixture
def audit(scene):
    return Audit(scene.load(SCHEMA, "{version: 1, users: {ada: {}}}"))


def test_a_read_fires_only_if_it_meets_a_matching_row(audit):
    ada = audit.scene["ada"]
    queries = [each.format(3) for each in READS if each.startswith(("SELECT", "WITH"))]
    results = [sorted(rows(ada, query), key=str) for query in queries]
    audit.apply(big=BIG | {"statements": "select"})
    assert [sorted(rows(ada, query), key=str) for query in queries] == results
    assert audit.fired("ada", *[each.format(1) for each in READS]) == []
    matching = [each.format(3) for each in READS]
    assert audit.fired("ada", *matching) == matching


def test_a_read_that_fires_nothing_leaves_no_record(audit):
    audit.apply(big=BIG)
    with audit.watching() as added:
        for query in [
            "SELECT pay FROM emp WHERE id = 1",
            "SELECT name FROM emp",
            "TABLE names",
            "TABLE dept",
        ]:
            audit.scene["ada"].execute(query)
        audit.scene["ada"].execute("SELECT * FROM low_wages; EXPLAIN SELECT pay FROM emp")
    assert added == []


def test_where_the_engine_cannot_be_asked_the_rule_fires(audit):
    audit.apply(big=BIG)
    audit.scene["ada"].execute("CREATE FUNCTION f() RETURNS numeric RETURN (SELECT max(pay) FROM emp)")
    blind = ["TABLE emp", "COPY emp TO STDOUT", "SELECT * FROM total", "SELECT f()"]
    blind += [
        "SELECT lead FROM next_wages WHERE id = 2",
        "DECLARE h CURSOR WITH HOLD FOR SELECT pay FROM emp",
    ]
    blind += ["SELECT c FROM emp e(a, b, c)", "SELECT pay FROM emp NATURAL JOIN dept"]
    blind += [
        "EXPLAIN ANALYZE SELECT pay FROM emp",
        "CREATE MATERIALIZED VIEW m AS SELECT pay FROM emp",
        "TABLE m",
    ]
    blind += ["MERGE INTO sink USING emp ON false WHEN NOT MATCHED THEN INSERT VALUES (emp.pay)"]
    assert audit.fired("ada", *blind) == blind
    assert "trias" not in value(audit.scene["ada"], "SELECT pg_get_viewdef('m')")


def test_no_setting_or_operator_of_the_clients_silences_a_rule(audit):
    audit.apply(big=BIG)
    notices = []
    ada = audit.scene["ada"]
    ada.add_notice_handler(notices.append)
    ada.execute(
        "CREATE FUNCTION no(numeric, numeric) RETURNS bool RETURN false;"
        "CREATE OPERATOR > (leftarg = numeric, rightarg = numeric, function = no);"
        "SET search_path = public, pg_catalog; SET client_min_messages = error; SET force_parallel_mode = on"
    )
    matching = ["SELECT pay FROM emp", "UPDATE emp SET pay = 901 WHERE id = 3"]
    assert audit.fired("ada", *matching, "SELECT pay FROM emp WHERE id = 1") == matching
    assert notices == []


def test_parameters_prepared_statements_and_cursors(audit):
    audit.apply(big=BIG)
    ada = audit.scene["ada"]
    with audit.watching() as added:
        for number in [1, 3, 2, 3] * 3:
            ada.execute("SELECT pay FROM emp WHERE id = %s", [number], prepare=True)
    assert len(added) == 6
    steps = ["PREPARE p AS SELECT pay FROM emp WHERE id = $1", "EXECUTE p(1)", "EXECUTE p(3)", "BEGIN"]
    steps += ["DECLARE c CURSOR FOR SELECT pay FROM emp", "FETCH 2 c", "FETCH c", "FETCH 9 c", "END"]
    assert audit.fired("ada", *steps) == ["EXECUTE p(3)", "FETCH c", "FETCH 9 c"]


def test_a_write_fires_if_a_row_matched_before_or_after(audit):
    audit.apply(big=BIG | {"statements": "write"})
    quiet = [
        "INSERT INTO emp VALUES (4, 'new', 5, 1)",
        "UPDATE emp SET pay = pay + 1 WHERE id = 1",
        "UPDATE emp SET name = 'renamed', pay = pay WHERE id = 3",
        "INSERT INTO emp VALUES (3, 'taken', 999, 1) ON CONFLICT DO NOTHING",
        "DELETE FROM emp WHERE id = 4",
        "SELECT pay FROM emp",
    ]
    loud = [
        "UPDATE wages SET wage = 500 WHERE k = 1",
        "UPDATE emp SET pay = 1 WHERE id = 1",
        "INSERT INTO emp VALUES (2, 'taken', 0, 1) ON CONFLICT (id) DO UPDATE SET pay = 700",
        "MERGE INTO emp USING (VALUES (2)) s(id) ON emp.id = s.id WHEN MATCHED THEN DELETE",
        "DELETE FROM dept WHERE id = 2",
    ]
    assert audit.fired("ada", *quiet, *loud, "DELETE FROM dept") == loud
    with audit.watching() as added:
        for line in ("7\ta\t1\t\\N\n", "8\tb\t101\t\\N\n"):
            copy_in(audit.scene["ada"], "COPY emp FROM STDIN", line)
    assert [record.get("audit_rules", []) for record in added] == [[], ["big"]]
    assert audit.fired("ada", "TRUNCATE emp") == ["TRUNCATE emp"]


def test_a_small_change_to_a_float_and_a_deferred_change_fire(audit):
    audit.scene["data_admin"].execute(
        """
        CREATE TABLE f AS SELECT 900::float8 AS x; GRANT ALL ON f TO PUBLIC;
        CREATE FUNCTION raise() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN UPDATE f SET x = 1; RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON sink INITIALLY DEFERRED
          FOR EACH ROW EXECUTE FUNCTION raise()
        """
    )
    audit.apply(x={"table": "public.f", "columns": "x", "statements": "update"})
    assert audit.fired("ada", "SET extra_float_digits = -15", "UPDATE f SET x = 940") == [
        "UPDATE f SET x = 940"
    ]
    record = audit.record_of("ada", "INSERT INTO sink VALUES (%s)", [1])
    assert (record["action"], record["audit_rules"], record["transaction"]) == ("commit", ["x"], "committed")


def test_partitions_are_watched_from_above_and_below(audit):
    admin = audit.scene["data_admin"]
    admin.execute(
        "CREATE TABLE p (k int) PARTITION BY LIST (k); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)"
    )
    audit.apply(twos={"table": "public.p", "condition": "k = 2", "statements": ["select", "update"]})
    admin.execute("CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2)")
    loud = ["UPDATE p SET k = 2", "SELECT * FROM p2", "SELECT count(*) FROM p"]
    quiet = ["INSERT INTO p VALUES (1)", "SELECT * FROM p", "UPDATE p1 SET k = 1"]
    assert audit.fired("data_admin", *quiet, *loud, "DELETE FROM p") == loud


def test_the_owner_gains_nothing_by_removing_the_trigger_or_the_column(audit):
    audit.apply(big=BIG)
    change = "UPDATE emp SET pay = pay + 1 WHERE id = 3"
    assert change in audit.fired("data_admin", "BEGIN", "ALTER TABLE emp DISABLE TRIGGER USER", change, "END")
    assert audit.fired("ada", change, "UPDATE emp SET pay = 1 WHERE id = 1") == [change]
    audit.scene["data_admin"].execute("ALTER TABLE emp RENAME pay TO income")
    statements = ["SELECT income FROM emp", "DELETE FROM emp WHERE id = 3"]
    assert audit.fired("ada", *statements) == statements
    assert "has no column pay" in audit.cli("rules", "show").stderr


def test_rules_leave_nothing_in_a_dump_or_behind_them(audit):
    audit.apply(big=BIG)
    dump = run("pg_dump", audit.server.conninfo("data_admin", audit.scene.database)).stdout
    assert "top\t900" in dump and "trias" not in dump
    audit.apply()
    assert audit.scene.stored("SELECT count(*) FROM pg_trigger WHERE NOT tgisinternal") == [(0,)]
    audit.apply(big=BIG)
    audit.server.close_connections()
    audit.server.sql("data_admin", f"DROP DATABASE {audit.scene.database} (FORCE)")


def test_a_condition_on_a_protected_table_needs_approval_and_sees_real_values(staff):
    audit = Audit(staff)
    rule = {"table": "public.staff", "columns": ["salary"], "condition": "salary >= 300"}
    refused = audit.apply(check=False, big=rule)
    assert refused.returncode != 0
    staff.policy["approved"] = re.findall(r"sha256:\w+", refused.stderr)
    checked = run(TRIAS, "audit", "rules", "check", audit.server.folder.with_name("rules.yaml")).stdout
    assert f"{staff.policy['approved'][0]}  {staff.database}.public.staff WHERE salary >= 300" in checked
    staff.apply()
    audit.apply(big=rule)

    superman, rocket = (f"SELECT salary FROM staff WHERE id = {number}" for number in (2, 3))
    raise_pay = "UPDATE staff SET salary = salary * 3 WHERE id = 4"
    assert audit.fired("chairman", superman, rocket, raise_pay, "SELECT name FROM staff") == [
        superman,
        raise_pay,
    ]
    assert audit.fired("hr_manager", superman, rocket) == [superman]
    assert value(staff["hr_manager"], superman) == 0
    assert audit.fired("chengdu_manager", "SELECT salary FROM staff") == []
    assert audit.fired("spiderman", "SELECT * FROM staff") == []
    audit.server.cli("keys", "rotate")
    assert audit.fired("chairman", superman, rocket) == [superman]

    # Without the approval, firing says nothing of the values.
    staff.policy["approved"] = []
    staff.apply()
    unchanged = "UPDATE staff SET name = name WHERE id = 3"
    assert audit.fired("chairman", superman, rocket, unchanged) == [superman, rocket, unchanged]
    audit.apply()


def test_rules_hold_on_an_engine_that_has_no_keys_and_follow_a_new_type(upstream_server):
    policy = (
        "{version: 1, users: {ada: {}}, tables: {public.emp: {columns: {name: {encrypt: deterministic}}}}}"
    )
    schema = "CREATE TABLE emp (id int, name text, pay int); GRANT ALL ON emp TO PUBLIC"
    scene = Scene(upstream_server, "app").load(schema, policy)
    audit = Audit(scene)
    assert "no key" in audit.apply(check=False, r={"table": "public.emp", "condition": "name = 'x'"}).stderr
    rule = {"table": "public.emp", "condition": "pay > 100"}
    scene.policy["approved"] = re.findall(r"sha256:\w+", audit.apply(check=False, r=rule).stderr)
    scene.apply()
    audit.apply(r=rule)
    loud = ["INSERT INTO emp VALUES (2, 'top', 900)", "SELECT name FROM emp WHERE name = 'top'"]
    quiet = ["INSERT INTO emp VALUES (1, 'low', 9)", "SELECT name FROM emp WHERE name = 'low'"]
    assert audit.fired("ada", *quiet, *loud) == loud
    scene.approve("ALTER TABLE emp ALTER pay TYPE numeric")
    assert audit.fired("ada", *quiet, *loud) == loud
    assert rows(scene["ada"], loud[1]) == [("top",)] * 2

"""A table's own constraints compute on real values, so a write could test a guess at a masked one."""

import pytest
from harness.checks import failure, refusal, rows

SCHEMA = """
CREATE TABLE band (id int PRIMARY KEY);
CREATE TABLE grade (id int PRIMARY KEY, band int REFERENCES band ON DELETE CASCADE, title text);
CREATE VIEW grades AS SELECT id AS number FROM grade;
CREATE TABLE emp (
  id int PRIMARY KEY, name text, pay int CHECK (pay > 0), bonus int CHECK (bonus < pay), rent int, hours int,
  days int, cost int GENERATED ALWAYS AS (days * 100) STORED CHECK (cost < pay),
  net int GENERATED ALWAYS AS (pay - rent) STORED, loan int,
  grade int REFERENCES grade ON DELETE SET NULL ON UPDATE CASCADE) PARTITION BY RANGE (id);
CREATE TABLE emp_all PARTITION OF emp DEFAULT;
ALTER TABLE emp_all ADD CHECK (loan < pay);
CREATE INDEX ON emp ((1 / (pay - hours)));
CREATE VIEW bonuses AS SELECT id, bonus AS extra FROM emp;
CREATE VIEW renamed AS SELECT key AS id, extra AS bonus FROM bonuses e(key);
INSERT INTO band VALUES (1);
INSERT INTO grade VALUES (1, 1, 'junior'), (2, 1, 'senior');
INSERT INTO emp (id, name, pay, bonus, rent, hours, days, loan, grade) VALUES (1, 'a', 500, 1, 1, 1, 1, 1, 2);
GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC;
"""
POLICY = """
version: 1
users: {clerk: {}, payroll: {}}
tables:
  public.emp:
    columns:
      pay: &masked {mask: {with: redact, except: [payroll]}}
      net: *masked
      grade: *masked
"""


@pytest.fixture
def firm(scene):
    return scene.load(SCHEMA, POLICY)


def if_it_merges(scene, statement):
    return [statement] if scene["clerk"].info.server_version >= 150000 else []


def test_a_column_that_is_weighed_against_a_masked_one_keeps_its_value(firm):
    for statement in [
        *(f"UPDATE emp SET {column} = {{}}" for column in ("bonus", "rent", "hours", "days", "loan")),
        "UPDATE bonuses SET extra = {}",
        "UPDATE renamed SET bonus = {}",
        "INSERT INTO emp (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET bonus = {}",
        *if_it_merges(
            firm, "MERGE INTO emp USING (SELECT) s ON true WHEN MATCHED THEN UPDATE SET bonus = {}"
        ),
    ]:
        assert (
            len({refusal(firm["clerk"], statement.format(guess)) for guess in (2, 500, -(2**31) + 1)}) == 1
        )
    firm["clerk"].execute("UPDATE emp SET name = 'b', pay = 0, bonus = 1, rent = 1")
    firm["payroll"].execute("UPDATE emp SET bonus = 499")
    assert failure(firm["payroll"], "UPDATE emp SET bonus = 500").sqlstate == "23514"
    assert firm.stored("SELECT name, pay, bonus FROM emp") == [("b", 500, 499)]


def test_a_cascade_does_not_show_which_rows_hold_a_masked_key(firm):
    for statement in [
        "DELETE FROM grade WHERE id = {}",
        "DELETE FROM grades WHERE number = {}",
        "DELETE FROM band WHERE id = {}",
        "UPDATE grade SET id = 9 WHERE id = {}",
        "UPDATE grades SET number = 9 WHERE number = {}",
        "INSERT INTO grade VALUES ({}) ON CONFLICT (id) DO UPDATE SET id = 9",
        "MERGE INTO grade USING (SELECT) s ON id = {} WHEN MATCHED THEN DELETE",
        "WITH gone AS (DELETE FROM grade WHERE id = {}) SELECT 1",
    ]:
        for guess in (1, 2):
            assert "public.emp.grade" in refusal(firm["clerk"], statement.format(guess))
    firm["clerk"].execute(
        "UPDATE grade SET title = 'any'; INSERT INTO grade VALUES (3); UPDATE band SET id = 1"
    )
    firm["payroll"].execute("DELETE FROM grade WHERE id = 2")
    assert rows(firm["payroll"], "SELECT grade FROM emp") == [(None,)]


def test_a_tables_own_policy_on_a_protected_column_needs_approval(scene):
    own = "CREATE POLICY own ON emp USING (pay < current_setting('app.limit')::int);"
    scene.load(SCHEMA + own, POLICY[: POLICY.index("tables")])
    refused = scene.server.apply(POLICY.replace("public.emp", f"{scene.database}.public.emp"), check=False)
    assert "policy own on table public.emp" in refused.stderr and "a protected column" in refused.stderr

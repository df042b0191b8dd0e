"""Stored code and DDL in a database that has protected tables."""

import re

import pytest
from harness import run
from harness.checks import all_fields, digest_for, failure, refusal, rows, value

FUNCTION = "CREATE FUNCTION {}() RETURNS bigint LANGUAGE {} AS $$ {} $$"
TOTAL = FUNCTION.format("total", "sql", "SELECT sum(salary) FROM staff")
PLAIN = "CREATE TABLE plain (id serial PRIMARY KEY, v text); GRANT ALL ON plain TO PUBLIC"

NEEDS_APPROVAL = [
    TOTAL,
    "CREATE FUNCTION total() RETURNS bigint BEGIN ATOMIC SELECT sum(salary) FROM staff; END",
    FUNCTION.format("f", "sql", "INSERT INTO plain DEFAULT VALUES RETURNING 1"),
    FUNCTION.format("f", "plpgsql", "BEGIN EXECUTE 'SELECT 1'; END"),
    FUNCTION.format("f", "sql", "SELECT length(set_config('a.b', 'c', false))"),
    "DO $$ BEGIN PERFORM salary FROM staff; END $$",
    "CREATE TRIGGER t BEFORE UPDATE ON staff FOR EACH ROW "
    "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    "CREATE RULE r AS ON INSERT TO plain DO ALSO SELECT 1",
    "CREATE VIEW v AS SELECT nextval('plain_id_seq')",
    "CREATE VIEW v AS SELECT * FROM pg_stats",
    "ALTER TABLE plain ALTER v SET DEFAULT pg_notify('a', 'b')::text",
    "DROP TABLE staff",
    "DROP SCHEMA public CASCADE",
    "DROP OWNED BY data_admin",
    "ALTER SCHEMA public RENAME TO other",
    "TRUNCATE plain, staff",
    "ALTER TABLE staff DROP COLUMN department",
    "ALTER TABLE staff ALTER department TYPE text USING salary",
    "ALTER TABLE staff ADD COLUMN copy int GENERATED ALWAYS AS (salary) STORED",
    "ALTER TABLE staff ADD COLUMN n serial",
    "ALTER TABLE staff ADD CHECK (salary < 400)",
    "ALTER TABLE staff NO FORCE ROW LEVEL SECURITY",
    "ALTER TABLE staff RENAME salary TO pay",
    'DROP POLICY "trias select" ON staff',
    "CREATE UNIQUE INDEX ON staff (family)",
    "CREATE INDEX CONCURRENTLY ON staff ((1 / (salary - 500)))",
    "CREATE INDEX ON staff (salary, id)",
    "CREATE TABLE guess (id int REFERENCES staff)",
    "CREATE TABLE child () INHERITS (staff)",
    "CREATE TABLE copy AS TABLE staff",
    "SELECT * INTO copy FROM staff",
    "CLUSTER staff USING staff_pkey",
    "CREATE MATERIALIZED VIEW m AS SELECT id FROM staff",
    "CREATE PUBLICATION p FOR TABLE staff",
    "CREATE STATISTICS s ON salary, family FROM staff",
    "CREATE TEMP TABLE staff (id int)",
    "CREATE SCHEMA s CREATE VIEW staff AS SELECT 1",
    "ALTER TABLE plain RENAME TO staff",
    "ALTER ROLE chairman SET search_path = other",
    "CREATE EXTENSION tablefunc",
]

EVERYDAY = [
    "ALTER TABLE staff ADD COLUMN a int, ADD COLUMN b text NOT NULL DEFAULT 'x'::text",
    "CREATE INDEX by_name ON staff (name, department)",
    "CREATE INDEX CONCURRENTLY ON staff (salary)",
    "DROP INDEX by_name",
    "CREATE VIEW v AS SELECT * FROM staff",
    "DROP VIEW v",
    "COMMENT ON COLUMN staff.salary IS 'yearly'",
    "GRANT SELECT ON staff TO PUBLIC",
    "VACUUM ANALYZE staff",
    "CREATE TABLE alike (LIKE staff)",
    FUNCTION.format(
        "f", "plpgsql", "DECLARE n bigint; BEGIN SELECT count(*) INTO n FROM plain; RETURN n; END"
    ),
    "DO $$ BEGIN RAISE NOTICE '%', f(); END $$",
    "ALTER TABLE plain ADD CHECK (f() >= 0), ADD COLUMN at timestamptz DEFAULT now()",
    "CREATE MATERIALIZED VIEW m AS TABLE plain",
    "REFRESH MATERIALIZED VIEW m",
    "CREATE EXTENSION citext",
    "CREATE TYPE mood AS ENUM ('fine')",
    "TRUNCATE plain",
    "DROP TABLE plain CASCADE",
]


@pytest.fixture
def admin(staff):
    staff["data_admin"].execute(PLAIN)
    return staff["data_admin"]


def test_what_needs_approval_is_refused_and_changes_nothing(staff, admin):
    def dump():
        with staff.server.direct(staff.database) as direct:
            return [
                rows(direct, f"SELECT oid, xmin::text FROM {table} ORDER BY 1")
                for table in ("pg_class", "pg_proc", "pg_rewrite")
            ]

    before = dump()
    for statement in NEEDS_APPROVAL + [
        f"CREATE DATABASE twin TEMPLATE {staff.database}",
        f"DROP DATABASE {staff.database}",
    ]:
        digest_for(admin, statement)
    assert dump() == before


def test_everyday_work_needs_none(staff, admin):
    for statement in EVERYDAY:
        admin.execute(statement)
    assert rows(staff["spiderman"], "SELECT a, b FROM staff") == [(None, "x")]


def test_some_things_are_always_closed(staff, admin):
    for connection in (admin, staff.server.connect("data_admin")):
        for statement in [
            "SELECT query_to_xml('TABLE staff', true, true, '')",
            "SELECT * FROM pg_catalog.ts_stat('SELECT 1')",
            "SELECT ('postgresql.conf'::text).pg_read_file",
            "COPY (SELECT 1) TO PROGRAM 'true'",
            "COPY plain FROM 'PG_VERSION'",
        ]:
            assert "closed" in refusal(connection, statement)
    assert failure(admin, "SELECT trias.run('SELECT 1', '', 'guess')").sqlstate == "42501"
    assert failure(admin, "TABLE trias_private.keys").sqlstate == "42501"


def test_a_digest_covers_values_but_not_layout(admin):
    digest = digest_for(admin, "ALTER TABLE staff ADD CHECK (salary > 0)")
    assert digest_for(admin, "alter table STAFF -- why\n add check(salary>0);") == digest
    assert digest_for(admin, "ALTER TABLE staff ADD CHECK (salary > 1)") != digest


def test_approved_ddl_sees_every_row_and_shows_no_value(staff, admin):
    admin.execute("INSERT INTO plain VALUES (1), (2), (3), (4)")
    for statement, sqlstate in {
        "ALTER TABLE staff ADD FOREIGN KEY (id) REFERENCES plain": "23503",
        "CREATE UNIQUE INDEX ON staff (family)": "23505",
        "ALTER TABLE staff ALTER family TYPE int USING family::int": "22P02",
    }.items():
        staff.policy["approved"] = [digest_for(admin, statement)]
        staff.apply()
        error = failure(admin, statement)
        assert error.sqlstate == sqlstate and not re.search(r"EE|XX|\(5\)", all_fields(error))
    admin.execute("INSERT INTO plain VALUES (5)")
    staff.approve("ALTER TABLE staff ADD FOREIGN KEY (id) REFERENCES plain")


def test_protection_follows_a_rename_and_a_retype(staff):
    staff.approve(
        "ALTER TABLE staff RENAME salary TO pay",
        "ALTER TABLE staff RENAME label TO marking",
        "ALTER TABLE staff ALTER pay TYPE numeric, ALTER marking TYPE varchar(80)",
        "ALTER TABLE staff RENAME TO people",
    )
    staff.server.restart()
    assert rows(staff.connect("hr_manager"), "SELECT id, pay FROM people ORDER BY 1") == [(2, 0), (3, 0)]


def test_even_approved_ddl_cannot_take_protection_away(staff, admin):
    staff.approve("ALTER TABLE staff DISABLE ROW LEVEL SECURITY", 'DROP POLICY "trias select" ON staff')
    assert value(staff["spiderman"], "SELECT count(*) FROM staff") == 1
    with pytest.raises(Exception, match="couldn't be enforced"):
        staff.approve("ALTER TABLE staff DROP COLUMN label CASCADE")


def test_an_approved_routine_serves_its_callers(staff, admin):
    staff.approve(TOTAL)
    assert value(staff["chairman"], "SELECT total()") == 1250
    refusal(staff["hr_manager"], "SELECT total()")
    staff.policy["routines"] = {"public.total": {"callers": ["hr_manager"]}}
    assert "can show hr_manager" in staff.server.plan(staff.text()).stdout
    staff.apply()
    assert value(staff["hr_manager"], "SELECT total()") == 450
    for statement in (
        "SELECT total()",
        "CREATE TABLE t AS SELECT total()",
        "DO $$ BEGIN PERFORM total(); END $$",
    ):
        refusal(admin, statement)
    refusal(staff["chairman"], "SELECT total()")
    digest_for(admin, TOTAL.replace("CREATE", "CREATE OR REPLACE").replace("sum", "max"))
    digest_for(admin, "ALTER FUNCTION total SET search_path = other")


def test_code_cannot_be_led_to_protected_data_afterwards(staff, admin):
    admin.execute("CREATE VIEW v AS SELECT 1 AS salary")
    admin.execute(FUNCTION.format("f", "sql", "SELECT sum(salary) FROM v"))
    digest_for(admin, "CREATE OR REPLACE VIEW v AS SELECT salary::int FROM staff")
    admin.execute("CREATE VIEW w AS SELECT salary FROM staff; DROP VIEW v")
    digest_for(admin, "ALTER VIEW w RENAME TO v")


def test_apply_refuses_while_stored_code_is_unapproved(staff, admin):
    tables = staff.policy.pop("tables")
    staff.apply()
    admin.execute(TOTAL)
    staff.policy["tables"] = tables
    refused = staff.apply(check=False)
    assert refused.returncode != 0 and "public.total()" in refused.stderr
    assert value(admin, "SELECT count(*) FROM staff") == 5
    staff.policy["approved"] = re.findall(r"sha256:\w+", staff.server.plan(staff.text(), check=False).stdout)[
        :1
    ]
    staff.apply()
    assert value(admin, "SELECT count(*) FROM staff") == 0


def test_a_pending_table_and_column_are_protected_from_their_creation(staff, admin):
    staff.policy["tables"]["public.bonus"] = {"pending": True, "rows": {"label_column": "label"}}
    staff.policy["tables"]["public.staff"]["columns"]["phone"] = {"pending": True, "mask": {"with": "redact"}}
    staff.apply()
    admin.execute("CREATE SCHEMA other; SET search_path = other, public")
    digest_for(admin, "CREATE TABLE bonus (label text)")
    admin.execute("RESET search_path; CREATE TABLE bonus (label text); GRANT ALL ON bonus TO PUBLIC")
    admin.execute("ALTER TABLE staff ADD phone text DEFAULT '555'")
    staff["chairman"].execute("INSERT INTO bonus DEFAULT VALUES")
    assert rows(staff["spiderman"], "TABLE bonus") == []
    assert value(staff["spiderman"], "SELECT phone FROM staff") == "XXXX"


def test_one_plan_approves_a_whole_migration(own_server, tmp_path):
    own_server.load_staff_example()
    script = tmp_path / "migration.sql"
    script.write_text(
        """\\set ON_ERROR_STOP on
        BEGIN;
        ALTER TABLE staff ADD COLUMN team text;
        UPDATE staff SET team = department;
        ALTER TABLE staff DROP COLUMN department;
        CREATE TABLE log (name text);
        COPY log FROM stdin;\nit's data\n\\.
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN INSERT INTO log VALUES (1); RETURN NEW; END';
        CREATE TABLE other (id int);
        CREATE TRIGGER noted AFTER INSERT ON other FOR EACH ROW EXECUTE FUNCTION note();
        ALTER TABLE staff RENAME TO people;
        ALTER TABLE people ALTER team SET NOT NULL;
        COMMIT;"""
    )
    digests = set(re.findall(r"sha256:\w+", own_server.plan(script=script.read_text(), check=False).stdout))
    assert len(digests) == 6
    own_server.apply(own_server.cli("policy", "show").stdout + f"\napproved: {sorted(digests)}\n")
    own_server.psql("data_admin", "-f", script)
    assert own_server.sql("spiderman", "SELECT team FROM people") == [("Engineering",)]


def test_pg_dump_copies_plain_tables_and_refuses_to_copy_part_of_a_protected_one(staff, admin):
    admin.execute("INSERT INTO plain VALUES (1, 'kept')")
    target = staff.server.conninfo("data_admin", staff.database)
    assert "1\tkept" in run("pg_dump", "--exclude-table=staff", target).stdout
    whole = run("pg_dump", target, check=False)
    assert whole.returncode != 0 and "staff" in whole.stderr

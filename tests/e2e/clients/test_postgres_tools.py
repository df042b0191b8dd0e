"""psql, pg_dump and pg_restore."""

import re

import pytest
import yaml
from harness import run
from harness.checks import rows, value
from harness.scene import Scene

DESCRIPTIONS = r"""
\d
\d patient
\d+ patient
\d visit
\d+ contact
\d patient_phone_key
\dp
\di
\dn
\df
\do
\dC+ text
\dT
\dD
\dy
\dt *.*s
\ds *.*
\df min
\do + numeric
SELECT * FROM pg_policies;
SELECT trigger_name FROM information_schema.triggers;
SELECT tablename, rowsecurity FROM pg_tables WHERE schemaname <> 'pg_catalog' ORDER BY 1;
SELECT routine_name FROM information_schema.routines WHERE routine_schema ~ '^(trias|public)';
SELECT schema_name FROM information_schema.schemata WHERE schema_name ~ '^(trias|public)';
SELECT pg_catalog.pg_class.relrowsecurity FROM pg_catalog.pg_class WHERE relname = 'patient';
SELECT c.relname, count(*) FROM pg_class c JOIN pg_index ON indrelid = c.oid WHERE relname = 'ward'
  GROUP BY c.oid;
SELECT xmin IS NULL, to_jsonb(n) -> 'nspname' FROM pg_namespace n WHERE nspname = 'public';
"""


def as_anyone(text):
    """The lines, less the names of owners and what differs from one dump to the next."""
    text = re.sub(r"\b(data_admin|trias_control|postgres)\b", "someone", text)
    return [line for line in text.splitlines() if "restrict " not in line]


def dump(target, *options):
    return as_anyone(run("pg_dump", *options, target).stdout)


def conninfo(scene, account, **options):
    return scene.server.conninfo(account, scene.database, **options)


@pytest.mark.parametrize("account", ["doctor", "data_admin"])
def test_psql_describes_what_postgresql_would(clinic, plain_clinic, account):
    ours, theirs = (
        as_anyone(run("psql", "-XA", "-vON_ERROR_STOP=1", target, input=DESCRIPTIONS).stdout)
        for target in (conninfo(clinic, account), plain_clinic)
    )
    assert ours == theirs and "fee|numeric(8,2)|||" in ours


@pytest.mark.parametrize("options", [(), ("--column-inserts",), ("--clean", "--quote-all-identifiers")])
def test_a_fully_cleared_dump_is_that_of_the_plain_tables(clinic, plain_clinic, options):
    ours = dump(conninfo(clinic, "doctor", application_name="nightly"), *options)
    assert ours == dump(plain_clinic, *options)
    assert any("9999000011112222" in line and "30.25" in line for line in ours)


@pytest.mark.parametrize("account", ["nurse", "clerk", "data_admin"])
@pytest.mark.parametrize("options", [(), ("--inserts",)])
def test_a_dump_that_could_be_partial_is_refused(clinic, account, options):
    """The nurse reads every row there is, but a refusal that hung on the rows would tell of them."""
    result = run("pg_dump", *options, conninfo(clinic, account), check=False)
    assert result.returncode != 0 and "patient" in result.stderr and "Ann" not in result.stdout


def test_an_end_user_makes_a_dump_partial(clinic):
    target = conninfo(clinic, "doctor", options="-c trias.end_user=nurse")
    assert "row-level security" in run("pg_dump", target, check=False).stderr


def test_a_partial_dump_can_be_asked_for(clinic):
    text = run("pg_dump", "--enable-row-security", conninfo(clinic, "clerk")).stdout
    assert "1\tAnn\t555-0101\t****4444\t\\N\tpublic" in text and "Cyd" not in text


def test_a_whole_read_leaves_row_security_off(clinic):
    script = "BEGIN; SET row_security = off; COPY patient (id) TO STDOUT; SHOW row_security"
    assert clinic.server.psql("doctor", "-c", script, database="clinic").stdout.split() == [*"123", "off"]


def test_anyone_dumps_the_schema_and_the_other_tables(clinic, plain_clinic):
    option = "--exclude-table-data=patient"
    assert dump(conninfo(clinic, "data_admin"), option) == dump(plain_clinic, option)


def test_an_archive_restores_through_trias(clinic, plain_clinic, tmp_path):
    server, archive = clinic.server, tmp_path / "archive"
    run("pg_dump", "-Fd", "-j2", "-f", archive, conninfo(clinic, "doctor"))
    server.sql("data_admin", "CREATE DATABASE restored")
    restored = Scene(server, "restored")
    restore = ("pg_restore", "--exit-on-error", archive, "-d")
    run(*restore, conninfo(restored, "data_admin"), "--schema-only")
    restored.policy = clinic.policy
    tables = [yaml.safe_load(each.text())["tables"] for each in (clinic, restored)]
    server.apply(yaml.safe_dump(clinic.policy | {"tables": tables[0] | tables[1]}))
    run(*restore, conninfo(restored, "doctor"), "--data-only", "--single-transaction")
    assert dump(conninfo(restored, "doctor")) == dump(plain_clinic)
    assert restored.is_sealed("patient", "phone") and restored.is_sealed("patient", "fee")
    assert rows(restored["clerk"], "SELECT card FROM patient ORDER BY id") == [("****4444",), ("****8888",)]
    assert value(restored["clerk"], "INSERT INTO patient (name) VALUES ('Dee') RETURNING id") == 4


@pytest.mark.parametrize("force", ["FORCE", "NO FORCE"])
def test_a_tables_own_row_security_is_dumped_and_stops_a_dump(scene, force):
    scene.load(
        f"""CREATE TABLE t (id int, label text); INSERT INTO t VALUES (1, 'a'); GRANT ALL ON t TO PUBLIC;
            ALTER TABLE t ENABLE ROW LEVEL SECURITY, {force} ROW LEVEL SECURITY;
            CREATE POLICY small ON t USING (id < 5)""",
        "{version: 1, users: {doctor: {}}}",
    )
    before = dump(conninfo(scene, "doctor"), "--schema-only")
    scene.policy |= {"labels": {"levels": ["a"]}, "users": {"doctor": {"clearance": "a"}}}
    scene.policy["tables"] = {"public.t": {"rows": {"label_column": "label"}}}
    scene.apply()
    assert dump(conninfo(scene, "doctor"), "--schema-only") == before
    assert "row-level security" in run("pg_dump", conninfo(scene, "doctor"), check=False).stderr


def test_a_schema_of_the_users_is_dumped_though_it_is_named_trias(clinic):
    server = clinic.server
    server.sql("data_admin", "CREATE DATABASE namesake")
    script = """CREATE SCHEMA trias; CREATE TABLE trias.t AS SELECT 'kept' AS note;
                CREATE TYPE trias.mood AS ENUM (); CREATE CAST (trias.mood AS int) WITH INOUT"""
    server.sql("data_admin", script, database="namesake")
    lines = dump(server.conninfo("data_admin", "namesake"))
    assert "kept" in lines and "CREATE CAST (trias.mood AS integer) WITH INOUT;" in lines

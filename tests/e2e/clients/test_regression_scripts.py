"""The tool that compares PostgreSQL's regression scripts, and the differences that it has found."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
from harness import ROOT, run
from harness.checks import digest_for, failure
from harness.processes import TRIAS
from harness.scene import Scene

SCRIPTS = {
    "test_setup": "CREATE TABLE t AS SELECT 1 AS id;",
    "equal": "TABLE t; SELECT 1 / 0;",
    "refused": "BEGIN; SELECT table_to_xml('t', true, true, ''); TABLE t; ROLLBACK;",
    "unequal": "SELECT rolname FROM pg_roles WHERE rolname = 'audit_admin';",
}


def test_the_tool_tells_differences_from_refusals(tmp_path):
    (tmp_path / "sql").mkdir()
    for name, text in SCRIPTS.items():
        (tmp_path / f"sql/{name}.sql").write_text(text)
    command = (sys.executable, ROOT / "tests/regress/compare.py", tmp_path, "equal", "refused", "unequal")
    variables = {"PYTHONPATH": str(ROOT / "tests/e2e"), "TRIAS_BINARY": str(TRIAS)}
    result = run(*command, "--mode=open", "--results", tmp_path, env=variables, check=False)
    assert result.returncode == 1 and result.stdout.splitlines()[:3] == [
        "open equal: identical, 2 queries",
        "open refused: differing only by refusals, 4 queries",
        "open unequal: different, 1 queries",
    ], result.stderr
    assert "+ audit_admin" in (tmp_path / "open/unequal.diff").read_text()


def test_an_account_statement_gives_its_notices_and_no_secret(server):
    result = server.psql("data_admin", "-vVERBOSITY=verbose", "-c", "DROP ROLE IF EXISTS nobody")
    assert result.stderr == 'NOTICE:  00000: role "nobody" does not exist, skipping\n'


def test_an_error_keeps_its_place_among_escaped_names(server):
    statement = 'SELECT 1 AS U&"\\00e9", U&"\\0061"'
    assert failure(server.connect("data_admin"), statement).diag.statement_position == "24"


def test_an_error_in_a_new_functions_body_is_placed_in_the_statement(scene):
    scene.load(
        "CREATE TABLE t (c text)", "{version: 1, tables: {public.t: {columns: {c: {encrypt: randomized}}}}}"
    )
    statement = "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'not SQL'"
    assert failure(scene["data_admin"], statement).diag.statement_position == str(statement.index("not") + 1)


def test_a_protected_database_is_dropped_by_force_while_it_is_in_use(server):
    def keep_busy(connection):
        with contextlib.suppress(psycopg.Error):
            for _ in range(5000):
                connection.execute("SELECT FROM t")

    server.sql("data_admin", "CREATE DATABASE doomed")
    policy = "{version: 1, tables: {public.t: {pending: true, columns: {c: {encrypt: randomized}}}}}"
    scene = Scene(server, "doomed").load("SELECT", policy)
    outside, drop = server.connect("data_admin"), "DROP DATABASE doomed (FORCE)"
    scene.policy["approved"] = [digest_for(outside, drop)]
    scene.apply()
    with ThreadPoolExecutor() as pool:
        for _ in range(5):
            inside = scene.connect("data_admin")
            inside.execute("CREATE TABLE t (c text)")
            pool.submit(keep_busy, inside)
            assert outside.execute(drop).statusmessage == "DROP DATABASE"
            outside.execute("CREATE DATABASE doomed")

"""An index scan moves the engine's counters for hidden rows too, which would answer any guess."""

import pytest
from harness.checks import refusal, rows, value
from harness.scene import Scene


@pytest.fixture(scope="module")
def prober(server):
    server.sql("data_admin", "CREATE DATABASE counted")
    scene = Scene(server, "counted").load(
        "CREATE TABLE item (word text PRIMARY KEY, label text)",
        "{version: 1, labels: {levels: [top]}, tables: {public.item: {rows: {label_column: label}}}}",
    )
    return scene["data_admin"]


def test_a_databases_totals_leave_out_what_was_read(prober):
    totals = "SELECT count(coalesce(tup_returned, tup_fetched, blks_read, blks_hit)), sum(xact_commit) > 0"
    assert rows(prober, f"{totals} FROM pg_stat_database") == [(0, True)]


def test_the_totals_of_input_and_output_leave_out_what_was_read(prober):
    if prober.info.server_version < 160000:
        pytest.skip("needs PostgreSQL 16, for pg_stat_io")
    for source in ("pg_stat_io", "pg_catalog.pg_stat_io", "(TABLE pg_stat_io)"):
        names = f"SELECT DISTINCT jsonb_object_keys(jsonb_strip_nulls(to_jsonb(s))) FROM {source} s"
        shown = {name for (name,) in rows(prober, names)}
        assert "extends" in shown
        assert not shown & {"hits", "reads", "read_bytes", "read_time", "evictions", "reuses"}
    assert value(prober, "SELECT count(*) FROM pg_stat_io WHERE hits >= 0") == 0
    for statement in (
        "CREATE TEMP VIEW io AS TABLE pg_stat_io",
        "CREATE TEMP VIEW io AS SELECT hits FROM pg_stat_get_io()",
        "CREATE FUNCTION pg_temp.io() RETURNS numeric LANGUAGE sql AS 'SELECT sum(hits) FROM pg_stat_io'",
    ):
        refusal(prober, statement)


@pytest.mark.parametrize(
    "call", ["pg_stat_get_io()", "pg_stat_get_backend_io(1)", "pg_stat_get_db_blocks_hit(1)"]
)
def test_the_functions_behind_them_are_closed(prober, call):
    assert "closed" in refusal(prober, f"SELECT * FROM {call}")
    routine = f"CREATE FUNCTION pg_temp.peek() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM {call}; END'"
    assert "hidden data" in refusal(prober, routine)

"""Some of the engine's views span its databases, and one that has no protected table may run any code."""

import pytest
from harness.checks import failure, rows, value

pytestmark = pytest.mark.bundled("it tests the engine's own library")

SCHEMA = """
CREATE TABLE item (word text, label text) WITH (autovacuum_enabled = off);
INSERT INTO item SELECT CASE WHEN n <= 500 THEN 'common' ELSE 'w' || n END, 'top'
  FROM generate_series(1, 20000) n;
CREATE INDEX ON item (word);
CREATE TABLE plain AS SELECT generate_series(1, 300) AS n;
"""
POLICY = """
version: 1
labels: {levels: [top]}
tables: {public.item: {rows: {label_column: label}}}
"""


@pytest.fixture
def probing(scene):
    scene.load(SCHEMA, POLICY)
    return scene["data_admin"], scene.server.connect("data_admin")


@pytest.mark.parametrize("scan", ["enable_indexscan", "enable_bitmapscan", "enable_parallel_append"])
def test_a_databases_counters_leave_hidden_rows_out(scene, probing, scan):
    inside, outside = probing
    inside.execute(f"SET {scan} = off; SET force_parallel_mode = {'parallel' in scan}")

    def rows_read(query):
        counts = []
        for _ in range(2):
            inside.execute(f"{query}; SELECT pg_stat_force_next_flush()")
            inside.execute("SELECT 1")
            total = "SELECT tup_returned + tup_fetched FROM pg_stat_database WHERE datname = %s"
            counts.append(value(outside, total, [scene.database]))
        return counts[1] - counts[0]

    # Trias and autovacuum read the catalogs now and then.
    hit, miss, plain = (
        min(rows_read(query) for _ in range(7))
        for query in (
            "SELECT FROM item WHERE word = 'common'",
            "SELECT FROM item WHERE word = 'rare'",
            "TABLE plain",
        )
    )
    assert abs(hit - miss) < 100
    assert "parallel" in scan or plain >= 300


def test_locks_on_another_databases_rows_are_not_shown(scene, probing):
    inside, outside = probing
    inside.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM item WHERE word = 'w777'")
    places = "SELECT count(*) FROM pg_locks WHERE page IS NOT NULL"
    assert scene.stored(places) != [(0,)]
    assert value(outside, places) == 0
    outside.execute(
        "CREATE FUNCTION pg_temp.pages() RETURNS SETOF int STABLE LANGUAGE sql AS 'SELECT page FROM pg_locks'"
    )
    assert value(outside, "SELECT count(page) FROM pg_temp.pages() page") == 0
    for query in [
        "SELECT pg_lock_status()",
        "SELECT * FROM pg_lock_status() WITH ORDINALITY",
        "SELECT * FROM ROWS FROM (generate_series(1, 2), pg_lock_status())",
    ]:
        assert failure(outside, query).sqlstate == "42501"

    outside.execute(
        "CREATE TABLE IF NOT EXISTS own (id int PRIMARY KEY); ANALYZE own; SET enable_seqscan = off"
    )
    outside.execute("INSERT INTO own VALUES (1) ON CONFLICT DO NOTHING")
    outside.execute(
        "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT pg_advisory_xact_lock(1) FROM own WHERE id = 1"
    )
    assert {"advisory", "relation", "tuple"} <= {
        kind for (kind,) in rows(outside, "SELECT locktype FROM pg_locks")
    }

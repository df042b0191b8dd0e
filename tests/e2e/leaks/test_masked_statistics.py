"""The statistics of a masked column's real values must not steer a plan, on any kind of engine."""

import pytest
from harness.checks import rows
from harness.scene import Scene

# Every value is masked as ****4444. The tables are alike in size, since the padding makes up for the width.
TABLE = """
CREATE TABLE {name} (id int, card text, padding text, label text) WITH (autovacuum_enabled = off);
INSERT INTO {name} SELECT id, card, repeat('.', 110 - length(card)), 'low'
  FROM generate_series(1, 20000) id, concat({prefix}, '-4444') card;
CREATE STATISTICS {name}_pairs (ndistinct) ON card, label FROM {name};
GRANT SELECT ON {name} TO PUBLIC;
ANALYZE {name};
"""
PREFIXES = {"alike": "'00000'", "varied": "lpad(id::text, 5, '0')", "wide": "repeat('0', 100)"}
QUERIES = [
    "SELECT {card}, count(*) FROM {table} GROUP BY 1",
    "SELECT DISTINCT {card}, label FROM {table}",
    "SELECT {card}, count(*) FROM {table} GROUP BY 1 ORDER BY 1",
    "SELECT {card}, u.label FROM {table} t "
    "JOIN (SELECT id, label, id * 2 AS twice FROM {table} OFFSET 0) u USING (id) WHERE twice <> t.id",
]
MASK = {"columns": {"card": {"mask": {"with": {"keep_last": 4}}}}}


def plans(connection, table, card="card"):
    found = []
    for memory in ("64kB", "1MB", "2MB", "64MB"):
        connection.execute(f"SET work_mem = '{memory}'")
        for query in QUERIES:
            steps = rows(connection, "EXPLAIN (COSTS OFF) " + query.format(table=table, card=card))
            found.append([step.replace(table, "") for (step,) in steps])
    return found


@pytest.mark.parametrize("engine", ["server", "managed_server", "upstream_server"])
@pytest.mark.parametrize(
    "rule", [MASK, MASK | {"rows": {"label_column": "label"}}], ids=["masked", "labelled"]
)
def test_a_plan_is_the_same_whatever_is_masked(request, engine, rule):
    server = request.getfixturevalue(engine)
    database = f"{engine}_{len(rule)}"
    server.sql("data_admin", f"CREATE DATABASE {database}")
    scene = Scene(server, database)
    admin = scene["data_admin"]
    for name, prefix in PREFIXES.items():
        admin.execute(TABLE.format(name=name, prefix=prefix))
    alike, varied, wide = (plans(admin, name, "right(card, 4)") for name in PREFIXES)
    assert alike != varied and alike != wide
    if scene.stored("SELECT FROM pg_roles WHERE rolname = 'customer'"):  # who can't empty a statistics object
        for name in PREFIXES:
            admin.execute(f"DROP STATISTICS {name}_pairs")

    scene.load("", "version: 1\nlabels: {levels: [low]}\nusers: {reader: {clearance: low}}")
    scene.policy["tables"] = {f"public.{name}": rule for name in PREFIXES}
    scene.apply()
    for _ in ("as protected", "analyzed again"):
        alike, varied, wide = (plans(scene["reader"], name) for name in PREFIXES)
        assert alike == varied == wide
        admin.execute("ANALYZE alike, varied, wide")
    server.close_connections()


@pytest.mark.bundled("elsewhere an encrypted column has no statistics either")
def test_a_mask_takes_an_encrypted_columns_statistics_away_while_it_lasts(scene):
    def analyzed():
        return scene.stored("SELECT attname FROM pg_stats WHERE tablename = 't' ORDER BY 1")

    scene.load(
        "CREATE TABLE t AS SELECT id, 'n' || id AS name FROM generate_series(1, 100) id",
        "version: 1\ntables: {public.t: {columns: {name: {encrypt: randomized}}}}",
    )
    rule = scene.policy["tables"]["public.t"]["columns"]["name"]
    rule["mask"] = {"with": "email"}
    scene["data_admin"].execute("ANALYZE t")
    assert analyzed() == [("id",), ("name",)]
    scene.apply()
    scene.server.cli("keys", "rotate")
    scene["data_admin"].execute("ANALYZE t")
    assert analyzed() == [("id",)]
    del rule["mask"]
    scene.apply()
    assert analyzed() == [("id",), ("name",)]

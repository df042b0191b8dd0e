"""A plan must not depend on hidden rows, and must still suit the visible ones."""

import pytest
from harness.checks import rows
from harness.scene import Scene

pytestmark = pytest.mark.bundled("it tests the engine's own library")

SCHEMA = """
CREATE TABLE item (id int PRIMARY KEY, owner int, n int, word text, basket int, label text)
  WITH (autovacuum_enabled = off);
INSERT INTO item
  SELECT id, CASE WHEN low THEN CASE WHEN id % 8 = 0 THEN id ELSE 0 END ELSE {owner} END,
         CASE WHEN low THEN id ELSE {n} END, CASE WHEN low THEN 'w' || id % 10 ELSE {word} END, id / 400,
         CASE WHEN low THEN 'low' ELSE 'top' END
  FROM generate_series(1, 60000) id, LATERAL (SELECT id % 2 = 0) is_low(low);
CREATE INDEX ON item (owner) WITH (deduplicate_items = off);
CREATE INDEX ON item (n) WITH (deduplicate_items = off);
CREATE INDEX ON item (basket);
CREATE STATISTICS together (mcv) ON owner, word FROM item;
CREATE TABLE guess AS SELECT generate_series(1, 20000) AS owner, repeat('.', 100) AS padding;
CREATE VIEW shown AS TABLE item;
GRANT SELECT ON guess, shown TO PUBLIC;
ANALYZE;
"""
POLICY = """
version: 1
labels: {levels: [low, top]}
users: {reader: {clearance: low}}
tables: {public.item: {rows: {label_column: label}}}
"""
HIDDEN = [dict(owner="77", n="-id", word="'xx'"), dict(owner="id", n="id + 60000", word="'w' || id % 10")]
TELLING = [
    "SELECT id FROM shown WHERE owner = 77",
    "SELECT id FROM shown WHERE n < 0",
    "SELECT id FROM shown WHERE n > 61000",
    "SELECT id FROM shown WHERE owner = 77 AND word = 'xx'",
    "SELECT id FROM shown JOIN guess USING (owner) WHERE word = 'xx'",
]


@pytest.fixture(scope="module")
def twins(server):
    server.create_account("reader")
    scenes = []
    for number, hidden in enumerate(HIDDEN):
        server.sql("data_admin", f"CREATE DATABASE twin_{number}")
        scenes.append(Scene(server, f"twin_{number}"))
        scenes[-1]["data_admin"].execute(SCHEMA.format(**hidden))
    both = ", ".join(f"{scene.database}.public.item: {{rows: {{label_column: label}}}}" for scene in scenes)
    server.apply(POLICY[: POLICY.index("tables")] + f"tables: {{{both}}}")
    return scenes


def plan(connection, query):
    steps = rows(connection, f"EXPLAIN (COSTS OFF) {query}")
    return [step for (step,) in steps if "Filter" not in step]


@pytest.mark.parametrize("query", TELLING)
def test_a_plan_is_the_same_whatever_is_hidden(twins, query):
    direct = [scene.server.direct(scene.database) for scene in twins]
    whole = query.replace("shown", "item")
    assert plan(direct[0], whole) != plan(direct[1], whole)
    for cost in (0.5, 1, 2, 4, 16, 64):
        for scene in twins:
            scene["reader"].execute(f"SET random_page_cost = {cost}")
        assert plan(twins[0]["reader"], query) == plan(twins[1]["reader"], query)


def test_a_large_hash_join_gives_its_rows_in_the_same_order(twins):
    answers = []
    for scene in twins:
        reader = scene.connect(
            "reader", options="-c work_mem=256kB -c enable_mergejoin=off -c enable_nestloop=off"
        )
        answers.append(rows(reader, "SELECT guess.* FROM guess LEFT JOIN shown USING (owner)"))
    assert answers[0] == answers[1]


def test_a_plan_suits_the_rows_that_are_seen(twins):
    reader = twins[0].connect("reader")

    def uses_index(condition):
        return "Index" in "".join(plan(reader, f"SELECT * FROM shown WHERE {condition}"))

    assert uses_index("owner = 16") and not uses_index("owner = 0")
    assert uses_index("n > 59900") and not uses_index("n > 100")
    assert uses_index("basket = 70")

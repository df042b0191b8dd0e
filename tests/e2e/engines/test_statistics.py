"""On an engine without Trias's library, the planner is left no statistics of what is hidden."""

import pytest
from harness.checks import rows

SCHEMA = """
CREATE TABLE item (id serial PRIMARY KEY, owner int, n int, word text, label text)
  WITH (autovacuum_enabled = off);
INSERT INTO item SELECT id, CASE WHEN low THEN id ELSE {owner} END, CASE WHEN low THEN id ELSE {n} END, 'w',
    CASE WHEN low THEN 'low' ELSE 'top' END
  FROM generate_series(1, 10000) id, LATERAL (SELECT id % 2 = 0) is_low(low);
CREATE INDEX ON item (owner) WITH (deduplicate_items = off);
CREATE INDEX ON item (n) WITH (deduplicate_items = off);
CREATE VIEW shown WITH (security_barrier = false) AS TABLE item;
ALTER TABLE item ALTER word SET STATISTICS 7;
GRANT SELECT ON shown TO PUBLIC;
ANALYZE item;
"""
HIDDEN = [dict(owner="77", n="-id"), dict(owner="id", n="id")]
PEOPLE = "version: 1\nlabels: {levels: [low, top]}\nusers: {reader: {clearance: low}}\n"
POLICY = PEOPLE + "tables: {public.item: {rows: {label_column: label}}}"


@pytest.fixture(params=["managed_server", "upstream_server"])
def host(request):
    server = request.getfixturevalue(request.param)
    yield server
    server.close_connections()


def analyzed(scene):
    return {name for (name,) in scene.stored("SELECT attname FROM pg_stats WHERE tablename ~ '^item'")}


def plans(connection, source):
    found = []
    for condition in ("owner = 77", "n < 0"):
        steps = rows(connection, f"EXPLAIN (COSTS OFF) SELECT id FROM {source} WHERE {condition}")
        found.append([step for (step,) in steps if "Filter" not in step])
    return found


def test_a_plan_is_the_same_whatever_is_hidden(host, new_scene):
    unprotected, protected = [], []
    for hidden in HIDDEN:
        scene = new_scene(host)
        scene["data_admin"].execute(SCHEMA.format(**hidden))
        unprotected.append(plans(scene["data_admin"], "item"))
        scene.load("", POLICY)
        protected.append(plans(scene["reader"], "shown"))
        scene["data_admin"].execute("ANALYZE item")
        protected.append(plans(scene["reader"], "shown"))
    assert all(one != other for one, other in zip(*unprotected))
    assert protected[:2] == protected[2:]


def test_statistics_follow_the_policy_and_come_back(host, new_scene):
    scene = new_scene(host).load(SCHEMA.format(**HIDDEN[0]), POLICY)
    assert analyzed(scene) == set()
    scene["data_admin"].execute("ALTER TABLE item ADD later int DEFAULT 1")
    scene.approve("CREATE INDEX ON item ((n + 1))", "ALTER TABLE item ALTER n SET STATISTICS 50")
    scene["data_admin"].execute("ANALYZE item")
    assert analyzed(scene) == set()

    scene.policy["tables"] = {"public.item": {"columns": {"n": {"mask": {"with": "redact"}}}}}
    scene.apply()
    assert analyzed(scene) == {"id", "owner", "word", "label", "later"}

    del scene.policy["tables"]
    scene.apply()
    assert "n" in analyzed(scene)
    scene["data_admin"].execute("ANALYZE item")
    assert "expr" in analyzed(scene)
    assert scene.stored(
        "SELECT attname, attstattarget FROM pg_attribute WHERE attrelid = 'item'::regclass AND attnum > 0 "
        "AND attstattarget >= 0 ORDER BY attnum"
    ) == [("n", 50), ("word", 7)]


def test_a_plan_names_the_statistics_that_couldnt_be_removed(managed_server, new_scene):
    together = "CREATE STATISTICS together ON owner, word FROM item; ANALYZE item"
    scene = new_scene(managed_server).load(SCHEMA.format(**HIDDEN[0]) + together, POLICY)
    (note,) = [
        line for line in managed_server.plan(scene.text()).stdout.splitlines() if "keeps statistics" in line
    ]
    assert "statistics public.together" in note
    assert analyzed(scene) <= {"owner", "word"}
    assert all(name in note for name in analyzed(scene))


def test_so_it_does_for_a_column_that_cant_be_given_its_type_again(managed_server, new_scene):
    checked = "ALTER TABLE item ADD CHECK (owner > 0)"
    scene = new_scene(managed_server).load(SCHEMA.format(**HIDDEN[0]) + checked, POLICY)
    lingers = scene["reader"].info.server_version < 180000
    assert analyzed(scene) == ({"owner"} if lingers else set())
    assert ("before it was protected, for owner:" in managed_server.plan(scene.text()).stdout) == lingers

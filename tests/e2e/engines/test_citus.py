"""Labels, masks and audit on distributed tables, through Trias and on the workers."""

import psycopg
import pytest
from harness import Server
from harness.auditing import Audit
from harness.checks import copy_in, copy_out, failure, refusal, rows, value
from harness.citus import CITUS, Citus
from harness.scene import Scene

pytestmark = pytest.mark.skipif(not CITUS, reason="TRIAS_TEST_CITUS names no PostgreSQL that has Citus")

SCHEMA = """
CREATE TABLE staff (id int PRIMARY KEY, name text, card text, pay numeric, phone text, label text);
INSERT INTO staff SELECT id, 'name ' || id, '1111-' || 1000 + id, 100 * id, '555-' || id,
  (ARRAY['low', 'high'])[id % 2 + 1] FROM generate_series(1, 20) id;
CREATE TABLE plain (id int, v text);
CREATE TABLE spare (id int, v text);
CREATE TABLE guarded (id int, v text);
CREATE POLICY own ON guarded USING (true);
CREATE TABLE copied (id int, v text);
CREATE VIEW named AS SELECT id, name, card, pay FROM staff;
GRANT ALL ON staff, plain, named TO PUBLIC;
SELECT create_distributed_table('staff', 'id'), create_distributed_table('plain', 'id'),
  create_distributed_table('guarded', 'id'), create_reference_table('copied');
ANALYZE staff
"""
POLICY = """
version: 1
labels: {levels: [low, high]}
users: {boss: {clearance: high}, clerk: {clearance: low}}
tables:
  public.staff:
    rows: {label_column: label}
    columns:
      name: {mask: {with: hash, except: [boss]}}
      card: {mask: {with: {keep_last: 4}, except: [boss]}}
      pay: {label: high}
"""
EVEN = [(number,) for number in range(2, 21, 2)]


@pytest.fixture(scope="module")
def cluster():
    citus = Citus()
    yield citus
    citus.remove()


@pytest.fixture(scope="module")
def scene(cluster, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("citus") / "server", cluster.coordinator.url()).init().start()
    made = Scene(server, "postgres")
    made.load_approving(SCHEMA, POLICY)  # the extension itself
    yield made
    assert server.stop() == 0


def shards(cluster):
    """A superuser's connection to the worker of each of staff's shards, and the shard's name."""
    with cluster.coordinator.connect() as coordinator:
        places = rows(
            coordinator, "SELECT nodeport, shard_name FROM citus_shards WHERE table_name = 'staff'::regclass"
        )
    assert len(places) == 4
    for port, name in places:
        with next(worker for worker in cluster.workers if worker.port == port).connect() as connection:
            connection.execute("SET citus.show_shards_for_app_name_prefixes = '*'")
            yield connection, name


def seen_on_workers(cluster, account):
    found = []
    for worker, shard in shards(cluster):
        worker.execute(f"SET SESSION AUTHORIZATION {account}")
        found += rows(worker, f"SELECT id FROM {shard}")
    return sorted(found)


def test_labels_hold_on_the_workers_themselves(scene, cluster):
    clerk = scene["clerk"]
    assert rows(clerk, "SELECT id FROM staff ORDER BY id") == seen_on_workers(cluster, "clerk") == EVEN
    assert value(scene["boss"], "SELECT count(*) FROM staff") == len(seen_on_workers(cluster, "boss")) == 20
    assert rows(clerk, "SELECT id FROM named WHERE id = %s", [3]) == []
    assert value(clerk, "SELECT count(*) FROM staff a JOIN staff b USING (id)") == 10
    assert len(copy_out(clerk, "COPY staff (id) TO STDOUT").split()) == 10
    assert "no clearance" in refusal(scene["data_admin"], "SELECT id FROM staff")


def test_no_condition_meets_a_hidden_row(scene):
    for fails in ("1 / (id - 3) < 9", "id <> 3 OR 1 / (random() * 0)::int = 1"):
        query = f"SELECT id FROM staff WHERE {fails} ORDER BY id"
        assert rows(scene["clerk"], query) == EVEN
        assert failure(scene["boss"], query).sqlstate == "22012"


def test_writes_are_held_to_the_labels(scene):
    clerk = scene["clerk"]
    with clerk.transaction(force_rollback=True):
        assert rows(clerk, "INSERT INTO staff (id) VALUES (30), (31) RETURNING label") == [("low",)] * 2
        assert clerk.execute("UPDATE staff SET phone = NULL").rowcount == 12
        assert clerk.execute("DELETE FROM staff WHERE id < 5").rowcount == 2
    assert "above what" in refusal(clerk, "INSERT INTO staff (id, label) VALUES (40, 'high')")
    assert "may not change the label" in refusal(scene["boss"], "UPDATE staff SET label = 'low' WHERE id = 1")
    with pytest.raises(psycopg.NotSupportedError):
        copy_in(clerk, "COPY staff (id, label) FROM STDIN", "41\thigh\n")


def test_masks_hold_in_what_the_workers_compute(scene):
    clerk = scene["clerk"]
    assert rows(clerk, "SELECT card FROM named WHERE id = 2") == [("****1002",)]
    assert rows(clerk, "SELECT id FROM staff WHERE card LIKE '1111%' OR name = 'name 2'") == []
    assert value(clerk, "SELECT count(DISTINCT name) FROM staff") == 10
    assert "not cleared" in refusal(clerk, "SELECT pay FROM staff")
    assert rows(scene["boss"], "SELECT name, card FROM staff WHERE id = 2") == [("name 2", "1111-1002")]


def test_the_workers_gather_no_statistics(scene, cluster):
    scene["data_admin"].execute("ANALYZE staff")
    for worker, shard in shards(cluster):
        assert rows(worker, "SELECT attname FROM pg_stats WHERE tablename = %s", [shard]) == []


def test_a_change_of_clearance_reaches_the_workers_at_once(scene, cluster):
    for clearance, count in (("high", 20), ("low", 10)):
        scene.policy["users"]["clerk"]["clearance"] = clearance
        scene.apply()
        assert (
            value(scene["clerk"], "SELECT count(*) FROM staff")
            == len(seen_on_workers(cluster, "clerk"))
            == count
        )


def test_a_shard_whose_row_security_was_altered_is_found_and_mended(scene, cluster):
    for worker, shard in shards(cluster):
        worker.execute("SET citus.enable_manual_changes_to_shards = on")
        worker.execute(f"ALTER TABLE {shard} DISABLE ROW LEVEL SECURITY")
        break
    scene.server.restart()
    scene._connections.clear()
    assert "missing or altered" in refusal(scene["clerk"], "SELECT id FROM staff")
    scene.apply()
    assert seen_on_workers(cluster, "clerk") == EVEN


def test_no_session_can_pass_for_another_account_on_a_worker(scene):
    admin = scene["data_admin"]
    admin.execute("CREATE ROLE team")
    admin.execute("GRANT team TO clerk")
    for statement in (
        "GRANT boss TO clerk",
        "ALTER ROLE boss NOLOGIN",
        "ALTER ROLE team RENAME TO crew",
        "CREATE USER helper ROLE clerk",
    ):
        assert "with Citus" in refusal(admin, statement)
    as_team = scene.connect("clerk", options="-c role=team")
    assert failure(as_team, "SELECT id FROM staff")
    boss = scene.connect("boss")
    boss.execute("SET trias.end_user = clerk")
    assert "end_user" in refusal(boss, "SELECT id FROM named", "0A000")


def test_no_way_leads_to_a_shard_by_name(scene, cluster):
    shard = [name for _, name in shards(cluster)][0]
    for statement in (
        "SELECT run_command_on_shards('staff', 'SELECT max(card) FROM %s')",
        "SELECT undistribute_table('staff')",
        "SELECT * FROM citus_stats",
        f"CREATE FUNCTION peek() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN card FROM {shard}; END'",
        "CREATE FUNCTION peek() RETURNS void LANGUAGE sql AS $$SELECT run_command_on_workers('')$$",
    ):
        assert "approv" in refusal(scene["data_admin"], statement)
    scene.approve("SELECT create_distributed_table('spare', 'id')")


def test_no_namesake_on_a_worker_is_handed_a_masked_value(scene):
    for statement in (
        "CREATE FUNCTION public.right(text, int) RETURNS text LANGUAGE sql IMMUTABLE AS 'SELECT $1'",
        "CREATE DOMAIN public.text AS pg_catalog.text CHECK (VALUE::int > 0)",
    ):
        assert "approv" in refusal(scene["data_admin"], statement)
    assert "named text" in str(failure(scene["data_admin"], "CREATE TYPE public.text AS ENUM ()"))


@pytest.mark.parametrize("setting", ["enable_ddl_propagation", "enable_create_role_propagation"])
def test_no_change_can_be_kept_from_the_workers(scene, setting):
    admin = scene.connect("data_admin", options=f"-c citus.{setting}=off")
    for statement in ("ALTER TABLE staff ADD extra int", "CREATE ROLE here_only"):
        assert setting in refusal(admin, statement)


@pytest.mark.parametrize(
    "table, rule, cause",
    [
        ("plain", {"columns": {"id": {"mask": {"with": "redact"}}}}, "distributed by a protected column"),
        ("guarded", {"rows": {"label_column": "v"}}, "row security of its own"),
        ("spare", {"columns": {"v": {"encrypt": "randomized"}}}, "can't encrypt columns"),
    ],
)
def test_a_rule_that_the_workers_cant_keep_is_refused(scene, table, rule, cause):
    scene.policy["tables"][f"public.{table}"] = rule
    result = scene.apply(check=False)
    del scene.policy["tables"][f"public.{table}"]
    assert result.returncode == 1 and cause in result.stderr


def test_what_citus_cant_do_is_an_error_and_changes_nothing(scene):
    before = scene.stored("SELECT * FROM staff ORDER BY id")
    for statement in (
        "INSERT INTO staff (id, label) SELECT n, 'high' FROM generate_series(50, 60) n",
        "INSERT INTO staff (id) VALUES (3) ON CONFLICT (id) DO UPDATE SET phone = NULL WHERE staff.id > 0",
        "UPDATE staff SET card = 'other' WHERE id = 2",
    ):
        failure(scene["clerk"], statement)
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="no clearance"):
        scene.approve("DELETE FROM staff")
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="row labels don't hold"):
        scene.approve(
            "CREATE FUNCTION total() RETURNS bigint SECURITY DEFINER LANGUAGE sql "
            "AS 'SELECT count(*) FROM staff'"
        )
    assert scene.stored("SELECT * FROM staff ORDER BY id") == before


def test_the_doctor_says_what_it_leaves_out_and_adoption_is_refused(scene):
    assert "neither the workers" in scene.server.cli("doctor", check=False).stdout
    for command in (["adopt"], ["release", "--all"]):
        result = scene.server.cli(*command, "--plan", check=False)
        assert result.returncode == 1 and "Citus" in result.stderr


def test_the_audit_records_statements_and_refuses_rules_that_it_cant_keep(scene):
    rows(scene["clerk"], "SELECT id AS audited FROM staff")
    (record,) = [each for each in scene.server.audit_events(user="clerk") if "audited" in each["statement"]]
    assert record["outcome"] == "ok" and "public.staff" in record["objects"]
    scene["audit_admin"].execute("AUDIT INSERT ON plain")
    scene["clerk"].execute("INSERT INTO plain VALUES (1, 'v')")
    assert any("plain" in each["statement"] for each in scene.server.audit_events(user="clerk"))
    assert (
        "Citus" in Audit(scene).apply(check=False, r={"table": "public.plain", "condition": "id = 1"}).stderr
    )


def test_the_table_is_as_it_was_once_it_leaves_the_policy(scene, cluster):
    del scene.policy["tables"]
    scene.apply()
    assert value(scene["data_admin"], "SELECT sum(pay) FROM staff") == 21000
    for worker, shard in shards(cluster):
        assert not value(worker, f"SELECT relrowsecurity FROM pg_class WHERE oid = '{shard}'::regclass")
        assert rows(worker, "SELECT attname FROM pg_stats WHERE tablename = %s", [shard])


def test_a_table_with_a_shard_on_the_coordinator_is_refused(scene, cluster):
    with cluster.coordinator.connect() as coordinator:
        coordinator.execute("SELECT citus_set_coordinator_host('127.0.0.1', %s)", [cluster.coordinator.port])
        coordinator.execute("SELECT replicate_reference_tables('block_writes')")
    scene.policy["tables"] = {"public.copied": {"columns": {"v": {"mask": {"with": "redact"}}}}}
    assert "shard on the coordinator" in scene.apply(check=False).stderr

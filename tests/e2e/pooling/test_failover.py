"""An upstream URL with several hosts."""

import signal

import psycopg
import pytest
from harness import Postgres, Server, free_port, trias, wait_until
from harness.checks import failure, rows, value
from harness.pooling import Crowd
from harness.scene import Scene
from harness.standby import Standby

PORT = "SELECT inet_server_port()"
POLICY = """
version: 1
labels: {levels: [public, secret]}
users: {other: {clearance: %s}}
tables: {public.t: {rows: {label_column: label}, columns: {v: {encrypt: deterministic}}}}
"""
SCHEMA = """
CREATE TABLE t (v text, label text);
INSERT INTO t VALUES ('open', 'public'), ('hidden', 'secret');
GRANT ALL ON t TO other;
"""


def url(*ports):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return f"postgresql://postgres:{Postgres.password}@{hosts}/postgres?target_session_attrs=read-write"


@pytest.fixture
def pair():
    primary = Postgres()
    standby = Standby(primary)
    yield primary, standby
    standby.remove()
    primary.remove()


@pytest.fixture
def scene(pair, tmp_path):
    primary, standby = pair
    server = Server(tmp_path / "server", url(free_port(), standby.port, primary.port)).init()
    server.configure(limits={"engine_connections": 2})
    loaded = Scene(server.start(), "postgres").load(SCHEMA, POLICY % "secret")
    written = value(primary.connect(), "SELECT pg_current_wal_lsn()")
    replica = standby.connect()
    wait_until(lambda: value(replica, "SELECT pg_last_wal_replay_lsn() >= %s", [written]), "the standby")
    yield loaded
    assert server.stop() == 0


def test_sessions_go_to_the_primary_and_follow_a_promotion(pair, scene):
    primary, standby = pair
    parked = scene.connect("other")
    parked.execute("SET work_mem = '9MB'; PREPARE mine AS SELECT 7")
    assert value(parked, PORT) == primary.port
    busy, _ = Crowd(scene.server, "postgres").occupy()

    primary.daemon.stop(signal.SIGQUIT)
    assert isinstance(failure(busy, "SELECT 1"), psycopg.OperationalError)
    with pytest.raises(psycopg.OperationalError, match="(?s)no host accepts writes.*is a standby"):
        scene.connect("other")

    standby.connect().execute("SELECT pg_promote()")
    assert rows(parked, f"{PORT}, current_setting('work_mem')") == [(standby.port, "9MB")]
    assert value(parked, "EXECUTE mine") == 7
    parked.execute("INSERT INTO t VALUES ('new', 'public')")
    assert value(scene.connect("other"), "SELECT count(*) FROM t WHERE v = 'new'") == 1
    assert f"now 127.0.0.1 port {standby.port}" in scene.server.log()

    primary.crash_and_recover()  # it comes back, and accepts writes too
    assert value(scene.connect("other", application_name="new"), PORT) == standby.port


def test_a_standby_that_missed_a_policy_gets_it_before_any_statement(pair, scene):
    primary, standby = pair
    standby.connect().execute("SELECT pg_promote()")
    scene.policy["users"]["other"]["clearance"] = "public"
    scene.apply()
    primary.daemon.stop(signal.SIGQUIT)
    assert rows(scene.connect("other"), "SELECT v FROM t") == [("open",)]


def test_sessions_do_not_stay_on_a_host_that_has_been_left(pair, scene):
    primary, standby = pair
    session = scene.connect("other")
    session.execute("BEGIN")
    standby.connect().execute("SELECT pg_promote()")
    primary.daemon.process.send_signal(signal.SIGTERM)  # takes no more logins, but lets its sessions go on
    wait_until(lambda: "smart shutdown" in primary.daemon.output(), "the shutdown to begin")
    assert value(scene.connect("other"), PORT) == standby.port
    assert isinstance(failure(session, "COMMIT"), psycopg.OperationalError)


def test_init_names_every_host_that_failed(tmp_path):
    ports = free_port(), free_port()
    result = trias("init", tmp_path / "server", "--upstream", url(*ports), check=False)
    assert result.returncode == 1 and all(f"port {port}" in result.stderr for port in ports)
    assert Postgres.password not in result.stderr

"""Health, metrics, the server's own log, reloading and draining."""

import json
import os
import re
import signal
import socket
import ssl
import threading

import psycopg
import pytest
from harness import ROOT, run, wait_until
from harness.monitoring import get, health
from prometheus_client.parser import text_string_to_metric_families


def metrics(server):
    families = text_string_to_metric_families(get(server, "/metrics")[1])
    return {
        " ".join([sample.name, *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def nodes(server):
    printed = server.cli("cluster", "status", "--format", "json", user="data_admin").stdout
    return [json.loads(line) for line in printed.splitlines()]


def reload(server):
    done = server.log().count("reloaded")
    server.daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.log().count("reloaded") > done, "the reload")


def begin_draining(server):
    server.daemon.process.send_signal(signal.SIGTERM)
    server.daemon.wait_for("draining")


def test_health_and_status_follow_the_engine(own_server):
    assert health(own_server) == (200, {"status": "ok", "engine": "up", "audit": "up"})
    data = own_server.folder / "engine/data"
    [node] = nodes(own_server)
    assert node["pid"] == int((data / "postmaster.pid").read_text().split()[0])
    assert (node["name"], node["role"], node["leader"]) == ("coordinator", "coordinator", True)
    (data / "PG_VERSION").rename(data / "aside")  # so that it can't start again
    os.kill(node["pid"], signal.SIGKILL)
    down = (503, {"status": "failing", "engine": "down", "audit": "up"})
    wait_until(lambda: health(own_server) == down, "the engine to be missed")
    assert (nodes(own_server)[0]["state"], metrics(own_server)["trias_engine_up"]) == ("down", 0)
    (data / "aside").rename(data / "PG_VERSION")
    wait_until(lambda: health(own_server)[0] == 200, "the engine to be back")
    assert nodes(own_server)[0]["pid"] not in (None, node["pid"])


def test_status_names_an_upstream(upstream, upstream_server):
    [node] = nodes(upstream_server)
    assert (node["pid"], node["state"], node["address"]) == (None, "up", f"127.0.0.1:{upstream.port}")


def test_metrics_count_and_name_nothing(server):
    before = metrics(server)
    connection = server.connect("data_admin")
    connection.execute("CREATE TABLE canary (id int)")
    connection.execute("SELECT %s FROM canary", ["canary"])
    for statement in ["SELECT 'canary'::int", "SELECT pg_read_file('canary')"]:
        with pytest.raises(psycopg.Error):
            connection.execute(statement)
    with pytest.raises(psycopg.OperationalError):
        server.connect("canary", password="wrong", sslmode="disable")
    server.apply("version: 1\n")
    connection.execute("BEGIN")
    after = metrics(server)
    expected = {
        "trias_statements_total ok": 3,
        "trias_statements_total error": 1,
        "trias_statements_total denied": 1,
        "trias_statement_duration_seconds_count": 5,
        "trias_statement_duration_seconds_bucket +Inf": 5,
        "trias_logins_total ok": 1,
        "trias_logins_total denied": 1,
        "trias_connections": 1,
        "trias_connections_busy": 1,
        "trias_policy_version": 1,
    }
    assert {name: after[name] - before[name] for name in expected} == expected
    assert after["trias_admin_calls_total ok"] > before["trias_admin_calls_total ok"]
    assert "canary" not in get(server, "/metrics")[1]
    connection.close()
    wait_until(lambda: metrics(server)["trias_connections"] == 0, "the session to end")
    assert metrics(server)["trias_connections_busy"] == 0
    assert not server.audit_events("action='unknown call'")


def test_the_manual_lists_every_metric(server):
    served = re.findall(r"# TYPE (\w+)", get(server, "/metrics")[1])
    assert set(served) == set(re.findall(r"`(trias_\w+)`", (ROOT / "docs/operation.md").read_text()))


def test_a_session_between_transactions_is_not_busy(staff, server):
    def settles():
        return wait_until(lambda: metrics(server)["trias_connections_busy"] == 0, "the session to rest")

    connection = server.connect("chairman", staff.database)
    for statement in ["", "SELECT 1; SELECT * FROM staff", "BEGIN; SELECT 1; COMMIT", "DISCARD ALL"]:
        connection.execute(statement)
        assert settles()
    with connection.pipeline():
        for number in range(3):
            connection.execute("SELECT * FROM staff WHERE id = %s", [number], prepare=True)
    assert settles()
    connection.execute("CREATE TEMP TABLE numbers (n int)")
    with pytest.raises(psycopg.DataError), connection.cursor().copy("COPY numbers FROM STDIN") as copy:
        for _ in range(20_000):
            copy.write("no number\n")
    assert settles()


def test_the_json_log_is_an_object_a_line_and_holds_no_data(own_server):
    own_server.configure(log={"format": "json", "level": "debug"})
    own_server.restart()
    for statement in ["SELECT 'canary'::int", "CREATE USER x PASSWORD 'canary'", "canary"]:
        with pytest.raises(psycopg.Error):
            own_server.sql("data_admin", statement)
    os.kill(nodes(own_server)[0]["pid"], signal.SIGKILL)  # its report has several lines
    own_server.daemon.wait_for("running again")
    entries = [json.loads(line) for line in own_server.log().splitlines()]
    assert all(list(entry) == ["time", "level", "message"] for entry in entries)
    assert any(entry["level"] == "warning" and "\n" in entry["message"] for entry in entries)
    assert "canary" not in own_server.log()


def test_a_reload_takes_a_new_certificate_on_both_ports(own_server):
    tls = own_server.folder / "tls"
    kept = own_server.connect("data_admin", sslmode="require")
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=renewed -addext subjectAltName=IP:127.0.0.1"
    )
    run(*request.split(), "-keyout", tls / "server.key", "-out", tls / "server.crt")
    strict = {"sslmode": "verify-full", "sslrootcert": tls / "server.crt", "channel_binding": "require"}
    with pytest.raises(psycopg.OperationalError, match="certificate verify failed"):
        own_server.connect("data_admin", **strict)
    reload(own_server)
    assert own_server.connect("data_admin", **strict).execute("SELECT 1").fetchone() == (1,)
    assert (
        ssl.get_server_certificate(("127.0.0.1", own_server.admin_port)) == (tls / "server.crt").read_text()
    )
    assert kept.execute("SELECT 1").fetchone() == (1,)
    assert own_server.audit_events("action=reload outcome=ok")


def test_a_reload_takes_settings_and_names_those_that_must_wait(own_server):
    own_server.configure(log={"format": "json"}, sql={"port": 1}, limits={"connections": 1})
    first = own_server.connect("data_admin")
    reload(own_server)
    warning, done = [json.loads(line)["message"] for line in own_server.log().splitlines()[-2:]]
    assert warning == "changes under sql take effect only at the next start"
    assert done.startswith("reloaded")
    with pytest.raises(psycopg.OperationalError, match="the limit is 1"):
        own_server.connect("data_admin")
    assert first.execute("SELECT 1").fetchone() == (1,)
    own_server.configure(limits={"connections": 2})
    reload(own_server)
    assert own_server.sql("data_admin", "SELECT 1") == [(1,)]


@pytest.mark.parametrize(
    "file, text, cause",
    [
        ("tls/server.key", "damaged", "cannot load the TLS certificate"),
        ("trias.yaml", "version: 1\nlog: {level: loud}", "trias.yaml:2:14: level must be one of"),
    ],
)
def test_a_faulty_reload_changes_nothing(own_server, file, text, cause):
    own_server.configure(log={"format": "json"})
    sound = (own_server.folder / file).read_text()
    (own_server.folder / file).write_text(text)
    reload(own_server)
    assert "[error] not reloaded" in own_server.log() and cause in own_server.log()
    assert own_server.connect("data_admin", sslmode="require").execute("SELECT 1").fetchone() == (1,)
    assert metrics(own_server)["trias_reload_successful"] == 0
    (own_server.folder / file).write_text(sound)
    reload(own_server)
    assert metrics(own_server)["trias_reload_successful"] == 1
    assert len(own_server.audit_events("action=reload outcome=error")) == 1


def test_sigterm_lets_open_work_finish_and_starts_no_more(own_server):
    own_server.configure(limits={"drain_seconds": 3600})
    reload(own_server)
    writer, waiter, idle, _silent = [own_server.connect("data_admin") for _ in range(4)]
    writer.execute("CREATE TABLE kept (id int)")
    writer.execute("BEGIN; LOCK kept")
    counted = []
    thread = threading.Thread(target=lambda: counted.extend(waiter.execute("SELECT count(*) FROM kept")))
    thread.start()
    wait_until(lambda: metrics(own_server)["trias_connections_busy"] == 2, "the reader to wait")
    begin_draining(own_server)
    assert health(own_server) == (503, {"status": "draining", "engine": "up", "audit": "up"})
    with pytest.raises(psycopg.OperationalError, match="shutting down"):
        own_server.connect("data_admin")
    with pytest.raises(psycopg.OperationalError, match="the server is stopping"):
        idle.execute("INSERT INTO kept VALUES (0)")
    writer.execute("INSERT INTO kept VALUES (%s)", [7])
    writer.execute("COMMIT")
    thread.join()
    assert counted == [(1,)]
    assert own_server.daemon.process.wait(timeout=90) == 0
    assert own_server.start().sql("data_admin", "TABLE kept") == [(7,)]


@pytest.mark.parametrize("seconds", [1, 3600], ids=["its time", "a second signal"])
def test_draining_is_ended_by(own_server, seconds):
    own_server.configure(limits={"drain_seconds": seconds})
    reload(own_server)
    writer = own_server.connect("data_admin")
    writer.execute("BEGIN; CREATE TABLE lost ()")
    begin_draining(own_server)
    if seconds > 1:
        own_server.daemon.process.send_signal(signal.SIGTERM)
    assert own_server.daemon.process.wait(timeout=90) == 0
    assert "ending the transactions that are still open: 1" in own_server.log()
    assert own_server.start().sql("data_admin", "SELECT to_regclass('lost')") == [(None,)]


def test_systemd_is_told_when_the_ports_are_open(own_server):
    own_server.stop()
    name = f"trias-test-{own_server.port}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + name)
        manager.settimeout(60)
        own_server.start(NOTIFY_SOCKET="@" + name)
        assert manager.recv(100) == b"READY=1"
        own_server.stop()
        assert manager.recv(100) == b"STOPPING=1"

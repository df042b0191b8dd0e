"""Starting, stopping and crashing the server and its bundled engine."""

import os
import shutil
import signal
import socket
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest
from harness import TRIAS, Server, run, trias, wait_until
from harness.processes import Daemon, unprivileged


def engine_processes(server):
    """Every process of the engine works in its data folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink() == server.folder / "engine/data":
                found.append(int(process.name))
    return found


def postmaster(server):
    return int((server.folder / "engine/data/postmaster.pid").read_text().split()[0])


def answer(server, statement):
    with suppress(psycopg.Error):
        return server.sql("data_admin", statement)


def failed_start(server):
    result = trias("serve", server.folder, check=False)
    assert result.returncode == 1
    return result.stderr


def keep_busy(server):
    """Starts a statement that computes for many minutes."""
    statement = "SELECT count(*) FROM generate_series(1, 1000000) a, generate_series(1, 1000000) b"
    thread = threading.Thread(target=answer, args=(server, statement))
    thread.start()
    running = "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query = %s"
    with server.direct() as engine:
        wait_until(lambda: engine.execute(running, [statement]).fetchall(), "the statement to start")
    return thread


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_everything_even_when_busy(own_server, how):
    own_server.sql("data_admin", "CREATE TABLE kept AS SELECT 7 AS id")
    busy = keep_busy(own_server)
    with socket.create_connection(("127.0.0.1", own_server.admin_port)):
        assert engine_processes(own_server)
        assert own_server.daemon.stop(how) == 0
    busy.join()
    assert engine_processes(own_server) == []
    own_server.start()
    assert "stale" not in own_server.log()
    assert own_server.sql("data_admin", "SELECT id FROM kept") == [(7,)]


def test_the_engine_does_not_outlive_a_killed_proxy(own_server):
    own_server.stop(signal.SIGKILL)
    wait_until(lambda: not engine_processes(own_server), "the engine to stop")
    assert own_server.start().sql("data_admin", "SELECT 1") == [(1,)]


def test_a_crashed_engine_is_restarted_even_with_a_busy_backend(own_server):
    own_server.sql("data_admin", "CREATE TABLE kept AS SELECT 7 AS id")
    busy = keep_busy(own_server)
    os.kill(postmaster(own_server), signal.SIGKILL)
    own_server.daemon.wait_for("the engine is running again")
    busy.join()
    assert "killed by signal 9" in own_server.log()
    assert own_server.sql("data_admin", "SELECT id FROM kept") == [(7,)]
    own_server.create_account("after_the_crash")


def test_a_stale_lock_is_reported_and_cleared(own_server):
    lock = own_server.folder / "engine/data/postmaster.pid"
    lines = lock.read_text().splitlines()
    own_server.stop()
    lock.write_text("\n".join([str(os.getpid()), *lines[1:]]) + "\n")  # as after a reboot: another's id
    assert own_server.start().sql("data_admin", "SELECT 1") == [(1,)]
    assert "stale lock" in own_server.log()


def test_a_second_server_is_refused_and_harms_nothing(server):
    assert "another trias is already running" in failed_start(server)
    assert server.sql("data_admin", "SELECT 1") == [(1,)]


@pytest.mark.parametrize("which", ["port", "admin_port"])
def test_a_taken_port_is_named(template, tmp_path, which):
    server = template.copy(tmp_path / "server")
    port = getattr(server, which)
    with socket.create_server(("127.0.0.1", port)):
        assert f"127.0.0.1:{port}: Address already in use" in failed_start(server)
    assert engine_processes(server) == []


@pytest.mark.parametrize(
    "file, cause",
    [
        ("engine/data/postgresql.conf", "syntax error"),
        ("keys/root.key", "root.key is damaged"),
        ("tls/server.key", "server.key"),
        ("control.db", "control.db"),
        ("trias.yaml", "trias.yaml:1:1"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(template, tmp_path, file, cause):
    server = template.copy(tmp_path / "server")
    (server.folder / file).write_text("? ? damaged\n")
    assert cause in failed_start(server)
    assert (server.folder / file).read_text() == "? ? damaged\n"
    assert engine_processes(server) == []


def test_the_engines_log_holds_no_values(own_server):
    for statement in [
        "SELECT 'canary'::int",
        "DO $$ BEGIN RAISE LOG 'canary'; END $$",
        "SET exit_on_error = on; SELECT 'canary'::text::int",
    ]:
        answer(own_server, statement)
    victim = own_server.connect("data_admin")
    os.kill(victim.execute("SELECT pg_backend_pid(), 'canary'").fetchone()[0], signal.SIGKILL)
    wait_until(lambda: "reinitializing" in own_server.engine_log(), "the crash to be logged")
    wait_until(lambda: answer(own_server, "SELECT 1"), "the engine to recover")
    assert "canary" not in own_server.engine_log() + own_server.log()


def test_the_engine_is_not_root_and_has_no_tcp_port(server):
    assert server.direct().execute("SHOW listen_addresses").fetchone() == ("",)
    assert Path(f"/proc/{postmaster(server)}").stat().st_uid != 0


def test_an_ordinary_user_can_serve_from_a_long_odd_path():
    with tempfile.TemporaryDirectory() as home:
        program = [*unprivileged(Path(home)), shutil.copy(TRIAS, home)]
        server = Server(Path(home) / ("it's a 长 path, " * 8) / "server")
        ports = ["--port", server.port, "--admin-port", server.admin_port]
        run(*program, "init", server.folder, *ports, env={"TRIAS_DATA_ADMIN_PASSWORD": "data_admin-password"})
        server.daemon = Daemon([*program, "serve", server.folder], Path(home) / "log")
        server.daemon.wait_for("ready: ")
        assert server.sql("data_admin", "SELECT current_database()") == [("trias",)]
        assert server.stop() == 0


def test_clients_past_the_engines_limit_do_not_lock_out_the_admin_api(own_server):
    own_server.configure(limits={"engine_connections": 10})
    own_server.restart()
    held = [own_server.connect("data_admin", autocommit=False) for _ in range(40)]
    for connection in held[:12]:  # the pool, and the two beside it
        connection.execute("SELECT 1")
    assert "in force" in own_server.apply("version: 1\n").stdout
    assert held[0].execute("SELECT 1").fetchone() == (1,)

"""Clients that stall or vanish in the middle of a message, and an engine that restarts."""

import os
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import pytest
from harness import wait_until
from harness.checks import failure, value
from harness.scene import Scene
from protocol.client import Client
from protocol.databases import OPEN, POLICY, PROTECTED, on_trias
from protocol.messages import (
    COPY_DONE,
    SYNC,
    TLS_REQUEST,
    copy_data,
    extended,
    int32,
    query,
    rows,
    sqlstates,
)

# What is sent whole, the reply that is awaited, and the write that is cut short.
WRITES = {
    "simple": (query("BEGIN; DELETE FROM t"), "Z", query("COMMIT")),
    "extended": (b"", "", extended("UPDATE t SET name = $1", "changed") + SYNC),
    "copy": (query("COPY t (id) FROM STDIN"), "G", copy_data("7\n8") + copy_data("0\n") + COPY_DONE),
}
UNCHANGED = [[b"1", b"ada"], [b"2", b"bob"], [b"3", b""]]
CARD = "SELECT card FROM t WHERE id = 1"


@pytest.fixture(scope="module")
def site(server):
    return on_trias(server)


def vanish(client, resets):
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
    client.socket.close()


def open_files(server):
    return len(os.listdir(f"/proc/{server.daemon.pid}/fd"))


def await_no_transactions(server):
    busy = "SELECT 1 FROM pg_stat_activity WHERE usename IN ('app', 'data_admin') AND xact_start IS NOT NULL"
    with server.direct() as engine:
        wait_until(lambda: not engine.execute(busy).fetchall(), "the transactions of those who left to end")


@pytest.mark.parametrize("database, tls", [(OPEN, False), (PROTECTED, True)])
@pytest.mark.parametrize("kind", WRITES)
def test_a_write_that_is_cut_short_leaves_nothing_behind(server, site, database, tls, kind):
    opening, awaited, write = WRITES[kind]
    cuts = sorted({*range(1, len(write), len(write) // 8), len(write) - 1})
    with site.connect(database) as witness:
        assert rows(witness.query("SELECT id, name FROM t ORDER BY id")) == UNCHANGED
        files = open_files(server)
        for number, cut in enumerate(cuts):
            client = site.connect(database, tls=tls)
            assert sqlstates(client.ask(opening, until=awaited)) == []
            client.send(write[:cut])
            vanish(client, resets=number % 2)
        await_no_transactions(server)
        wait_until(lambda: open_files(server) < files + len(cuts) / 2, "their sockets to be closed")
        assert rows(witness.query("SELECT id, name FROM t ORDER BY id")) == UNCHANGED
        witness.ask(opening, until=awaited)
        assert sqlstates(witness.ask(write)) == []
        assert rows(witness.query("SELECT id, name FROM t ORDER BY id")) != UNCHANGED
    site.reset(database)


@pytest.mark.parametrize("resets", [False, True])
def test_a_client_that_vanishes_amid_its_rows_ends_the_statement(server, site, resets):
    client = site.connect(PROTECTED, tls=True)
    client.ask(query("SELECT card, generate_series(1, 100000000000) FROM t"), until="D")
    vanish(client, resets)
    await_no_transactions(server)


def test_a_client_that_vanishes_amid_ddl_frees_the_schema(server, site):
    client = site.connect(PROTECTED, "data_admin")
    assert sqlstates(client.query("BEGIN", "ALTER TABLE t ADD COLUMN extra int")) == []
    client.send(query("COMMIT")[:7])
    vanish(client, resets=True)
    await_no_transactions(server)
    server.apply(POLICY)
    with site.connect(PROTECTED, "analyst") as other:
        assert sqlstates(other.query("SELECT extra FROM t")) == ["42703"]


def test_stalled_clients_hold_up_nobody_and_resume_under_the_new_policy(server, site):
    """There are more of them than Trias has threads."""
    request = query(CARD)
    with ExitStack() as stack:
        stalled = [stack.enter_context(site.connect(PROTECTED, tls=cut % 2 == 0)) for cut in range(24)]
        for cut, client in enumerate(stalled, 1):
            assert rows(client.ask(request)) == [[b"1111222233334444"]]
            client.send(request[:cut])
        stack.enter_context(site.connect(PROTECTED)).send(b"Q" + int32((1 << 30) - 2) + b"SELECT")
        for _ in range(24):
            in_tls = stack.enter_context(Client(server.port))
            in_tls.send(TLS_REQUEST)
            assert in_tls.read(1) == b"S"
            in_tls.send(b"\x16\x03\x01\x02\x00\x01")
            stack.enter_context(Client(server.admin_port)).send(b"GET /v1/accounts HTTP/1.1\r\nHo")
        stack.callback(server.apply, POLICY)
        server.apply(POLICY.replace("except: [app]", "except: [analyst]"))
        assert server.sql("analyst", CARD, database=PROTECTED) == [("1111222233334444",)]
        for cut, client in enumerate(stalled, 1):
            assert rows(client.ask(request[cut:])) == [[b"****4444"]]


SCHEMA = """
CREATE TABLE pay (id int PRIMARY KEY, amount int, card text, label text);
INSERT INTO pay VALUES (1, 10, '1111222233334444', 'public'), (2, 20, '5555666677778888', 'secret');
GRANT ALL ON pay TO clerk;
"""
SEALED_POLICY = """
version: 1
labels: {levels: [public, secret]}
users: {clerk: {clearance: public}}
tables:
  public.pay:
    rows: {label_column: label}
    columns: {amount: {encrypt: randomized}, card: {mask: {with: {keep_last: 4}}}}
"""


def attempt(scene, statement):
    with suppress(psycopg.OperationalError), scene.connect("clerk") as connection:
        return connection.execute(statement).fetchall()


def check_restart(server, restart):
    """`restart` is given the process id of a backend that is running a statement."""
    scene = Scene(server, server.database).load(SCHEMA, SEALED_POLICY)
    writer, sleeper = scene.connect("clerk"), scene.connect("clerk")
    writer.execute("INSERT INTO pay VALUES (3, 30, '9999')")
    writer.execute("BEGIN; INSERT INTO pay VALUES (4, 40, '0000')")
    with ThreadPoolExecutor() as pool, server.direct() as engine:
        cut_off = pool.submit(failure, sleeper, "UPDATE pay SET amount = 0 WHERE pg_sleep(100) IS NOT NULL")
        asleep = "SELECT max(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        restart(wait_until(lambda: value(engine, asleep), "the statement to start"))
        assert isinstance(cut_off.result(), psycopg.OperationalError)
    seen = wait_until(lambda: attempt(scene, "SELECT id, amount, card FROM pay ORDER BY id"), "a login")
    assert seen == [(1, 10, "****4444"), (3, 30, "****")]
    assert isinstance(failure(writer, "COMMIT"), psycopg.OperationalError)
    assert attempt(scene, "INSERT INTO pay VALUES (4, 44, '') RETURNING amount") == [(44,)]
    assert scene.is_sealed("pay", "amount")

    server.create_account("newcomer")
    scene.policy["users"]["clerk"]["clearance"] = "secret"
    scene.apply()
    assert attempt(scene, "SELECT count(*) FROM pay") == [(4,)]
    [update] = server.audit_events(user="clerk", action="update")
    assert update["outcome"] in ("unknown", "error")
    server.audit("verify")


@pytest.mark.parametrize(
    "whom, how",
    [("backend", signal.SIGKILL), ("postmaster", signal.SIGKILL), ("postmaster", signal.SIGINT)],
)
def test_the_policy_and_the_keys_hold_after_the_private_engine_restarts(own_server, whom, how):
    postmaster = int(Path(own_server.folder, "engine/data/postmaster.pid").read_text().split()[0])
    check_restart(own_server, lambda backend: os.kill(backend if whom == "backend" else postmaster, how))


def test_the_policy_and_the_keys_hold_after_an_upstream_restarts(upstream, upstream_server):
    check_restart(upstream_server, lambda _: upstream.crash_and_recover())

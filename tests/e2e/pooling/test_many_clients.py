"""Thousands of clients at once."""

import hashlib
import hmac
import resource
from base64 import b64encode

import pytest
from harness import run
from harness.checks import value
from harness.processes import MEMORY_FACTOR
from protocol.client import Client
from protocol.messages import SYNC, bind, execute, parse, query, rows

BACKENDS = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'many'"


@pytest.fixture
def log_in(own_server):
    """Gives a direct connection, and so many clients of an account whose password is quick to prove."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 11_000:
        pytest.skip(f"the hard limit on open files is {hard}, and this needs 11,000")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    clients = []

    def start(count, **limits):
        own_server.stop()
        own_server.configure(limits=limits)
        own_server.start(under=["prlimit", "--nofile=1024:"])
        own_server.sql("data_admin", f"CREATE USER many PASSWORD '{quick_verifier('many-password')}'")
        engine = own_server.direct()  # first, since psycopg takes only the first 1,024 descriptors
        for _ in range(count):
            clients.append(Client(own_server.port))
            assert clients[-1].log_in("many", "many-password", database="trias")[-1].kind == "Z"
        return engine, clients

    yield start
    for client in clients:
        client.socket.close()
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def quick_verifier(password):
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), b"salt", 1)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (
        b64encode(part).decode() for part in (b"salt", stored, hmac.digest(salted, b"Server Key", "sha256"))
    )
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)


def test_default_settings_hold_ten_thousand_idle_clients(own_server, log_in):
    engine, clients = log_in(10_000)
    assert value(engine, BACKENDS) == 500
    for client in clients[::100]:
        assert rows(client.query("SELECT session_user")) == [[b"many"]]
    assert not any(client.has_input(0) for client in clients)
    assert int(run("ps", "-orss=", own_server.daemon.pid).stdout) < 500_000 * MEMORY_FACTOR  # kB


def test_five_thousand_clients_keep_their_own_state_on_fifty_connections(log_in):
    engine, clients = log_in(5_000, engine_connections=50, wait_seconds=600)
    for number, client in enumerate(clients):
        client.patience = 600
        client.send(query(f"SET lock_timeout = {number + 1}001"))
        client.send(parse(f"SELECT {number}, current_setting('lock_timeout')", "mine"), SYNC)
    for number, client in enumerate(clients):
        client.ask(until="ZZ")
        client.send(bind(statement="mine"), execute(), SYNC)
    for number, client in enumerate(clients):
        assert rows(client.ask()) == [[b"%d" % number, b"%d001ms" % (number + 1)]]
        assert number % 100 or value(engine, BACKENDS) <= 50

"""Everything before a session: TLS, SCRAM, start-up packets, cancel requests and the limits on logins."""

import fcntl
import random
import shutil
import socket
import ssl
from contextlib import ExitStack, suppress

import psycopg
import pytest
from harness import wait_until
from protocol import messages
from protocol.client import Client
from protocol.messages import (
    CLOSED,
    GSS_REQUEST,
    TLS_REQUEST,
    VERSION_3,
    int32,
    message,
    packet,
    rows,
    startup,
)

USER, PASSWORD = "data_admin", "data_admin-password"
HELLO = startup({"user": USER, "database": "trias"})


def log_in(client, user=USER, password=PASSWORD, **parameters):
    return client.log_in(user, password, **{"database": "trias", **parameters})


def attempt(server, *credentials, source="127.0.0.1", tls=False, **parameters):
    with Client(server.port, tls, source) as client:
        return log_in(client, *credentials, **parameters)


def admitted(replies):
    return replies[-1].kind == "Z"


def refusal(replies):
    """The SQLSTATE and the message of the error that ended the connection."""
    assert messages.kinds(replies[-2:]) == "E" + CLOSED.kind, replies
    fields = replies[-2].fields()
    assert fields["S"] == "FATAL"
    return f"{fields['C']} {fields['M']}"


@pytest.fixture
def client(server):
    with Client(server.port) as opened:
        yield opened


@pytest.fixture
def outside_address():
    """One of this machine's own addresses, to connect from."""
    get_interface_address = 0x8915
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                answer = fcntl.ioctl(probe, get_interface_address, name.encode().ljust(40, b"\0"))
                if answer[20] != 127:
                    return socket.inet_ntoa(answer[20:24])
    pytest.skip("this machine has only a loopback address")


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_libpq_verifies_the_certificate_and_binds_the_channel(server, version):
    connection = server.connect(
        USER,
        sslmode="verify-full",
        sslrootcert=server.folder / "tls/server.crt",
        channel_binding="require",
        ssl_min_protocol_version=version,
        ssl_max_protocol_version=version,
    )
    assert connection.execute("SELECT current_user").fetchall() == [(USER,)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_old_tls_is_refused(client):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    client.send(TLS_REQUEST)
    assert client.read(1) == b"S"
    client.socket.setblocking(True)
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        context.wrap_socket(client.socket)


def test_a_proof_bound_to_another_certificate_fails(client):
    client.start_tls()
    client.binding = bytes(32)
    assert refusal(log_in(client)) == "08P01 SCRAM channel binding check failed"


def test_binding_is_optional(server):
    assert server.connect(USER, sslmode="require", channel_binding="disable").pgconn.ssl_in_use


def test_only_loopback_may_go_without_tls(server, outside_address):
    assert admitted(attempt(server, source="127.0.0.2"))
    assert admitted(attempt(server, source=outside_address, tls=True))
    with Client(server.port, source=outside_address) as client:
        replies = log_in(client)
    assert refusal(replies) == "28000 connections without TLS are taken from loopback only"
    assert len(replies) == 2  # no password was asked for


def test_plaintext_cannot_ride_ahead_of_tls(client):
    assert "unencrypted data" in refusal(client.ask(TLS_REQUEST + HELLO))


def test_gss_is_declined_and_tls_is_negotiated_once(client):
    client.send(GSS_REQUEST)
    assert client.read(1) == b"N"
    client.start_tls()
    assert refusal(client.ask(TLS_REQUEST)) == "08P01 encryption was already negotiated"


def test_failed_logins_look_alike_and_only_the_audit_log_tells_them_apart(server):
    server.sql(USER, "CREATE USER lapsed PASSWORD 'canary-password' VALID UNTIL '2001-01-01'")
    reasons = {USER: "wrong password", "unknown": "no such account", "lapsed": "the password has expired"}
    for user, reason in reasons.items():
        replies = attempt(server, user, "canary-password")
        assert refusal(replies) == f'28P01 password authentication failed for user "{user}"'
        assert server.audit_events(action="login", user=user, outcome="denied", reason=reason)
    assert "canary" not in server.audit_text() + server.log()


@pytest.mark.parametrize(
    "password",
    [
        "密码 with , = $ : ' \\",
        "soft\u00adhyphen\u00a0\u2168",
        "\u2168 kept \U0001f600",
        "ﬁ\u0627 mixed",
        "x" * 1024,
    ],
    ids=["punctuation", "mapped", "unassigned", "directions", "longest"],
)
def test_passwords_are_prepared_as_libpq_prepares_them(server, password):
    server.sql(USER, "DROP USER IF EXISTS holder")
    server.sql(USER, psycopg.sql.SQL("CREATE USER holder PASSWORD {}").format(password))
    assert server.connect("holder", password=password).execute("SELECT user").fetchall() == [("holder",)]
    server.close_connections()


def test_guessing_is_throttled_for_that_address_and_name(server):
    guesser = "127.0.0.60"
    answers = [refusal(attempt(server, USER, "guess", source=guesser)) for _ in range(60)]
    assert {answer[:5] for answer in answers} == {"28P01"}
    wait_until(
        lambda: "too many failed logins" in refusal(attempt(server, USER, "guess", source=guesser)), "it"
    )
    assert admitted(attempt(server))
    assert admitted(attempt(server, "audit_admin", server.passwords["audit_admin"], source=guesser))
    wait_until(lambda: admitted(attempt(server, source=guesser)), "the throttle to ease")


@pytest.mark.parametrize(
    "sent, expected",
    [
        (int32(10_001), "08P01 invalid length of startup packet"),
        (int32(7), "08P01 invalid length of startup packet"),
        (int32(-1), "08P01 invalid length of startup packet"),
        (b"GET / HTTP/1.1\r\n\r\n", "08P01 invalid length of startup packet"),
        (packet(VERSION_3), "08P01 invalid string"),
        (packet(VERSION_3, b"user\0ada"), "08P01 invalid string"),
        (packet(VERSION_3, b"user\0ada\0\0extra"), "08P01 invalid startup packet layout"),
        (packet(messages.CANCEL_CODE, b"abc"), "08P01 insufficient data"),
        (startup({"database": "trias"}), "28000 no user name"),
        (startup({"user": USER}, 4 << 16), "0A000 unsupported frontend protocol 4.0"),
        (HELLO + messages.query("SELECT 1"), "08P01 expected a SASL response"),
        (HELLO + b"p" + int32(1 << 20), "08P01 a message of 1048577 bytes is over the limit"),
        (HELLO + message("p", b"PLAIN\0" + int32(0)), "08P01 the client chose a SASL mechanism"),
        (HELLO + message("p", b"SCRAM-SHA-256\0" + int32(-1)), "08P01 invalid length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_start_is_refused_with_its_cause(client, sent, expected):
    assert refusal(client.ask(sent)).startswith(expected)


def test_protocol_2_is_refused_in_its_own_format(client):
    client.send(startup({"user": USER}, 2 << 16))
    assert client.read(200) == b"EFATAL:  unsupported frontend protocol 2.0: server supports 3.0\n\0"


def test_damaged_starts_harm_nobody(server):
    chance = random.Random(1)
    whole = (
        HELLO + message("p", b"SCRAM-SHA-256\0" + int32(9) + b"n,,n=,r=a") + message("p", b"c=biws,r=a,p=")
    )
    for _ in range(300):
        damaged = bytearray(whole[: chance.randrange(20, 2 * len(whole))])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        with Client(server.port, source="127.0.0.61") as client:
            client.send(damaged)
            with suppress(OSError):  # it may have been refused already
                client.socket.shutdown(socket.SHUT_WR)
            assert not admitted(client.ask())
    assert admitted(attempt(server))


def test_a_newer_protocol_is_negotiated_down(client):
    hello = startup({"user": USER, "database": "trias", "_pq_.new": "1"}, VERSION_3 + 2)
    assert client.ask(hello, until="R")[0] == ("v", int32(VERSION_3) + int32(1) + b"_pq_.new\0")
    assert admitted(client.prove(PASSWORD))
    assert rows(client.query("SELECT 1")) == [[b"1"]]


@pytest.mark.parametrize("mode", ["true", "database", "1", "ON"])
def test_replication_is_refused(server, mode):
    assert refusal(attempt(server, replication=mode)) == "42501 replication connections are closed to clients"
    assert admitted(attempt(server, replication="off"))


def test_a_bad_database_or_setting_gets_postgresqls_error(server):
    assert refusal(attempt(server, database="nowhere")) == '3D000 database "nowhere" does not exist'
    assert refusal(attempt(server, database="")) == f'3D000 database "{USER}" does not exist'
    assert refusal(attempt(server, database="template0")).startswith("55000")
    assert refusal(attempt(server, nothing="1")) == '42704 unrecognized configuration parameter "nothing"'
    assert refusal(attempt(server, client_encoding="nothing")).startswith("22023")


def test_each_database_is_its_own(server):
    names = ["first", "第二 'base'", "n" * 63]
    for name in names:
        server.sql(USER, psycopg.sql.SQL("CREATE DATABASE {}").format(psycopg.sql.Identifier(name)))
        server.sql(USER, "CREATE TABLE whose AS SELECT current_database()", database=name)
    for name in names:
        assert server.sql(USER, "TABLE whose", database=name) == [(name,)]
    assert admitted(attempt(server, database="n" * 70))
    server.sql(USER, "DROP DATABASE first")  # the proxy keeps no connection in the way
    assert refusal(attempt(server, database="first")).startswith("3D000")


def test_a_statement_sent_with_the_proof_is_answered(client):
    send = client.send
    client.ask(HELLO, until="R")
    client.send = lambda sent: send(sent + messages.query("SELECT 1") * (b",p=" in sent))
    client.prove(PASSWORD)
    client.send = send
    assert rows(client.ask()) == [[b"1"]]


@pytest.mark.parametrize("tls", [False, True])
def test_cancel_needs_the_right_key(server, client, tls):
    log_in(client)
    client.send(messages.query("SELECT pg_sleep(100)"))
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    wait_until(lambda: server.direct().execute(sleeping).fetchall(), "the statement to start")
    client.cancel(client.key[:-1] + bytes([client.key[-1] ^ 1]), tls)
    assert not client.has_input(0.2)
    client.cancel(tls=tls)
    assert messages.sqlstates(client.ask()) == ["57014"]


@pytest.mark.parametrize("last_words", [b"", messages.TERMINATE, messages.query("COMMIT")[:-1]], ids=len)
def test_a_client_that_leaves_frees_its_backend(server, last_words):
    with Client(server.port) as client:
        log_in(client)
        [[backend]] = rows(client.query("BEGIN; SELECT pg_backend_pid()"))
        client.send(last_words)
    engine = server.direct()
    alive = "SELECT 1 FROM pg_stat_activity WHERE pid = %s"
    wait_until(lambda: not engine.execute(alive, [int(backend)]).fetchall(), "the backend to end")


def test_limits_on_connections_and_on_the_time_to_log_in(own_server):
    own_server.configure(limits={"connections": 2, "login_seconds": 2})
    own_server.restart()
    with ExitStack() as stack:
        silent, stalled, first, second = (stack.enter_context(Client(own_server.port)) for _ in range(4))
        stalled.ask(HELLO, until="R")
        assert admitted(log_in(first)) and admitted(log_in(second))
        assert refusal(attempt(own_server)) == "53300 sorry, too many clients already: the limit is 2"
        for late in (silent, stalled):
            assert refusal(late.ask()) == "57014 login took longer than 2 seconds"
        assert rows(first.query("SELECT 1")) == [[b"1"]]
        second.send(messages.TERMINATE)
        wait_until(lambda: admitted(attempt(own_server)), "a place to be free")


def test_nothing_runs_while_the_audit_log_cannot_be_written(own_server):
    with Client(own_server.port) as client:
        log_in(client)
        shutil.rmtree(own_server.folder / "audit")
        wait_until(
            lambda: messages.sqlstates(client.query("SELECT 1")) == ["58030"], "the loss to be noticed"
        )
        assert messages.sqlstates(client.query("CREATE TABLE unrecorded ()")) == ["58030"]
        assert refusal(attempt(own_server)).startswith("58030")
        assert "No such file or directory" in own_server.log()
        (own_server.folder / "audit").mkdir()
        assert rows(client.query("SELECT to_regclass('unrecorded')")) == [[None]]
    assert own_server.audit_events(action="select")

"""Waiting for a connection: in turn, within a bound, and never for an administrator."""

import psycopg
import pytest
from harness import ADMINISTRATORS, Postgres, Server, wait_until
from harness.checks import failure, value
from harness.pooling import POOL, Crowd, census
from protocol import messages
from protocol.client import Client, raw_client
from protocol.messages import FLUSH, SYNC, extended, kinds, query, rows, sqlstates


def await_waiters(server, count):
    wait_until(lambda: census(server, "waiting") == count, f"{count} clients to be waiting")


def test_clients_are_served_in_the_order_in_which_they_came(scene, crowd):
    scene["data_admin"].execute("CREATE SEQUENCE turn; GRANT ALL ON turn TO other")
    clients = [raw_client(scene, "other") for _ in range(5)]
    blockers = crowd.occupy()
    for number, client in enumerate(clients, 1):
        client.send(query("SELECT nextval('turn')"), messages.TERMINATE)
        await_waiters(scene.server, number)
    blockers[0].close()
    assert [rows(client.ask()) for client in clients] == [[[b"%d" % number]] for number in range(1, 6)]


def test_a_login_and_administrators_do_not_wait(scene, crowd):
    crowd.occupy()
    with raw_client(scene, "other") as waiter:
        waiter.send(query("SELECT 1"))
        await_waiters(scene.server, 1)
        for name in ADMINISTRATORS:
            sessions = [scene.connect(name) for _ in range(3)]
            assert [value(session, "SELECT session_user") for session in sessions] == 3 * [name]
        assert "in force" in scene.apply().stdout
        assert not waiter.has_input(0)


@pytest.mark.parametrize(
    "statement", [query("SELECT 1"), extended("SELECT 1") + SYNC], ids=["simple", "extended"]
)
def test_a_wait_can_be_cancelled(scene, crowd, statement):
    with raw_client(scene, "other") as client:
        blockers = crowd.occupy()
        client.send(statement)
        await_waiters(scene.server, 1)
        client.cancel()
        replies = client.ask()
        assert (kinds(replies), sqlstates(replies)) == ("EZ", ["57014"])
        blockers[0].close()
        assert rows(client.ask(statement)) == [[b"1"]]


def test_a_cancel_key_follows_its_session_and_reaches_no_other(scene, crowd):
    sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    engine = scene.server.direct()
    crowd.occupy(1)
    with raw_client(scene, "other") as idle, raw_client(scene, "other") as busy:
        idle.query("SELECT 1")
        busy.send(query("SELECT pg_sleep(100)"))
        wait_until(lambda: value(engine, sleeping), "the statement to start")
        idle.cancel()
        assert not busy.has_input(0.2)
        busy.cancel()
        assert sqlstates(busy.ask()) == ["57014"]
        assert rows(idle.query("SELECT 1")) == [[b"1"]]


def test_a_session_with_no_connection_ends_when_its_account_is_claimed(scene, crowd):
    scene.server.create_account("newcomer", claim=False)
    session = scene.connect("newcomer")
    crowd.sweep()
    scene.server.claim("newcomer", scene.server.cli("account", "invite", "newcomer").stdout.strip())
    assert isinstance(failure(session, "SELECT 1"), psycopg.OperationalError) and session.closed


def test_a_session_with_no_connection_ends_when_its_database_is_released(staff, crowd):
    session = staff.connect("chairman")
    crowd.sweep()
    for user in ADMINISTRATORS[1:]:
        staff.server.cli("release", staff.database, "--agree", user=user)
    staff.server.cli("release", staff.database, user="data_admin")
    assert isinstance(failure(session, "TABLE staff"), psycopg.OperationalError) and session.closed


def test_a_session_does_not_move_to_another_database_of_the_same_name(scene, crowd):
    session = scene.connect("other")
    Crowd(scene.server, "trias").sweep()
    scene.server.sql("data_admin", f"DROP DATABASE {scene.database}")
    scene.server.sql("data_admin", f"CREATE DATABASE {scene.database}")
    assert "can no longer be found" in str(failure(session, "SELECT 1")) and session.closed


def test_a_wait_ends_with_an_error_that_leaves_the_session_usable(own_server):
    own_server.configure(limits={"engine_connections": POOL, "wait_seconds": 1})
    own_server.restart()
    own_server.create_account("other")
    blockers = Crowd(own_server, "trias").occupy()
    session = own_server.connect("other")
    error = failure(session, "SELECT 1")
    assert (
        error.sqlstate == "53300" and "within 1 seconds" in str(error) and "engine_connections" in str(error)
    )
    with Client(own_server.port) as client:
        client.log_in("other", own_server.passwords["other"], database="trias")
        assert sqlstates(client.ask(extended("SELECT 1"), FLUSH, until="E")) == ["53300"]
        assert kinds(client.ask(extended("SELECT 2"), SYNC)) == "Z"
    with pytest.raises(psycopg.OperationalError, match="no connection to the engine came free"):
        own_server.connect("other", application_name="unlike the others")
    assert len(own_server.audit_events(user="other", sqlstate="53300")) == 3
    blockers[0].close()
    wait_until(lambda: census(own_server, "connections") < POOL, "a place to be free")
    assert value(session, "SELECT 1") == 1


def test_the_pool_makes_do_with_the_room_that_an_upstream_has(tmp_path):
    upstream = Postgres("--max_connections=25", "--ssl=off")
    server = Server(tmp_path / "server", upstream.url()).init().start()
    try:
        server.create_account("other")
        assert census(server, "size") == 6
        strangers = [upstream.connect() for _ in range(17)]
        sessions = [server.connect("other") for _ in range(12)]
        assert [value(session, "SELECT 1") for session in sessions] == 12 * [1]
        assert census(server, "connections") < 6 and not any(each.closed for each in strangers)
    finally:
        server.stop()
        upstream.remove()

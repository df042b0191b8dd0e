"""Real drivers, and the protocol's scripts, with many more clients than connections."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg
import protocol.scripts  # noqa: F401
import pytest
from harness import run
from harness.checks import value
from harness.pooling import POOL, Crowd, census
from protocol.client import Client
from protocol.databases import PROTECTED, on_postgres, on_trias
from protocol.script import SCRIPTS


@pytest.fixture(scope="module")
def site(server):
    return on_trias(server)


@pytest.fixture(autouse=True)
def hands_over(server):
    before = census(server, "handovers_total")
    yield
    assert census(server, "handovers_total") > before


def test_pgbench(server, database):
    server.sql("data_admin", "GRANT CREATE ON SCHEMA public TO other", database=database)
    target = server.conninfo("other", database)
    run("pgbench", "-i", target)
    for mode in ("simple", "extended", "prepared"):
        # pgbench waits for each Parse, and with it every client of that thread, so each client has its own.
        assert "processed: 200/200" in run("pgbench", "-n", "-M", mode, "-c20", "-j20", "-t10", target).stdout
    balance = (
        "SELECT count(*), sum(delta) - (SELECT sum(abalance) FROM pgbench_accounts) FROM pgbench_history"
    )
    assert server.sql("other", balance, database=database) == [(600, 0)]


def test_psycopg_prepares_and_pipelines(site, server):
    def work(number):
        connection = server.connect("app" if number % 3 else "analyst", PROTECTED, autocommit=False)
        connection.execute(f"SET extra_float_digits = {number % 3}")
        for _ in range(10):
            with connection.pipeline():
                card = connection.execute("SELECT card FROM t WHERE id = %s", [1], prepare=True)
                own = connection.execute(
                    f"SELECT {number}, current_setting('extra_float_digits')", prepare=True
                )
            assert card.fetchone() == ("1111222233334444" if number % 3 else "****4444",)
            assert own.fetchone() == (number, str(number % 3))
            connection.commit()
        return value(connection, "SELECT count(*) FROM pg_prepared_statements"), connection.close()

    with ThreadPoolExecutor(12) as threads:
        assert [count for count, _ in threads.map(work, range(12))] == 12 * [2]


def test_asyncpg(site, server):
    async def work(number):
        address = {"host": "127.0.0.1", "port": server.port, "database": PROTECTED}
        connection = await asyncpg.connect(user="app", password=server.passwords["app"], **address)
        statement = await connection.prepare(f"SELECT id + {number} FROM t WHERE id = $1")
        for _ in range(5):
            assert await statement.fetchval(2) == 2 + number
            async with connection.transaction():
                assert [row[0] async for row in statement.cursor(1)] == [1 + number]
        await connection.close()

    async def main():
        await asyncio.gather(*(work(number) for number in range(20)))

    asyncio.run(main())


def test_jdbc(server):
    url = f"jdbc:postgresql://127.0.0.1:{server.port}/trias?user=other&password={server.passwords['other']}"
    source = Path(__file__).with_name("Pooled.java")
    assert run("java", "-cp", "/usr/share/java/postgresql.jar", source, url).stdout == "120\n"


def test_same_replies_when_the_session_moves_whenever_it_can(site, server, upstream, monkeypatch):
    """After each exchange that leaves no transaction open, a rival asks for the only free connection."""
    reference = on_postgres(upstream)
    scripts = {name: script for name, script in SCRIPTS.items() if script.talk.__code__.co_argcount == 1}
    expected = {name: script.play(reference, PROTECTED) for name, script in scripts.items()}
    blockers = Crowd(server, PROTECTED).occupy(POOL - 1)
    ask, rival = Client.ask, None

    def ask_and_make_way(client, *parts, **options):
        replies = ask(client, *parts, **options)
        if client is not rival and client.key and replies[-1:] == [("Z", b"I")] and not client.has_input(0):
            rival.send(protocol.messages.query(""))
            rival.ask() if rival.has_input(0.5) else rival.cancel_until_answered()  # if it is pinned
        return replies

    with blockers[0], site.connect(PROTECTED) as rival:
        monkeypatch.setattr(Client, "ask", ask_and_make_way)
        for name, script in scripts.items():
            replies = script.play(site, PROTECTED)
            assert script.comparable(replies, PROTECTED) == script.comparable(expected[name], PROTECTED), name

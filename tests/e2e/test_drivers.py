"""Real drivers, and the message patterns on which other proxies have failed them."""

import asyncio
from decimal import Decimal

import asyncpg
import psycopg
import pytest
from harness import run
from protocol.databases import BESIDE, DATABASES, OPEN, POLICY, PROTECTED, on_trias
from protocol.messages import (
    FLUSH,
    SYNC,
    bind,
    close_portal,
    describe_portal,
    describe_statement,
    execute,
    kinds,
    parse,
    rows,
)

CARDS = {"app": b"1111222233334444", "analyst": b"****4444"}


@pytest.fixture(scope="module")
def prepared_site(server):
    return on_trias(server)


@pytest.fixture
def site(prepared_site):
    for database in DATABASES:
        prepared_site.reset(database)
    return prepared_site


@pytest.mark.parametrize("user", CARDS)
def test_npgsql_loads_types_with_two_statements(site, user):
    types = "SELECT t.oid, t.typname FROM pg_type t LEFT JOIN pg_range r ON r.rngtypid = t.oid"
    with site.connect(PROTECTED, user) as client:
        replies = client.query(f"SELECT version(); /* c */ {types};")
    assert kinds(replies).replace("D", "") == "TCTCZ"
    assert [b"23", b"int4"] in rows(replies)


@pytest.mark.parametrize("user", CARDS)
def test_asyncpg_describes_before_any_sync(site, user):
    with site.connect(PROTECTED, user) as client:
        described = client.ask(
            parse("SELECT card FROM t WHERE id = $1"), describe_statement(), FLUSH, until="T"
        )
        replies = client.ask(bind("1"), execute(), SYNC) + client.query("")
    assert kinds(described + replies) == "1tT2DCZIZ"
    assert rows(replies) == [[CARDS[user]]]


@pytest.mark.parametrize("user", CARDS)
def test_a_node_postgres_cursor_survives_flush(site, user):
    with site.connect(PROTECTED, user) as client:
        client.ask(
            parse("SELECT card FROM t ORDER BY id"), bind(portal="p"), describe_portal("p"), FLUSH, until="T"
        )
        client.ask(execute("p", 1), FLUSH, until="s")
        client.ask(execute("p", 1), FLUSH, until="s")
        client.ask(close_portal("p"), SYNC)
    assert kinds(client.history) == "12TDsDs3Z"
    assert rows(client.history) == [[CARDS[user]], [b"5555666677778888" if user == "app" else None]]


@pytest.mark.parametrize("name", ["stmtcache_1", ""])
def test_pgx_clients_use_one_name_for_different_statements(site, name):
    with site.connect(PROTECTED, "app") as app, site.connect(PROTECTED, "analyst") as analyst:
        app.ask(parse("SELECT card, id FROM t WHERE id = 1", name), describe_statement(name), SYNC)
        analyst.ask(parse("SELECT card FROM t WHERE id < 3", name), describe_statement(name), SYNC)
        for _ in range(2):
            assert rows(app.ask(bind(statement=name), execute(), SYNC)) == [[CARDS["app"], b"1"]]
            assert rows(analyst.ask(bind(statement=name), execute(), SYNC)) == [[CARDS["analyst"]]]


@pytest.mark.parametrize("database", DATABASES)
def test_psycopg_in_binary_and_in_a_pipeline(site, server, database):
    connection = server.connect("app", database, autocommit=False)
    cursor = connection.cursor(binary=True)
    cursor.executemany(
        "INSERT INTO t (id, pay) VALUES (%b, %b)", [(n, Decimal("-12.50")) for n in range(10, 30)]
    )
    connection.commit()
    with pytest.raises(psycopg.errors.UniqueViolation), connection.pipeline():
        cursor.execute("DELETE FROM t WHERE id > 1")
        cursor.execute("INSERT INTO t (id) VALUES (1)")
    connection.rollback()
    assert [str(pay) for (pay,) in cursor.execute("SELECT pay FROM t WHERE id >= 10")] == ["-12.50"] * 20
    assert cursor.description[0].type_code == 1700
    connection.close()


@pytest.mark.parametrize("database", DATABASES)
def test_asyncpg(site, server, database):
    async def use(connection):
        await connection.executemany("INSERT INTO t (id, card) VALUES ($1, $2)", [(4, "a"), (5, None)])
        assert (
            await connection.copy_records_to_table("t", records=[(6, "b")], columns=["id", "card"])
            == "COPY 1"
        )
        async with connection.transaction():
            cursor = connection.cursor(
                "SELECT card FROM t WHERE id = ANY($1) ORDER BY id", [4, 5, 6], prefetch=2
            )
            assert [card async for (card,) in cursor] == ["a", None, "b"]
        assert await connection.fetchval("SELECT ARRAY[int4range(1, 3)]") == [
            asyncpg.Range(1, 3)
        ]  # introspects
        with pytest.raises(asyncio.TimeoutError):
            await connection.execute("SELECT pg_sleep(100)", timeout=0.5)

    async def main():
        address = {"host": "127.0.0.1", "port": server.port, "database": database, "ssl": "require"}
        login = {"user": "app", "password": server.passwords["app"]}
        async with asyncpg.create_pool(min_size=1, max_size=1, **address, **login) as pool:
            async with pool.acquire() as connection:
                await use(connection)
            assert await pool.fetchval("SELECT count(*) FROM t") == 6

    asyncio.run(main())


@pytest.mark.parametrize("database", DATABASES)
def test_psql_copies_and_imports(site, server, database, tmp_path):
    (tmp_path / "in.csv").write_text('4,"a,\nb"\n5,\n')
    script = f"""
        \\copy t (id, card) FROM '{tmp_path}/in.csv' csv
        \\copy (SELECT id, card FROM t WHERE id > 3 ORDER BY id) TO '{tmp_path}/out.csv' csv
        \\lo_import '{tmp_path}/in.csv'
        \\lo_export :LASTOID '{tmp_path}/object'
        \\d t
    """
    assert "card|text" in server.psql("app", database=database, input=script).stdout
    for name in ("out.csv", "object"):
        assert (tmp_path / name).read_text() == (tmp_path / "in.csv").read_text()


def run_pgbench_in_each_mode(server, database):
    for mode in ("simple", "extended", "prepared"):
        result = run("pgbench", "-n", "-M", mode, "-c4", "-j2", "-t50", server.conninfo("app", database))
        assert "actually processed: 200/200" in result.stdout
    balance = (
        "SELECT count(*), sum(delta) - (SELECT sum(abalance) FROM pgbench_accounts) FROM pgbench_history"
    )
    assert server.sql("app", balance, database=database) == [(600, 0)]


def initialise_pgbench(server, database):
    run("pgbench", "-i", server.conninfo("data_admin", database))
    tables = ", ".join(f"pgbench_{name}" for name in ("accounts", "branches", "history", "tellers"))
    server.sql("data_admin", f"GRANT ALL ON {tables} TO app", database=database)


@pytest.mark.parametrize("database", [OPEN, BESIDE])
def test_pgbench(site, server, database):
    initialise_pgbench(server, database)
    run_pgbench_in_each_mode(server, database)


def test_pgbench_on_protected_accounts(site, server):
    initialise_pgbench(server, PROTECTED)
    entry = """
  protected.public.pgbench_accounts:
    rows: {label_from: "CASE WHEN aid % 2 = 0 THEN 'public' ELSE 'secret' END"}
    columns: {filler: {mask: {with: redact}}}
"""
    server.apply(POLICY + entry)
    run_pgbench_in_each_mode(server, PROTECTED)

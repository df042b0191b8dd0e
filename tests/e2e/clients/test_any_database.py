"""Drivers' rarer calls, in a database with no policy, beside a protected table, and on one."""

import asyncio
import re
from decimal import Decimal

import asyncpg
import psycopg
import pytest
from harness import run
from harness.scene import Scene
from protocol.databases import BESIDE, DATABASES, OPEN, POLICY, PROTECTED, on_trias
from protocol.messages import SYNC, bind, describe_statement, execute, parse, rows

CARDS = {"app": b"1111222233334444", "analyst": b"****4444"}


@pytest.fixture(scope="module")
def prepared_site(server):
    return on_trias(server)


@pytest.fixture
def site(prepared_site):
    for database in DATABASES:
        prepared_site.reset(database)
    return prepared_site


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


@pytest.mark.parametrize("database", [OPEN, BESIDE])
def test_pgbench(site, server, database):
    run("pgbench", "-i", server.conninfo("app", database))
    run_pgbench_in_each_mode(server, database)


def test_pgbench_on_tables_that_the_policy_awaits(site, server):
    policy = f"""{POLICY}
  protected.public.pgbench_accounts:
    pending: true
    rows: {{label_from: "CASE WHEN aid % 2 = 0 THEN 'public' ELSE 'secret' END"}}
    columns: {{abalance: {{encrypt: randomized}}, filler: {{mask: {{with: redact}}}}}}
  protected.public.pgbench_history: {{pending: true, columns: {{delta: {{encrypt: randomized}}}}}}
"""
    script = """
        create table pgbench_history (); create table pgbench_accounts ();
        truncate table pgbench_accounts, pgbench_branches, pgbench_history, pgbench_tellers;
        alter table pgbench_accounts add primary key (aid)"""
    digests = re.findall(r"sha256:\w+", server.plan(policy, script).stdout)
    server.apply(f"{policy}approved: {sorted(set(digests))}")
    run("pgbench", "-i", "-I", "tgvp", server.conninfo("app", PROTECTED))
    run_pgbench_in_each_mode(server, PROTECTED)
    assert Scene(server, PROTECTED).is_sealed("pgbench_history", "delta")

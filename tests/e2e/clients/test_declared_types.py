"""Drivers and ORMs learn the declared types of encrypted columns."""

import asyncio
import sys

import asyncpg
import pytest

import sqlalchemy
from harness import run
from harness.scene import Scene

COLUMNS = (
    "(id int PRIMARY KEY, a varchar(20) NOT NULL DEFAULT 'n/a', b numeric(8,2), c date, d uuid, e jsonb)"
)
INSPECTDB = """
import sys, django.conf, django.core.management
port, name, password, table = sys.argv[1:]
login = {"HOST": "127.0.0.1", "PORT": port, "NAME": name, "USER": "app", "PASSWORD": password}
django.conf.settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **login}})
django.core.management.execute_from_command_line(["manage", "inspectdb", table])
"""


@pytest.fixture(scope="module")
def twins(either_server):
    columns = ", ".join(f"{name}: {{encrypt: randomized}}" for name in "abcde")
    return Scene(either_server, either_server.database).load(
        f"CREATE TABLE t1 {COLUMNS}; CREATE TABLE t2 {COLUMNS}; GRANT ALL ON t1, t2 TO PUBLIC",
        f"{{version: 1, users: {{app: {{}}}}, tables: {{public.t1: {{columns: {{{columns}}}}}}}}}",
    )


def test_sqlalchemy_reflects_the_declared_types(twins):
    server = twins.server
    url = sqlalchemy.engine.URL.create(
        "postgresql", "app", server.passwords["app"], "127.0.0.1", server.port, twins.database
    )
    inspector = sqlalchemy.inspect(sqlalchemy.create_engine(url, poolclass=sqlalchemy.pool.NullPool))
    secret, plain = (
        [(each["name"], repr(each["type"]), each["nullable"], each["default"]) for each in columns]
        for columns in map(inspector.get_columns, ("t1", "t2"))
    )
    assert secret == plain and secret[2][1] == "NUMERIC(precision=8, scale=2)"


def test_django_reflects_the_declared_types(twins):
    login = (str(twins.server.port), twins.database, twins.server.passwords["app"])
    secret, plain = (run(sys.executable, "-c", INSPECTDB, *login, table).stdout for table in ("t1", "t2"))
    assert secret == plain.replace("t2", "t1").replace("T2", "T1")
    assert "CharField(max_length=20)" in secret


def test_asyncpg_reads_and_sends_whole_rows(scene):
    scene.load(
        f"CREATE TABLE t1 {COLUMNS}; INSERT INTO t1 VALUES (1, 'x', 2.5); GRANT ALL ON t1 TO PUBLIC",
        "{version: 1, users: {app: {}}, tables: {public.t1: {columns: {a: {encrypt: randomized}}}}}",
    )
    scene["data_admin"].execute("CREATE VIEW v AS SELECT a FROM t1; GRANT ALL ON v TO PUBLIC")

    async def talk():
        server = scene.server
        connection = await asyncpg.connect(
            host="127.0.0.1",
            port=server.port,
            user="app",
            password=server.passwords["app"],
            database=scene.database,
        )
        row, many, viewed = await connection.fetchrow("SELECT t1, ARRAY[t1], v FROM t1, v")
        echoed = await connection.fetchval("SELECT ($1::t1).a::text", row)
        await connection.close()
        return row["a"], many[0]["a"], viewed[0], echoed

    assert asyncio.run(talk()) == ("x",) * 4

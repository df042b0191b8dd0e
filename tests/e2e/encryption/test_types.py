"""Every type, against a plain twin table."""

import asyncio

import asyncpg
import pytest
from harness.checks import copy_in, copy_out, failure, refusal, rows, value

VALUES = {
    "text": ["", "naïve 工资 '\\"],
    "varchar(5)": ["abcde", "ab      "],
    "char(4)": ["ab", "工资"],
    "bytea": ["\\x00ff", "\\x"],
    "smallint": ["-32768", "7"],
    "integer": ["2147483647", " 0 "],
    "bigint": ["-9223372036854775808", "1"],
    "numeric(6,2)": ["-12.505", "NaN"],
    "real": ["1.1", "-Infinity"],
    "double precision": ["0.1", "1e300"],
    "boolean": ["yes", "f"],
    "date": ["2024-02-29", "1969-12-31"],
    "timestamp(3)": ["2024-02-29 12:34:56.78951", "2000-01-01"],
    "timestamptz": ["2024-07-01 12:00:00+02", "2024-01-01 00:00"],
    "uuid": ["A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "00000000-0000-0000-0000-000000000000"],
    "json": ['{"b": 1,  "a": 2}', "null"],
    "jsonb": ['{"b": 1.0,  "a": [2]}', '"x"'],
}
NAMES = [f"c{number}" for number in range(len(VALUES))]
DEFINITION = ", ".join(f"{name} {type} NOT NULL" for name, type in zip(NAMES, VALUES))
ROWS = list(zip(*VALUES.values()))
INSERT = "INSERT INTO {} VALUES (%s" + ", %s" * len(VALUES) + ")"


@pytest.fixture
def twins(engine):
    engine["data_admin"].execute(
        f"CREATE TABLE secret (id int, {DEFINITION}); CREATE TABLE twin (LIKE secret);"
        "GRANT ALL ON secret, twin TO PUBLIC"
    )
    for table in ("secret", "twin"):
        engine["data_admin"].execute(INSERT.format(table), (0, *ROWS[0]))
    columns = ", ".join(f"{name}: {{encrypt: randomized}}" for name in NAMES)
    return engine.load(
        "", "{version: 1, users: {app: {}}, tables: {public.secret: {columns: {%s}}}}" % columns
    )


def raw_result(connection, query, binary):
    result = connection.cursor(binary=binary).execute(query).pgresult
    fields = range(result.nfields)
    described = [(result.fname(n), result.ftype(n), result.fmod(n), result.fsize(n)) for n in fields]
    return described, [[result.get_value(row, n) for n in fields] for row in range(result.ntuples)]


def test_values_and_descriptions_are_those_of_the_twin(twins):
    app = twins["app"]
    app.execute("SET timezone = 'Asia/Shanghai'")
    for table in ("secret", "twin"):
        app.execute(INSERT.format(table), (1, *ROWS[1]))
        literals = ", ".join(f"$${each}$$" for each in ROWS[0])
        app.execute(f"INSERT INTO {table} VALUES (2, {literals})")
        copy_in(app, f"COPY {table} FROM STDIN CSV", copy_out(app, f"COPY {table} TO STDOUT CSV"))
    for settings in (
        "RESET bytea_output",
        "SET bytea_output = escape; SET extra_float_digits = 0; SET timezone = 'UTC'",
    ):
        app.execute(settings)
        for binary in (False, True):
            assert raw_result(app, "TABLE secret", binary) == raw_result(app, "TABLE twin", binary)
    assert all(twins.is_sealed("secret", name) for name in NAMES)
    for change in (
        "c1 = 'abcdef'",
        "c4 = 32768",
        "c7 = 10000",
        "c11 = '2023-02-29'",
        "c0 = NULL",
        "c15 = '{'",
    ):
        errors = [failure(app, f"UPDATE {table} SET {change}").sqlstate for table in ("secret", "twin")]
        assert errors[0] == errors[1], change


def test_asyncpg_binds_and_reads_in_binary(twins):
    async def copy_row():
        server = twins.server
        connection = await asyncpg.connect(
            host="127.0.0.1",
            port=server.port,
            user="app",
            password=server.passwords["app"],
            database=twins.database,
        )
        row = await connection.fetchrow("TABLE twin")
        marks = ", ".join(f"${number + 1}" for number in range(len(row)))
        await connection.executemany(f"INSERT INTO secret VALUES ({marks})", [row] * 3)
        await connection.copy_records_to_table("secret", records=[tuple(row)])
        assert await connection.fetch("TABLE secret") == [row] * 5
        await connection.close()

    asyncio.run(copy_row())


def test_introspection_shows_the_declared_types(twins):
    def described(table):
        psql = twins.server.psql("app", "-c", f"\\d+ {table}", database=twins.database).stdout
        query = "SELECT to_jsonb(c) - 'table_name' FROM information_schema.columns c"
        return psql, rows(twins["app"], f"{query} WHERE table_name = '{table}' ORDER BY ordinal_position")

    assert "character varying(5)" in described("secret")[0]
    assert described("secret") == described("twin")


PENDING = """
version: 1
users: {app: {}}
tables:
  public.later:
    pending: true
    columns:
      first: {encrypt: deterministic}
      second: {encrypt: randomized, pending: true}
"""


def test_a_pending_column_is_sealed_from_its_first_row(engine, server):
    engine.load("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC", PENDING)
    owner, app = engine["data_admin"], engine["app"]
    with owner.transaction():
        owner.execute("CREATE TABLE later (id int, first varchar(9) NOT NULL DEFAULT 'one' UNIQUE)")
        owner.execute("INSERT INTO later (id) VALUES (1)")
    owner.execute("ALTER TABLE later ADD second int DEFAULT 2")
    app.execute("INSERT INTO later VALUES (2, 'uno', 3)")
    assert rows(app, "TABLE later") == [(1, "one", 2), (2, "uno", 3)]
    assert engine.is_sealed("later", "first") and engine.is_sealed("later", "second")

    like = "CREATE TABLE alike (LIKE later INCLUDING DEFAULTS)"
    if engine.server is server:
        owner.execute(like)
    else:
        assert "encrypted default" in refusal(owner, like)
        owner.execute("CREATE TABLE alike (LIKE later)")
        owner.execute("ALTER TABLE alike ALTER first SET DEFAULT 'one', ALTER second SET DEFAULT 2")
    owner.execute("INSERT INTO alike (id) VALUES (1)")
    assert engine.stored("TABLE alike") == [(1, "one", 2)]


def test_encryption_follows_a_rename_and_a_new_type(trusted):
    trusted.load(
        "CREATE TABLE t (name varchar(3)); INSERT INTO t VALUES ('abc'); GRANT ALL ON t TO PUBLIC",
        "{version: 1, users: {app: {}}, tables: {public.t: {columns: {name: {encrypt: randomized}}}}}",
    )
    trusted.approve(
        "ALTER TABLE t ALTER name TYPE character varying(6)", "ALTER TABLE t RENAME name TO title"
    )
    assert value(trusted["app"], "UPDATE t SET title = title || 'def' RETURNING title") == "abcdef"
    assert failure(trusted["app"], "UPDATE t SET title = 'too long'").sqlstate == "22001"
    assert trusted.is_sealed("t", "title")
    refusal(trusted["data_admin"], "SELECT title FROM t")


def test_other_types_are_refused_by_name(trusted):
    trusted["data_admin"].execute("CREATE TABLE t (tags text[])")
    trusted.policy["tables"] = {"public.t": {"columns": {"tags": {"encrypt": "randomized"}}}}
    assert "can't be encrypted, since it is of type text[]" in trusted.apply(check=False).stderr

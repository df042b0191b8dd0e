"""On a trusted engine, generated SQL gives exactly what it gives on a plain twin table."""

import os
import random

import psycopg
import pytest
from harness.checks import failure, rows, value

STATEMENTS = int(os.environ.get("TRIAS_TEST_STATEMENTS", 600))
COLUMNS = {
    "number": {
        "small": "smallint",
        "whole": "int",
        "big": "bigint",
        "pay": "numeric(9,2)",
        "ratio": "float8",
    },
    "string": {"name": "text", "code": "varchar(6)", "fixed": "char(3)"},
    "time": {"born": "date", "seen": "timestamptz"},
    "flag": {"active": "boolean"},
}
TYPES = {name: type for group in COLUMNS.values() for name, type in group.items()}
LITERALS = {
    "number": ["0", "3", "-7", "1.1", "250.75", "40000", "NULL::int"],
    "string": ["''", "'a'", "'ab'", "'B'", "'ab '", "'工资'", "'abcdefgh'"],
    "time": ["'2001-02-03'::date", "'2020-05-06 07:08+00'::timestamptz"],
    "flag": ["true", "false"],
}
FORMS = {
    "number": ["({number} + {number})", "({number} * {number})", "({number} / {number})", "abs({number})",
               "length({string})", "extract(year FROM {time})", "coalesce({number}, {number})",
               "CASE WHEN {flag} THEN {number} ELSE {number} END", "{number}::int", "round({number})"],
    "string": ["({string} || {string})", "upper({string})", "{number}::text", "greatest({string}, {string})",
               "left({string}, 2)", "to_char({time}, 'YYYY')"],
    "time": ["({time} + interval '1 day')", "least({time}, {time})"],
    "flag": ["({number} < {number})", "({number} = {number})", "({string} >= {string})",
             "({string} = {string})", "({string} LIKE 'a%')", "({time} BETWEEN {time} AND {time})",
             "({string} IN ({string}, {string}))", "({number} IS NULL)", "({flag} OR NOT {flag})"],
}  # fmt: skip
QUERIES = [
    "SELECT id, {any}, {any} FROM {source} a WHERE {flag} ORDER BY id",
    "SELECT * FROM {source} a ORDER BY {any} DESC, id LIMIT 5",
    "SELECT count(DISTINCT {string}), sum(whole), avg(pay), max({string}), min({time}) FROM {source} a",
    "SELECT a.code, sum(a.small) FROM {source} a WHERE {flag} GROUP BY 1 ORDER BY 1",
    "SELECT id, rank() OVER (PARTITION BY {flag} ORDER BY {number}) FROM {source} a ORDER BY id",
    "SELECT a.id, b.id FROM {source} a JOIN t b ON b.whole = {number} OR b.name = {string} ORDER BY 1, 2",
    "SELECT id, b.pay FROM {source} a LEFT JOIN t b USING (id, code) WHERE {flag} ORDER BY 1",
    "SELECT name FROM {source} UNION SELECT code::text FROM t ORDER BY 1",
    "SELECT to_jsonb(a), a::text FROM {source} a WHERE {flag} ORDER BY id",
    "SELECT * FROM totals ORDER BY code",
]
WRITES = [
    "UPDATE t a SET {target} = {value} WHERE {flag} RETURNING id, {target}",
    "UPDATE t a SET pay = pay * 1.1 WHERE EXISTS (SELECT FROM t b WHERE b.small > a.whole) RETURNING *",
    "INSERT INTO t AS a (id, {target}) SELECT id, {value} FROM t a WHERE {flag} ON CONFLICT (id) "
    "DO UPDATE SET {target} = coalesce(excluded.{target}, a.{target}) RETURNING a.*",
    "MERGE INTO t a USING (SELECT 3 AS k) s ON a.id > s.k WHEN MATCHED AND {flag} "
    "THEN UPDATE SET {target} = {value}",
    "DELETE FROM t a WHERE {flag} RETURNING id, {any}",
]


class Chance(random.Random):
    """Fills a template's fields, each time anew."""

    depth = 0

    def __getitem__(self, field):
        if field == "source":
            return self.choice(["t", "t", "passes"])
        if field == "target":
            return self.target
        kind = {"any": self.choice(list(COLUMNS)), "value": self.kind}.get(field, field)
        if self.depth > 1 or self.random() < 0.4:
            return self.choice([f"a.{name}" for name in COLUMNS[kind]] * 3 + LITERALS[kind])
        self.depth += 1
        text = self.choice(FORMS[kind]).format_map(self)
        self.depth -= 1
        return text

    def statement(self):
        self.kind = self.choice(list(COLUMNS))
        self.target = self.choice(list(COLUMNS[self.kind]))
        return self.choice(QUERIES + WRITES).format_map(self)


def schema(name):
    definitions = ", ".join(f"{column} {type}" for column, type in TYPES.items())
    return f"""
        CREATE SCHEMA {name}; SET search_path = {name}; SELECT setseed(0.5);
        CREATE TABLE t (id int PRIMARY KEY, {definitions}, CHECK (pay < 1e6));
        INSERT INTO t SELECT n, nullif(n % 5, 4), random() * 9, n * 1e9, random() * 500, random(),
          nullif(left(md5(n::text), n % 4), 'c'), left('ab B', n % 5), left('ab', n % 3),
          date '2001-01-01' + n * 9, timestamptz '2020-05-01 00:00+00' + n * interval '7 h', n % 3 = 0
        FROM generate_series(1, 30) n;
        CREATE INDEX ON t (whole); CREATE INDEX ON t (name, code);
        CREATE VIEW passes AS SELECT * FROM t;
        CREATE VIEW totals AS SELECT code, sum(whole), max(pay * 1.1), count(*) FILTER (WHERE name LIKE 'a%')
          FROM t WHERE active OR born > '2001-03-01' GROUP BY code;
        GRANT USAGE ON SCHEMA {name} TO PUBLIC; GRANT ALL ON ALL TABLES IN SCHEMA {name} TO PUBLIC;"""


def outcome(connection, statement):
    try:
        with connection.transaction(force_rollback=True):
            cursor = connection.execute(statement)
            result = cursor.pgresult
            fields = range(result.nfields)
            found = [[result.get_value(row, n) or b"" for n in fields] for row in range(result.ntuples)]
            described = [(result.fname(n), result.ftype(n), result.fmod(n)) for n in fields]
            found = found if statement.startswith("SELECT") else sorted(found)
            return cursor.statusmessage, described, found, sorted(rows(connection, "SELECT t::text FROM t"))
    except psycopg.Error as error:
        # Which row fails first hangs on the plan.
        return "data error" if error.sqlstate[:2] in ("22", "23") else error.sqlstate


@pytest.mark.parametrize("mode", ["randomized", "deterministic"])
def test_generated_statements(trusted, mode):
    columns = ", ".join(f"{name}: {{encrypt: {mode}}}" for name in TYPES)
    trusted.load(
        schema("plain") + schema("secret"),
        "{version: 1, users: {app: {}}, tables: {secret.t: {columns: {%s}}}}" % columns,
    )
    plain, secret = (trusted.connect("app", options=f"-c search_path={name}") for name in ("plain", "secret"))
    chance, succeeded = Chance(mode), 0
    for _ in range(STATEMENTS):
        statement = chance.statement()
        expected = outcome(plain, statement)
        assert outcome(secret, statement) == expected, statement
        succeeded += not isinstance(expected, str)
    assert succeeded > STATEMENTS / 2

    # A view made afterwards is stored code on the sealed types. It must outlast a rotation and decryption.
    views = []
    for number in range(STATEMENTS // 10):
        query = "SELECT id, {any} AS x, {any} AS y FROM {source} a WHERE {flag}".format_map(chance)
        for name in ("plain", "secret"):
            trusted["data_admin"].execute(f"SET search_path = {name}; CREATE VIEW v{number} AS {query}")
            trusted["data_admin"].execute(f"GRANT SELECT ON v{number} TO app")
        views.append((f"SELECT * FROM v{number} ORDER BY id", query))

    def compare_views():
        for view, query in views:
            assert outcome(secret, view) == outcome(plain, view), query

    compare_views()
    trusted.server.cli("keys", "rotate")
    compare_views()
    assert all(trusted.is_sealed("secret.t", name) for name in TYPES)
    del trusted.policy["tables"]
    trusted.apply()
    compare_views()


def test_a_client_cannot_borrow_the_keys(trusted):
    trusted.load(
        "CREATE TABLE t (id int, secret text); INSERT INTO t VALUES (1, 'hidden'); GRANT ALL ON t TO PUBLIC",
        "{version: 1, users: {app: {}}, tables: {public.t: {columns: {secret: {encrypt: randomized}}}}}",
    )
    ((stolen,),) = trusted.stored("SELECT concat(secret) FROM t")
    for statement in (
        f"SELECT (jsonb_populate_record(NULL::t, jsonb_build_object('secret', $${stolen}$$))).secret::text",
        f"SELECT concat((ROW(1, $${stolen}$$)::t).secret)",
    ):
        assert value(trusted.connect("data_admin"), statement) == stolen
    for name in ("admit_session()", "transport_key()"):
        assert failure(trusted["data_admin"], f"SELECT trias_private.{name}").sqlstate == "42501"


def test_an_approved_routine_computes_on_the_column(trusted):
    trusted.load(
        """CREATE TABLE t (pay int); INSERT INTO t VALUES (10), (20); GRANT ALL ON t TO PUBLIC;
           CREATE FUNCTION raise_pay(factor numeric) RETURNS bigint LANGUAGE plpgsql AS
           'BEGIN UPDATE t SET pay = pay * factor WHERE pay > 10; RETURN (SELECT sum(pay) FROM t); END'""",
        """{version: 1, users: {app: {}}, tables: {public.t: {columns: {pay: {encrypt: randomized}}}},
            routines: {public.raise_pay: {callers: [app]}}}""",
    )
    assert value(trusted["app"], "SELECT raise_pay(1.5)") == 40
    assert trusted.is_sealed("t", "pay")


def test_a_whole_row_takes_its_type_from_a_cast(trusted):
    scene = trusted.load(
        "CREATE TABLE t (id int, secret text); INSERT INTO t VALUES (1, 'a'); GRANT SELECT ON t TO PUBLIC;"
        "CREATE FUNCTION number_of(t) RETURNS int LANGUAGE sql AS 'SELECT $1.id'",
        "{version: 1, users: {app: {}}, tables: {public.t: {columns: {secret: {encrypt: randomized}}}}}",
    )
    assert scene["app"].execute("SELECT number_of(t::t) FROM t").fetchall() == [(1,)]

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


ROWS = """
    CREATE SCHEMA {0}; SET search_path = {0};
    CREATE TABLE t (id int PRIMARY KEY, gone int, pay numeric(6,2), code varchar(3), tag char(2));
    ALTER TABLE t DROP gone;
    INSERT INTO t VALUES (1, 1.5, 'abc', 'x'), (2, NULL, NULL, NULL);
    CREATE TABLE other (id int, t text); INSERT INTO other VALUES (1, 'one'), (3, 'three');
    CREATE VIEW v AS SELECT id, pay FROM t;
    CREATE FUNCTION label(t) RETURNS text LANGUAGE sql AS 'SELECT concat($1.id, $1.tag)';
    GRANT USAGE ON SCHEMA {0} TO PUBLIC; GRANT ALL ON ALL TABLES IN SCHEMA {0} TO PUBLIC;"""
ROWS_POLICY = """
version: 1
users: {app: {}, analyst: {}}
tables:
  secret.t:
    columns:
      pay: {encrypt: randomized}
      code: {encrypt: deterministic, mask: {with: redact, except: [app]}}
"""


def load_rows(trusted):
    trusted.load(ROWS.format("plain") + ROWS.format("secret"), ROWS_POLICY)
    return [trusted.connect("app", options=f"-c search_path={name}") for name in ("plain", "secret")]


def results(connection, statement):
    with connection.transaction(force_rollback=True):
        cursor = connection.execute(statement)
        return [column.name for column in cursor.description], cursor.fetchall()


def test_a_whole_row_has_its_tables_type(trusted):
    plain, secret = load_rows(trusted)
    for statement in (
        "SELECT t, label(t), t.label, (t).label, label(t.*), (t).pay, pg_typeof(t)::text FROM t ORDER BY t",
        "SELECT s::t, s::text, to_jsonb(s), to_jsonb(ARRAY[s]), ROW(s.*)::text FROM t s ORDER BY id",
        "SELECT array_agg(s ORDER BY id)::text, pg_typeof(array_agg(s))::text FROM t s",
        "SELECT s, s IS NULL, s::t, label(s) FROM other LEFT JOIN t s USING (id) ORDER BY id",
        "SELECT s, count(*) FROM t s GROUP BY s ORDER BY s",
        "SELECT DISTINCT v, pg_typeof(v)::text FROM v ORDER BY v",
        "SELECT (q.s).pay, round((q.s).pay), (q.s).* FROM (SELECT s FROM t s) q ORDER BY 1",
        "SELECT a = b, a = ROW(1, 1.5, 'abc'::varchar, 'x'::char(2)) FROM t a, t b ORDER BY a.id, b.id",
        "SELECT id FROM t a WHERE a IN (SELECT b FROM t b WHERE id = 1)",
        "SELECT t FROM other JOIN t USING (id) WHERE t = 'one'",
        "SELECT (SELECT s.t FROM other s WHERE id = 1), label(s) FROM t s(a, b) ORDER BY a",
        "UPDATE t SET tag = 'y' WHERE label(t) = '1x ' RETURNING t, t.label, label(t.*), t::t",
        "DELETE FROM t WHERE EXISTS (SELECT WHERE t.label = '2') RETURNING *",
    ):
        assert results(secret, statement) == results(plain, statement), statement
    for connection in (plain, secret):
        connection.execute("CREATE TEMP TABLE kept (r t); INSERT INTO kept SELECT s FROM t s")
    statement = "SELECT r, (r).pay, pg_typeof((r).pay)::text FROM kept ORDER BY r"
    assert results(secret, statement) == results(plain, statement)

    masked = "SELECT array_agg(t ORDER BY id)::text, min(label(t)) FROM secret.t"
    analyst = trusted.connect("analyst", options="-c search_path=secret")
    assert rows(analyst, masked) == [('{"(1,1.50,XXX,\\"x \\")","(2,,XXX,)"}', "1x ")]
    hidden = "SELECT array_agg(t ORDER BY id)::text FROM secret.t"
    assert value(trusted["data_admin"], hidden) == '{"(1,XXX,\\"x \\")","(2,XXX,)"}'


def test_replacing_a_view_changes_where_a_column_comes_from(trusted):
    plain, secret = load_rows(trusted)
    admin = trusted["data_admin"]
    for query in (
        "SELECT id, 2.5::numeric(6,2) AS pay FROM other",
        "SELECT id, pay FROM t ORDER BY pay",
        "SELECT id, pay FROM t UNION SELECT id + 2, pay FROM t",
        "SELECT DISTINCT id, pay FROM t ORDER BY pay",
    ):
        for name in ("plain", "secret"):
            admin.execute(f"SET search_path = {name}; CREATE OR REPLACE VIEW v AS {query}")
        assert outcome(secret, "SELECT * FROM v ORDER BY id") == outcome(plain, "SELECT * FROM v ORDER BY id")
    assert failure(admin, "SELECT pay FROM v").sqlstate == "42501"
    trusted.server.cli("keys", "rotate")
    assert rows(secret, "SELECT * FROM v ORDER BY id") == rows(plain, "SELECT * FROM v ORDER BY id")

    admin.execute("CREATE VIEW inner_view AS SELECT pay FROM t; CREATE VIEW outer_view AS TABLE inner_view")
    replace = "CREATE OR REPLACE VIEW inner_view AS SELECT 1::numeric(6,2) AS pay"
    assert failure(admin, replace).sqlstate == "0A000"


def test_a_plain_table_is_sealed_when_it_is_attached(trusted):
    trusted.load(
        """CREATE TABLE t (id int, secret varchar(20) CHECK (secret <> '')) PARTITION BY LIST (id);
           CREATE INDEX ON t (secret); GRANT ALL ON t TO PUBLIC;
           CREATE TABLE part (LIKE t INCLUDING ALL); INSERT INTO part VALUES (1, 'was in the clear')""",
        "{version: 1, users: {app: {}}, tables: {public.t: {columns: {secret: {encrypt: randomized}}}}}",
    )
    trusted.approve("ALTER TABLE t ATTACH PARTITION part FOR VALUES IN (1)")
    assert rows(trusted["app"], "SELECT * FROM t WHERE secret LIKE 'was%'") == [(1, "was in the clear")]
    assert trusted.is_sealed("part", "secret")
    assert failure(trusted["data_admin"], "SELECT secret FROM part").sqlstate == "42501"

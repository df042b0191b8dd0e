"""A routine, and DDL, give on sealed columns what they give on plain ones."""

import itertools

import psycopg
import pytest
from harness.twins import Twins, outcome

COLUMNS = {
    "id": "int4",
    "small": "int2",
    "pay": "numeric(6,2)",
    "fixed": "char(4)",
    "born": "date",
    "doc": "jsonb",
    "raw": "json",
}
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def twins(sealed):
    made = Twins(sealed)
    for schema, types in (("plain", COLUMNS.values()), ("sealed", sealed.slots(*COLUMNS.values()))):
        columns = ", ".join(f"{name} {type_name}" for name, type_name in zip(COLUMNS, types))
        sealed.create(f"{schema}.t", f"{columns}, note text, PRIMARY KEY (id)")
    made.run(
        """INSERT INTO t VALUES (1, 32767, 1.5, 'a', '2020-02-29', '{"a": 1}', '[1,  2]', 'x'),
             (2, NULL, 7, 'b ', '1999-12-31', '"s"', 'null', 'y'), (3, 2, NULL, NULL, NULL, NULL, NULL, NULL);
           CREATE FUNCTION twice(bigint) RETURNS bigint LANGUAGE sql RETURN $1 * 2"""
    )
    yield made
    made.plain.close()
    made.sealed.close()


@pytest.fixture(autouse=True)
def rolled_back(twins):
    twins.run("BEGIN")
    yield
    twins.run("ROLLBACK")


def same(twins, *statements):
    """Each must work, and give the same on both."""
    for statement in statements:
        plain, sealed = (side.execute(statement) for side in (twins.plain, twins.sealed))
        if plain.description is not None:
            assert sealed.fetchall() == plain.fetchall(), statement


def call(twins, result, body, language="plpgsql"):
    """Twice, since the second call uses the plans of the first."""
    name = f"f{next(_numbers)}"
    twins.run(f"CREATE FUNCTION {name}() RETURNS {result} LANGUAGE {language} AS $${body}$$")
    same(twins, *[f"SELECT r::text FROM {name}() r"] * 2)


# On the sealed types themselves, these would give other results.
SUBTLE = [
    "octet_length(fixed)",
    "coalesce(small, 0) + coalesce(small, 0)",
    "pg_typeof(coalesce(small, 0))::text || pg_typeof(pay)",
    "pg_typeof(CASE WHEN id = 1 THEN small ELSE 0 END)",
    "concat(pg_typeof(coalesce((t).small, 1)), pg_typeof(coalesce((SELECT small), 1)))",
    "(SELECT concat(min(fixed), max(fixed), '.') FROM t)",
]
# And these would fail.
WIDER = [
    "round(id) + twice(small)",
    "to_char(born, 'YYYY') || age(born, born)",
    "pay % id + id % 1.5 + pay ^ (t).id",
    "coalesce(id, 1.5) + CASE WHEN id = 1 THEN small ELSE 0.5 END",
    "(SELECT sum(n) FROM (SELECT id FROM t UNION SELECT 2.5) s(n))",
    "born + 1 + small - born",
    "(SELECT sum(n) FROM (SELECT count(*) OVER (ORDER BY pay RANGE 6 PRECEDING) FROM t) s(n))",
]


@pytest.mark.parametrize("expression", SUBTLE + WIDER)
def test_a_query_in_stored_code(twins, expression):
    query = f"SELECT ({expression})::text FROM t ORDER BY id"
    call(twins, "SETOF text", f"BEGIN RETURN QUERY {query}; END")
    for traits in ("", "STABLE", "SECURITY DEFINER SET jit = off"):
        call(twins, f"SETOF text {traits}", query, "sql")
    twins.run(f"CREATE FUNCTION standard() RETURNS SETOF text BEGIN ATOMIC {query}; END")
    twins.run(f"CREATE VIEW v AS {query}")
    same(twins, "SELECT standard()", "TABLE v")


@pytest.mark.parametrize("expression", SUBTLE)
def test_a_query_that_postgresql_analyses_first(twins, expression):
    query = f"SELECT ({expression})::text FROM t ORDER BY id"
    call(twins, "SETOF text", f"BEGIN RETURN QUERY EXECUTE $q${query}$q$; END")
    twins.run(f"PREPARE p AS {query}; CREATE TEMP TABLE made AS {query}")
    same(twins, query, "EXECUTE p", "TABLE made", "DEALLOCATE p")


@pytest.mark.parametrize(
    "result, body",
    [
        ("int", "SELECT round(id) / (id - 3) FROM t WHERE id >= $1"),
        ("t", "SELECT * FROM t WHERE round(id) = $1"),
        ("t", "SELECT t FROM t WHERE round(id) = $1"),
        ("SETOF t", "SELECT t FROM t WHERE round(id) > $1 ORDER BY id"),
        ("SETOF t", "UPDATE t SET pay = round(id) * n WHERE id > n RETURNING *"),
        ("TABLE (a bigint, b text)", "SELECT id, fixed FROM t ORDER BY round(id) DESC LIMIT n"),
        ("SETOF text", "SELECT repeat(fixed || g, 30) FROM t, generate_series(1, 500 * n) g WHERE id = 1"),
        ("numeric", "UPDATE t SET pay = round(id) + pay; SELECT sum(pay) FROM t"),
        ("void", "DELETE FROM t WHERE round(id) > n + 1"),
        ("int STABLE", "DELETE FROM t WHERE round(id) = n RETURNING id"),
        ("int", "SELECT CASE WHEN n > 0 THEN f(n - 1) + round(id) ELSE 0 END FROM t WHERE id = 1"),
    ],
)
def test_sql_functions_of_every_shape(twins, result, body):
    twins.run(
        f"SET LOCAL work_mem = 64; CREATE FUNCTION f(n int) RETURNS {result} LANGUAGE sql AS $${body}$$"
    )
    twins.agree(
        "SELECT n, f(n)::text FROM generate_series(1, 2) n",
        "SELECT n, (SELECT f(n)::text LIMIT 1) FROM generate_series(1, 2) n",
        "SELECT * FROM f(0) UNION ALL SELECT * FROM f(9)" if result != "void" else "SELECT f(0)",
        "SELECT * FROM t ORDER BY id",
    )


def test_an_sql_function_of_a_row(twins):
    twins.run("CREATE FUNCTION f(t) RETURNS text LANGUAGE sql AS 'SELECT pg_typeof(coalesce($1.small, 0.5))'")
    twins.run("CREATE FUNCTION g(r t) RETURNS text RETURN to_char(r.born, 'YYYY')")
    same(twins, "SELECT f(t), g(t) FROM t ORDER BY id")


def test_an_sql_function_is_checked_when_it_is_made(twins):
    for body in ("AS 'SELECT round(id), id FROM t'", "BEGIN ATOMIC SELECT round(id), id FROM t; END"):
        with pytest.raises(psycopg.errors.InvalidFunctionDefinition), twins.sealed.transaction():
            twins.sealed.execute(f"CREATE FUNCTION f() RETURNS int LANGUAGE sql {body}")
    twins.sealed.execute("CREATE FUNCTION f() RETURNS int RETURN (SELECT round(small) FROM t)")
    twins.sealed.execute("CREATE FUNCTION g() RETURNS int LANGUAGE sql AS 'SELECT round(id) FROM t'")
    assert outcome(twins.sealed, "SHOW check_function_bodies") == [[b"on"]]
    assert "other objects depend on it" in outcome(twins.sealed, "ALTER TABLE t DROP small")[1]


def test_an_sql_function_that_only_compares_is_inlined(twins):
    twins.run("CREATE FUNCTION f(int) RETURNS SETOF t STABLE LANGUAGE sql AS 'SELECT * FROM t WHERE id = $1'")
    assert b"on t" in outcome(twins.sealed, "EXPLAIN SELECT * FROM f(1)")[0][0]


def test_variables_in_every_kind_of_statement(twins):
    call(
        twins,
        "SETOF text",
        """DECLARE r t := (SELECT t FROM t WHERE id = 1); n t.small%TYPE := 2; x numeric := round(r.id);
             e record; c CURSOR FOR SELECT round(id) FROM t ORDER BY id;
           BEGIN
             x := x + round(n);
             IF round(r.id) = 0 THEN NULL; ELSIF round(r.id) = 1 THEN RETURN NEXT 'elsif';
             ELSIF (SELECT no_such_column FROM t) THEN NULL; END IF;
             CASE round(r.id) WHEN round(n) THEN NULL; ELSE RETURN NEXT 'case'; END CASE;
             WHILE x < round(n) + 3 LOOP x := x + 1; EXIT WHEN round(n) = 9; END LOOP;
             FOR i IN round(r.id)..round(n) LOOP RETURN NEXT i; END LOOP;
             FOR e IN SELECT * FROM t ORDER BY round(id) LOOP RETURN NEXT coalesce(e.small, 0.5); END LOOP;
             FOR e IN c LOOP RETURN NEXT e::text; END LOOP;
             OPEN c; FETCH c INTO x; CLOSE c;
             FOREACH x IN ARRAY ARRAY[n, 1.5] LOOP RETURN NEXT x; END LOOP;
             EXECUTE 'SELECT round($1)' INTO x USING r.id;
             PERFORM round(id) FROM t;
             ASSERT round(n) = 2;
             UPDATE t SET pay = round(id) WHERE id = r.id RETURNING round(small) INTO x;
             RETURN NEXT x;
             RAISE '%', round(n) USING HINT = round(r.id);
           EXCEPTION WHEN raise_exception THEN RETURN NEXT SQLERRM;
           END""",
    )


@pytest.mark.parametrize(
    "result, statement",
    [
        ("TABLE (a int, b numeric)", "RETURN QUERY SELECT id, pay FROM t ORDER BY pay DESC"),
        ("TABLE (a int, b numeric)", "RETURN QUERY SELECT DISTINCT id, pay FROM t GROUP BY id ORDER BY 1"),
        ("TABLE (a int, b numeric)", "RETURN QUERY EXECUTE 'SELECT id, pay FROM t ORDER BY 1'"),
        ("SETOF numeric", "RETURN QUERY UPDATE t SET note = '' WHERE id = 1 RETURNING pay"),
        ("SETOF int", "RETURN QUERY WITH s AS (SELECT id FROM t) TABLE s UNION ALL TABLE s ORDER BY 1"),
        ("SETOF t", "RETURN QUERY SELECT * FROM t ORDER BY id"),
        ("SETOF pair", "FOR r IN SELECT id, pay FROM t ORDER BY id LOOP RETURN NEXT r; END LOOP"),
        ("pair", "SELECT id, pay INTO r FROM t WHERE id = 1; RETURN r"),
        ("SETOF t", "RETURN QUERY SELECT id + 1, small, pay, fixed, born, doc, raw, note FROM t ORDER BY 1"),
        (
            "t",
            "RETURN (1, 2::int2, 3::numeric(6,2), 'a'::char(4), current_date, '1'::jsonb, "
            "'2'::json, ''::text)",
        ),
    ],
)
def test_results_take_the_routines_types(twins, result, statement):
    twins.run("CREATE TYPE pair AS (a int, b numeric)")
    call(twins, result, f"DECLARE r record; BEGIN {statement}; END")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, pay, note FROM t GROUP BY id",
        "SELECT id, note FROM t GROUP BY 1 UNION ALL SELECT id, note FROM t GROUP BY id",
        "SELECT pay, grouping(pay), pay + 1 FROM t GROUP BY ROLLUP (pay)",
        "SELECT pay + 1 FROM t GROUP BY pay + 1 HAVING max(id) > 0",
        "(SELECT DISTINCT t.pay FROM t ORDER BY t.pay LIMIT 2) UNION SELECT 0.5",
        "SELECT DISTINCT ON (pay) pay AS id FROM t ORDER BY pay, id USING >",
        "SELECT note FROM t ORDER BY pay USING > LIMIT 2",
        "WITH RECURSIVE w AS (SELECT id, pay FROM t UNION SELECT t.id, t.pay FROM t, w) SELECT * FROM w",
        "WITH RECURSIVE w AS (SELECT * FROM t WHERE id = 1 UNION ALL SELECT t.id, t.small, t.pay, t.fixed, "
        "t.born, t.doc, t.raw, t.note FROM t JOIN w ON t.id = w.id + 1) SELECT id FROM w",
        "SELECT xmlforest(pay, t.id), doc['a'] FROM t WHERE id BETWEEN SYMMETRIC small AND 0",
    ],
)
def test_clauses_that_match_expressions(twins, query):
    call(twins, "SETOF text", f"BEGIN RETURN QUERY SELECT q::text FROM ({query}) q ORDER BY 1; END")


def test_an_error_in_a_routine_reads_the_same(twins):
    errors = []
    for side in (twins.plain, twins.sealed):
        with pytest.raises(psycopg.errors.UndefinedColumn) as caught:
            side.execute("DO 'BEGIN PERFORM round(id), absent FROM t; END'")
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    "statement",
    [
        "DO 'DECLARE x int; BEGIN SELECT round(id) INTO STRICT x FROM t; END'",
        "DO 'DECLARE x int; BEGIN UPDATE t SET pay = round(id) RETURNING id INTO x; END'",
        "DO 'DECLARE r record; BEGIN FOR r IN DELETE FROM t LOOP END LOOP; END'",
        "DO 'DECLARE id int; BEGIN PERFORM round(id) FROM t; END'",
        "DO 'BEGIN CREATE TEMP TABLE made AS SELECT round(id) FROM t; END'",
        """DO 'DECLARE c CURSOR FOR TABLE t FOR UPDATE;
           BEGIN FOR r IN c LOOP UPDATE t SET pay = round(r.id) WHERE CURRENT OF c; END LOOP; END'""",
        "EXPLAIN (COSTS OFF) SELECT 1 INTO made FROM t WHERE pay + 1 = 0 AND false",
    ],
)
def test_statements_keep_their_kinds(twins, statement):
    twins.agree(statement, "SELECT * FROM t ORDER BY id")


def test_an_index_serves_a_routine(twins):
    twins.run("SET LOCAL enable_seqscan = off")
    scans = "SELECT pg_stat_get_xact_numscans('t_pkey'::regclass)"
    [(before,)] = twins.sealed.execute(scans)
    twins.sealed.execute("DO 'DECLARE n int := 2; BEGIN PERFORM round(id) FROM t WHERE id = n; END'")
    assert twins.sealed.execute(scans).fetchall() == [(before + 1,)]


def test_a_parameter_declared_as_a_column(twins):
    twins.run("CREATE FUNCTION half(n t.pay%TYPE) RETURNS t.pay%TYPE LANGUAGE sql RETURN n / 2")
    same(twins, "SELECT half(1.5), pg_get_function_result('half'::regproc)", "DROP FUNCTION half(t.pay%TYPE)")


@pytest.mark.parametrize("kind", ["json", "jsonb"])
def test_populating_json_fields(twins, kind):
    twins.run("CREATE TYPE holder AS (rows t[])")
    for value in ['"12"', '"a \\" \\u00e9"', "12", '{"b":  "c"}', '["d"]', "null"]:
        row = f'{{"id": "4", "doc": {value}, "raw": {value}, "note": {value}}}'
        same(
            twins,
            f"SELECT {kind}_populate_record(NULL::t, '{row}')::text",
            f"""SELECT r::text FROM {kind}_to_record('{{"r": {row}}}') x(r t)""",
            f"SELECT r::text FROM {kind}_populate_recordset(NULL::t, '[{row}, {{}}]') r",
            f"""SELECT {kind}_populate_record(NULL::holder, '{{"rows": [{row}]}}')::text""",
        )


@pytest.mark.parametrize("action", ["RESTRICT", "SET NULL"])
def test_a_key_that_is_assigned_its_own_value_is_unchanged(twins, action):
    twins.run(
        f"""CREATE TABLE child (parent int REFERENCES t ON UPDATE {action}); INSERT INTO child VALUES (1)"""
    )
    same(
        twins,
        "UPDATE t SET id = id + 0",
        "WITH w AS (UPDATE t SET (id, note) = (SELECT 1, '') WHERE id = 1) SELECT",
        "INSERT INTO t (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET id = excluded.id",
        "MERGE INTO t USING (SELECT) s ON id = 1 WHEN MATCHED THEN UPDATE SET id = 1",
        "TABLE child",
    )
    twins.run(
        """CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN new.id := abs(new.id); RETURN new; END';
           CREATE TRIGGER tidy BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION tidy()"""
    )
    same(twins, "UPDATE t SET id = -id", "TABLE child")
    twins.agree("UPDATE t SET id = 9 WHERE id = 1", "TABLE child")


def test_a_rule_keeps_trailing_spaces(twins):
    twins.run(
        """CREATE VIEW v AS SELECT 1 AS n; CREATE RULE widths AS ON INSERT TO v
           DO INSTEAD SELECT concat(min(fixed), max(fixed), sum(octet_length(fixed))) FROM t"""
    )
    assert outcome(twins.sealed, "INSERT INTO v VALUES (1)") == [[b"a   b   8"]]

"""Query messages."""

from ..messages import query
from ..script import script


@script()
def empty_queries(c):
    c.query("", " \n\t", ";", ";;; ;", "-- nothing", "/* a /* nested */ comment */;")


@script()
def reads(c):
    c.query(
        "SELECT * FROM t ORDER BY id",
        "SELECT FROM t",
        "SELECT card, t.card, public.t.card AS c, upper(card), t FROM t WHERE id = 1",
        "SELECT * FROM t WHERE false",
        "SELECT * FROM (SELECT * FROM plain) a ORDER BY id",
        "SELECT * FROM t JOIN plain USING (id) ORDER BY id FOR UPDATE",
        "SELECT id, card, count(*) FROM t GROUP BY id ORDER BY id",
        "WITH w AS (TABLE t) SELECT max(card) FROM w",
        "VALUES (1, NULL), (2, '')",
        "SHOW search_path",
    )


@script()
def writes(c):
    c.query(
        "INSERT INTO t (id, name) VALUES (4, 'x'), (5, NULL) RETURNING *",
        "INSERT INTO t (id, card) SELECT id + 10, card FROM t",
        "INSERT INTO t (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET card = 'new' RETURNING card",
        "UPDATE t SET pay = pay + 1 WHERE id < 3",
        "MERGE INTO t USING plain p ON t.id = p.id WHEN MATCHED THEN UPDATE SET name = p.v",
        "DELETE FROM t WHERE id = 3 RETURNING 7, name",
        "DELETE FROM t WHERE false",
    )


@script()
def same_shape_with_other_values(c):
    for value in ("1", "2", "'3'", "1.0", "-1", "3000000000", "NULL"):
        c.query(f"SELECT {value}, card FROM t WHERE id = {value}")
    c.query("SELECT card, id FROM t ORDER BY 1", "SELECT card, id FROM t ORDER BY 2")


@script()
def many_statements(c):
    c.query(
        "SELECT 1;; UPDATE t SET name = ';' WHERE id = 1; /* ; */ SELECT $x$;$x$, name FROM t ORDER BY id;"
    )
    c.query("; ".join(f"INSERT INTO t (id) VALUES ({number})" for number in range(10, 310)))


@script("22012")
def an_error_in_the_middle_undoes_the_whole_query(c):
    c.query("DELETE FROM t WHERE id = 1; SELECT 1 / 0; DELETE FROM t WHERE id = 2")


@script("42601")
def a_syntax_error_anywhere_runs_nothing(c):
    c.query("DELETE FROM t; COMMIT; SELEC 1")


@script("22012 22012")
def commit_and_begin_inside_a_query(c):
    c.query("DELETE FROM t WHERE id = 1; COMMIT; DELETE FROM t WHERE id = 2; SELECT 1 / 0")
    c.query("DELETE FROM t WHERE id = 2; BEGIN; SELECT 1 / 0; ROLLBACK", "ROLLBACK")


@script("25P01")
def many_statements_are_a_transaction_block(c):
    c.query("SELECT 1; SAVEPOINT s", "SET LOCAL work_mem = 99; SHOW work_mem", "SET LOCAL work_mem = 99")
    c.query("LOCK t; SELECT count(*) FROM t", "DECLARE k CURSOR FOR SELECT count(*) FROM t; FETCH k")


@script()
def a_block_goes_on_after_commit(c):
    c.query("BEGIN; DELETE FROM t WHERE id = 1; COMMIT; SET LOCAL work_mem = 99; SHOW work_mem; LOCK t")


@script("25001 25001")
def statements_that_must_run_alone(c):
    c.query("SELECT count(*) FROM t; DISCARD ALL", "DISCARD ALL; DELETE FROM t")


@script("23505 23505", quotes_rows=True)
def an_error_at_commit_replaces_the_last_tag(c):
    c.query("INSERT INTO late VALUES (1), (1)", "DELETE FROM t; INSERT INTO late VALUES (1), (1)")


@script("22012")
def rows_and_then_an_error(c):
    c.query("SELECT 1 / (3 - n), (SELECT card FROM t WHERE id = n) FROM generate_series(1, 5) n")


@script("42703 25P02 25P02 42601 22012")
def failed_transactions(c):
    c.query("BEGIN", "DELETE FROM t WHERE id = 1", "SAVEPOINT s", "SELECT nothing FROM t")
    c.query(
        "SELECT * FROM t",
        "SET search_path = x",
        "SELEC",
        "",
        "ROLLBACK TO s; SELECT count(*) FROM t",
        "COMMIT",
    )
    c.query("BEGIN; DELETE FROM t; SELECT 1 / 0", "COMMIT")


@script("25006")
def transaction_modes_come_before_any_snapshot(c):
    c.query("BEGIN", "SET search_path = public", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY")
    c.query(
        "SELECT count(*) FROM t", "COMMIT AND CHAIN", "SHOW transaction_isolation", "DELETE FROM t", "END"
    )
    c.query("BEGIN", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t", "END")


@script()
def warnings_and_notices(c):
    c.query("COMMIT", "BEGIN", "BEGIN", "ROLLBACK", "DROP TABLE IF EXISTS nowhere")
    c.query(f"SELECT card AS {'n' * 70} FROM t WHERE id = 1", "DO $$ BEGIN RAISE NOTICE 'hello'; END $$")


@script("23505 23502 22003 22P02", quotes_rows=True)
def broken_constraints(c):
    c.query(
        "INSERT INTO t (id) VALUES (1)",
        "UPDATE t SET id = NULL WHERE id = 1",
        "UPDATE t SET pay = 1e9 WHERE id = 1",
        "SELECT name::int FROM t WHERE id = 1",
    )


@script("42703 42703 42P01 42883 22P02 42601 42601 42601 42703")
def error_positions(c):
    c.query(
        "SELECT nothing FROM t",
        "SELECT '员工😀', * FROM t a JOIN t b USING (id) WHERE a.nme = ''",
        "SELECT card FROM t WHERE id = 1;\n  SELECT * FROM t, nowhere",
        "SELECT * FROM t WHERE card = 1",
        "UPDATE t SET name = card WHERE id = 'x'",
        "SELECT 'é' FROM t WHERE",
        "SELECT card FROM t WHERE name = 'open",
        "SELECT card FROM t /* open",
        "INSERT INTO t (id, name) VALUES (9, nothing) RETURNING *",
    )


@script("22012")
def queries_sent_without_waiting(c):
    statements = ["BEGIN", "DELETE FROM t WHERE id = 1", "SELECT 1 / 0", "END", "SELECT count(*) FROM t"]
    c.ask(*map(query, statements), until="ZZZZZ")


@script("42P05 26000 42601 26000")
def sql_prepare(c):
    c.query("PREPARE p (int) AS SELECT * FROM t WHERE id = $1", "PREPARE p AS SELECT 1", "EXECUTE p (2)")
    c.query("DEALLOCATE p", "EXECUTE p (2)")
    c.query("PREPARE p AS UPDATE t SET name = $1 WHERE id = 1; EXECUTE p ('x')", "EXECUTE p")
    c.query("DEALLOCATE ALL", "DEALLOCATE p")


@script("25P01 34000")
def sql_cursors(c):
    c.query("DECLARE k CURSOR FOR SELECT * FROM t")
    c.query("BEGIN", "DECLARE k SCROLL CURSOR WITH HOLD FOR SELECT * FROM t ORDER BY id", "FETCH 2 FROM k")
    c.query("DECLARE u CURSOR FOR SELECT * FROM t WHERE id = 2 FOR UPDATE", "FETCH u")
    c.query(
        "UPDATE t SET name = 'here' WHERE CURRENT OF u", "COMMIT", "FETCH PRIOR k", "CLOSE ALL", "FETCH k"
    )


@script()
def binary_cursors(c):
    c.query("BEGIN", "DECLARE a BINARY CURSOR FOR SELECT id, card FROM t ORDER BY id", "FETCH a")
    c.query("DECLARE b BINARY CURSOR FOR SELECT id, pay FROM t ORDER BY id; MOVE b; FETCH ALL b", "END")


@script()
def deep_nesting(c):
    c.query(
        f"SELECT {'(' * 3000}card{')' * 3000} FROM t WHERE id = 1",
        f"SELECT id{' + 1' * 2000} FROM t WHERE id = 1",
        f"SELECT {'lower(' * 500}card{')' * 500} FROM t WHERE id = 1",
        f"{'SELECT * FROM (' * 200}SELECT card FROM t WHERE id = 1{') s' * 200}",
        " UNION ALL ".join(["SELECT card FROM t WHERE id = 1"] * 300),
    )


@script(options="-c jit=off")
def long_lists(c):
    c.query(
        f"SELECT count(*) FROM t WHERE id IN ({', '.join(map(str, range(50_000)))})",
        f"SELECT count(*) FROM t WHERE {' OR '.join(f'pay = {n}' for n in range(12_000))}",
        f"SELECT CASE id {' '.join(f'WHEN {n} THEN {n}' for n in range(12_000))} END FROM t ORDER BY id",
        f"SELECT {', '.join(['card'] * 1600)} FROM t WHERE id = 1",
        f"INSERT INTO t (id, card) VALUES {', '.join(f'({n}, {n})' for n in range(10, 12_000))}",
        "DELETE FROM t WHERE id > 20",
    )


@script()
def semicolons_inside_a_statement(c):
    body = "BEGIN ATOMIC SELECT 1; SELECT CASE WHEN true THEN 2 END; END"
    c.query(
        f"BEGIN; CREATE FUNCTION two() RETURNS int LANGUAGE sql {body}; SELECT two(); SELECT count(*) FROM t"
    )
    c.query("ROLLBACK")

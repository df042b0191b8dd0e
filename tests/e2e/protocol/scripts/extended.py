"""Parse, Bind, Describe, Execute and Close."""

from ..messages import (
    FLUSH,
    SYNC,
    bind,
    close_portal,
    close_statement,
    describe_portal,
    describe_statement,
    execute,
    extended,
    int32,
    parse,
)
from ..script import script

BY_ID = "SELECT * FROM t WHERE id = $1"
ALL = "SELECT id, card FROM t ORDER BY id"


@script()
def parameters(c):
    c.ask(extended(BY_ID, "1"), SYNC)
    c.ask(extended("INSERT INTO t (id, name, card) VALUES ($1, $2, $3) RETURNING *", "4", None, ""), SYNC)
    c.ask(extended("UPDATE t SET card = $2 WHERE id = $1 OR name = $2", "1", "'; --"), SYNC)


@script("42P18")
def parameter_types(c):
    c.ask(parse("INSERT INTO t VALUES ($1, $2, $3, $4, $5)"), describe_statement(), SYNC)
    c.ask(parse("SELECT $1, $2 FROM t WHERE card = $3", types=[20, 0, 1043, 16]), describe_statement(), SYNC)
    c.ask(parse("SELECT card FROM t WHERE id = $2"), describe_statement(), SYNC)


@script()
def empty_statements(c):
    c.ask(SYNC)
    for sql in ("", ";", "-- nothing"):
        c.ask(parse(sql), describe_statement(), bind(), describe_portal(), execute(), SYNC)


@script("42601 42601 42703 42P01")
def statements_that_do_not_parse(c):
    for sql in (
        "SELECT 1 FROM t; SELECT 2",
        "SELECT * FROM t WHERE",
        "SELECT * FROM t WHERE é",
        "TABLE nowhere",
    ):
        c.ask(extended(sql), SYNC)


@script("08P01 22P02 22021 22023")
def parameters_that_do_not_bind(c):
    c.ask(parse(BY_ID, "s"), SYNC)
    for bad in (bind(statement="s"), bind("x", statement="s"), bind(b"\xff", statement="s")):
        c.ask(bad, execute(), SYNC)
    c.ask(bind("1", statement="s", formats=[2]), execute(), SYNC)
    c.ask(bind("1", statement="s"), execute(), SYNC)


@script("42P05 26000 26000")
def named_statements(c):
    c.ask(parse(BY_ID, "a"), parse(ALL, "b"), SYNC)
    c.ask(parse("DELETE FROM t", "a"), SYNC)
    for _ in range(7):  # the sixth run may switch to a generic plan
        c.ask(bind("2", statement="a"), execute(), bind(statement="b"), execute(), SYNC)
    c.ask(
        close_statement("a"), close_statement("never"), close_portal("never"), describe_statement("a"), SYNC
    )
    c.ask(bind("2", statement="a"), SYNC)
    c.ask(parse("SELECT count(*) FROM t", "a"), bind(statement="a"), execute(), SYNC)


@script("42P05")
def only_63_bytes_of_a_name_count(c):
    name = "n" * 63
    c.ask(parse(BY_ID, name + "a"), bind("1", statement=name + "b", portal=name + "c"), execute(name), SYNC)
    c.ask(parse(ALL, name + "d"), SYNC)


@script("26000 26000")
def the_unnamed_statement_lasts_until_it_is_replaced(c):
    c.ask(parse(BY_ID), SYNC)
    c.ask(describe_statement(), SYNC)
    for number in "12":
        c.ask(bind(number), execute(), SYNC)
    c.query("SELECT 1")
    c.ask(bind("1"), SYNC)
    c.ask(parse(ALL), close_statement(), bind(), SYNC)


@script("42601 26000")
def a_failed_parse_drops_the_unnamed_statement(c):
    c.ask(parse("DELETE FROM t"), SYNC)
    c.ask(parse("SELEC * FROM t"), SYNC)
    c.ask(bind(), execute(), SYNC)


@script("42601 26000 26000")
def any_query_drops_the_unnamed_statement(c):
    for sql in ("SELEC * FROM t", "SELECT 1; SELECT count(*) FROM t"):
        c.ask(parse("DELETE FROM t"), SYNC)
        c.query(sql)
        c.ask(bind(), execute(), SYNC)


@script("26000 22012 25P02")
def sql_execute_of_a_missing_statement(c):
    c.ask(parse("EXECUTE nothing"), bind(), execute(), SYNC)
    c.query("BEGIN; SELECT 1 / 0", "EXECUTE nothing", "END")


@script()
def the_unnamed_statement_and_portal_outlast_named_ones(c):
    c.query("BEGIN")
    c.ask(parse(ALL), bind(), execute(rows=1), SYNC)
    for sql in (
        "SET search_path = public, pg_catalog",
        "CREATE TEMP TABLE scratch ()",
        "SELECT count(*) FROM t",
    ):
        c.ask(parse(sql, "s"), bind(statement="s", portal="p"), execute("p"), SYNC)
        c.ask(close_portal("p"), close_statement("s"), SYNC)
    c.ask(execute(rows=1), bind(), execute(), SYNC)
    c.query("END")


@script("42P03 34000 34000")
def named_portals(c):
    c.ask(parse(BY_ID, "s"), bind("1", statement="s", portal="p"), bind("2", statement="s", portal="p"), SYNC)
    c.ask(bind("1", statement="s", portal="p"), bind("2", statement="s", portal="q"), execute("q"), SYNC)
    c.ask(execute("p"), SYNC)
    c.ask(bind("1", statement="s", portal="p"), close_portal("p"), describe_portal("p"), SYNC)


@script("34000")
def suspended_portals(c):
    c.query("BEGIN")
    c.ask(parse(ALL), bind(portal="p"), bind(portal="q"), execute("p", 1), execute("q", 2), SYNC)
    c.query("SELECT 1")
    c.ask(close_statement(), execute("p", 2), execute("p", 2), execute("p", 2), execute("q"), SYNC)
    c.query("COMMIT")
    c.ask(execute("p"), SYNC)


@script("55000")
def a_write_runs_once_however_it_is_fetched(c):
    sql = "UPDATE t SET pay = pay + 1 RETURNING 1"
    c.ask(parse(sql), bind(), execute(rows=2), execute(rows=2), SYNC)
    c.ask(extended("DELETE FROM t"), execute(), SYNC)


@script()
def flush_gets_each_reply_before_sync(c):
    c.ask(FLUSH, parse(ALL), FLUSH, until="1")
    c.ask(describe_statement(), FLUSH, until="T")
    c.ask(bind(portal="p"), describe_portal("p"), FLUSH, until="T")
    c.ask(execute("p", 2), FLUSH, until="s")
    c.ask(execute("p", 2), FLUSH, until="C")
    c.ask(close_portal("p"), FLUSH, until="3")
    c.ask(SYNC)


@script("22P03")
def binary_formats(c):
    numeric = bytes.fromhex("0002 0000 4000 0002 000c 1388")  # -12.50
    array = b"".join(map(int32, [1, 1, 23, 2, 1, 4, 7, -1]))  # {7,NULL}
    sql = "SELECT $1::uuid, $2::bytea, $3::int4[]"
    c.ask(parse(sql), bind(bytes(range(16)), b"\0\xff", array, formats=[1], results=[1]), execute(), SYNC)
    c.ask(parse("UPDATE t SET pay = $1, card = $2 WHERE id = $3 RETURNING *"), describe_statement(), SYNC)
    for results in ([1], [0, 1, 0, 1, 0]):
        c.ask(
            bind(numeric, "x", int32(1), formats=[1, 0, 1], results=results),
            describe_portal(),
            execute(),
            SYNC,
        )
    c.ask(parse(BY_ID), bind(b"\0\0\0\0\1", formats=[1]), SYNC)


@script()
def as_many_parameters_as_the_protocol_allows(c):
    numbers = range(1, 65536)
    sql = f"SELECT count(*) FROM t WHERE id IN ({', '.join(f'${n}' for n in numbers)})"
    c.ask(parse(sql, types=[23] * len(numbers)), bind(*map(str, numbers)), execute(), SYNC)


@script()
def large_values(c):
    value = "0123456789" * 300_000
    c.ask(extended("UPDATE t SET name = $1 WHERE id = 1 RETURNING name", value), SYNC)
    c.query(f"UPDATE t SET name = md5(name || '{value}') WHERE id = 1")


@script("42P05 26000 26000")
def sql_and_protocol_share_statements(c):
    c.ask(parse(BY_ID, "p"), SYNC)
    c.query("EXECUTE p (1)", "PREPARE p AS SELECT 1", "PREPARE q (int) AS DELETE FROM t WHERE id = $1")
    c.ask(describe_statement("q"), bind("3", statement="q"), execute(), close_statement("q"), SYNC)
    c.query("EXECUTE q (1)")
    c.ask(extended("EXECUTE p (2)"), extended("DEALLOCATE p"), bind("1", statement="p"), SYNC)
    c.ask(extended(f"PREPARE p AS {ALL}"), bind(statement="p"), execute(), SYNC)


@script("26000 26000")
def names_are_free_after_deallocate_all_and_discard_all(c):
    for sql in ("DEALLOCATE ALL", "DISCARD ALL"):
        c.ask(parse(ALL, "s"), SYNC)
        c.query(sql)
        c.ask(bind(statement="s"), SYNC)
        c.ask(extended(BY_ID, "1"), SYNC)


@script()
def prepared_statements_are_only_the_clients_own(c):
    c.ask(parse(BY_ID, "s"), extended("SET search_path = public"), extended(ALL), SYNC)
    c.query(
        "SELECT name, parameter_types, from_sql FROM pg_prepared_statements", "SELECT name FROM pg_cursors"
    )


@script("34000")
def sql_and_protocol_share_portals(c):
    c.query("BEGIN", f"DECLARE k CURSOR FOR {ALL}")
    c.ask(describe_portal("k"), execute("k", 1), parse(ALL), bind(portal="p"), SYNC)
    c.query("FETCH 2 FROM p", "CLOSE p")
    c.ask(extended("FETCH k"), extended(f"DECLARE j CURSOR FOR {BY_ID}", "2"), extended("FETCH j"), SYNC)
    c.ask(close_portal("k"), extended("FETCH k"), SYNC)
    c.query("END")


@script("22012 25P02 25P02 25P02")
def statements_in_a_failed_transaction(c):
    c.query("BEGIN")
    c.ask(parse(ALL, "s"), parse("ROLLBACK", "undo"), extended("SELECT 1 / 0"), SYNC)
    for refused in (parse(ALL), bind(statement="s"), describe_statement("s")):
        c.ask(refused, SYNC)
    c.ask(bind(statement="undo"), execute(), bind(statement="s"), execute(), SYNC)


@script("0A000")
def a_change_of_result_type_fails_the_old_statement(c):
    c.query("CREATE TEMP TABLE scratch AS SELECT 1 AS id, 2 AS gone")
    sql = "SELECT * FROM scratch JOIN t USING (id)"
    c.ask(parse(sql, "s"), bind(statement="s"), execute(), SYNC)
    c.query("ALTER TABLE scratch DROP gone")
    c.ask(bind(statement="s"), execute(), SYNC)
    c.ask(extended(sql), SYNC)

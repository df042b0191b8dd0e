"""COPY in both directions."""

from ..messages import COPY_DONE, FLUSH, SYNC, copy_data, copy_fail, extended, int32, query, values
from ..script import script

COPY_IN = "COPY t (id, card) FROM STDIN"


def copy_in(c, sql, *pieces):
    c.ask(query(sql), until="G")
    c.ask(*map(copy_data, pieces), COPY_DONE)


@script()
def copy_out(c):
    c.query(
        "COPY t TO STDOUT",
        "COPY t (card, id) TO STDOUT (FORMAT csv, HEADER, FORCE_QUOTE (card))",
        "COPY BINARY public.t TO STDOUT",
        "COPY (SELECT card FROM t WHERE false) TO STDOUT",
        "COPY (DELETE FROM t WHERE id = 1 RETURNING card) TO STDOUT; SELECT 1",
    )


@script()
def copy_out_extended(c):
    c.ask(extended("COPY t TO STDOUT"), extended("COPY plain TO STDOUT"), extended("SELECT 1"), SYNC)


@script("22012")
def an_error_during_copy_out(c):
    c.query(
        "COPY (SELECT 1 / (3 - n), (SELECT card FROM t WHERE id = n) FROM generate_series(1, 5) n) TO STDOUT"
    )


@script()
def copy_in_with_split_lines(c):
    copy_in(c, f"{COPY_IN} (FORMAT csv)", "4,555-", "", "0103\n5,\n6,", '""\n7,"two\n', 'lines"')
    copy_in(c, COPY_IN, b"8\t\xe5", b"\x91\x98\\", b"t\r", b"\n9\t\\N\r\n\\.\r\n")
    copy_in(c, COPY_IN)


@script()
def copy_in_with_options(c):
    copy_in(c, "COPY t FROM STDIN (FORMAT csv, HEADER match)", "id,name,card,pay,label\n4,a,b,1.5,public\n")
    copy_in(c, f"{COPY_IN} WITH DELIMITER '|' NULL 'none' WHERE id > 5", "5|a\n6|none\n")
    copy_in(c, f"{COPY_IN} (ENCODING 'LATIN1')", b"7\t\xe9\n")


@script()
def copy_in_binary(c):
    data = b"PGCOPY\n\xff\r\n\0" + bytes(8) + values([int32(4), "x"]) + values([int32(5), None]) + b"\xff\xff"
    copy_in(c, f"{COPY_IN} (FORMAT binary)", data[:7], data[7:23], data[23:])


@script()
def copy_in_extended(c):
    c.ask(extended(COPY_IN), SYNC, until="G")  # as libpq does: the server ignores this Sync
    c.ask(copy_data("4\ta\n"), FLUSH, SYNC, copy_data("5\tb\n"), COPY_DONE, SYNC)
    c.ask(extended(COPY_IN), FLUSH, until="G")
    c.ask(copy_data("6\tc\n"), COPY_DONE, extended("SELECT count(*) FROM t"), SYNC)
    c.ask(extended(COPY_IN), until="G")
    c.ask(copy_data("7\td\n"), COPY_DONE, FLUSH, until="C")


@script()
def copy_in_without_waiting(c):
    c.ask(query(COPY_IN), copy_data("4\ta\n"), COPY_DONE, query("SELECT count(*) FROM t"), until="ZZ")
    c.ask(extended(COPY_IN), SYNC, copy_data("5\tb\n"), COPY_DONE, SYNC)


@script("22012")
def copy_in_among_other_statements(c):
    c.ask(query(f"SELECT 1; {COPY_IN}; COPY plain FROM STDIN; {COPY_IN}; SELECT count(*) FROM t"), until="G")
    c.ask(copy_data("4\ta\n"), COPY_DONE, until="G")
    c.ask(copy_data("4\ta\n"), COPY_DONE, until="G")
    c.ask(copy_data("5\tb\n"), COPY_DONE)
    copy_in(c, f"{COPY_IN}; SELECT 1 / 0", "6\tc\n")


@script()
def copy_in_inside_a_transaction(c):
    c.query("BEGIN")
    copy_in(c, COPY_IN, "4\ta\n")
    c.query("SAVEPOINT s")
    copy_in(c, COPY_IN, "5\tb\n")
    c.query("ROLLBACK TO s")
    copy_in(c, COPY_IN, "6\tc\n")
    c.query("COMMIT")


@script("57014 57014", quotes_rows=True)
def copy_fail_keeps_nothing(c):
    c.ask(query(COPY_IN), until="G")
    c.ask(copy_data("4\ta\n"), copy_fail("changed my mind"))
    c.ask(extended(COPY_IN), SYNC, until="G")
    c.ask(copy_data("4\ta\n"), copy_fail("again"), SYNC)


@script("22P02 22P04 23505 22P02", quotes_rows=True)
def an_error_during_copy_in(c):
    c.ask(query(COPY_IN), until="G")
    c.ask(copy_data("4\ta\nx\tb\n"))
    c.send(copy_data("5\tlate\n"), COPY_DONE)
    copy_in(c, COPY_IN, "4\ta\textra\n", *["5\tb\n" * 1000] * 100)
    copy_in(c, COPY_IN, "4\ta\n1\ttaken\n")
    c.ask(extended(COPY_IN), SYNC, until="G")
    c.ask(copy_data("x\tb\n"), until="E")
    c.ask(copy_data("5\tlate\n"), COPY_DONE, extended("DELETE FROM t"), SYNC)


@script("22P02 57014", quotes_rows=True)
def a_failed_copy_undoes_the_statements_around_it(c):
    c.ask(query(f"DELETE FROM t WHERE id = 1; {COPY_IN}; DELETE FROM t"), until="G")
    c.ask(copy_data("x\ta\n"))
    c.ask(query(f"LOCK t; DELETE FROM t WHERE id = 1; {COPY_IN}; DELETE FROM t"), until="G")
    c.ask(copy_fail("no more"))


@script("25006")
def copy_in_a_read_only_transaction(c):
    c.query("BEGIN READ ONLY", COPY_IN, "END")


@script("42703 42P01")
def a_copy_that_never_starts(c):
    c.ask(query("COPY t (nothing) FROM STDIN"), copy_data("4\n"), COPY_DONE)
    c.ask(extended("COPY nowhere FROM STDIN"), SYNC, copy_data("4\n"), COPY_DONE, SYNC, until="ZZ")


@script()
def stray_copy_messages_are_ignored(c):
    c.ask(copy_data("4\ta\n"), COPY_DONE, copy_fail("nothing to fail"), SYNC)

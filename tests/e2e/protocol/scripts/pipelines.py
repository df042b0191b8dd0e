"""Many statements in flight at once."""

from ..messages import FLUSH, SYNC, bind, close_statement, execute, extended, parse, query
from ..script import script

INSERT = "INSERT INTO t (id, card) VALUES ($1, $2)"
COUNT = "SELECT count(*) FROM t"


@script()
def a_batch_with_one_sync(c):
    batch = [bind(str(number), f"card {number}") + execute() for number in range(10, 30)]
    c.ask(extended("BEGIN"), parse(INSERT), *batch, extended("COMMIT"), SYNC)


@script("22012")
def an_error_skips_to_sync_and_undoes_the_batch(c):
    failing = [extended(INSERT, "4", "a"), extended("SELECT 1 / 0"), extended(INSERT, "5", "b"), FLUSH, SYNC]
    c.ask(extended(INSERT, "6", "c"), SYNC, *failing, extended(COUNT), SYNC, SYNC, until="ZZZZ")


@script("42601 26000")
def skipped_messages_leave_no_trace(c):
    c.ask(parse(COUNT, "kept"), SYNC)
    skipped = [parse(COUNT, "new"), close_statement("kept"), extended("SET search_path = nowhere")]
    c.ask(parse("SELEC"), *skipped, SYNC, bind(statement="new"), SYNC, until="ZZ")
    c.ask(bind(statement="kept"), execute(), parse("SELECT card FROM t ORDER BY id", "new"), SYNC)
    c.ask(bind(statement="new"), execute(), SYNC)


@script("22012")
def a_query_is_skipped_too(c):
    c.ask(extended("SELECT 1 / 0"), query("DELETE FROM t"), extended(COUNT), SYNC)


@script("22012 22012 22012")
def a_skipped_query_does_not_end_the_skipping(c):
    for sql in ("SELEC * FROM t", "FETCH nothing", f"{COUNT}; {COUNT}"):
        c.ask(extended("SELECT 1 / 0"), query(sql), extended("DELETE FROM t"), SYNC)


@script("42703")
def an_error_arrives_before_sync_and_later_messages_are_skipped(c):
    c.ask(extended("SELECT nothing FROM t"), until="E")
    c.send(extended("DELETE FROM t"), FLUSH)
    c.ask(parse("SELEC"), SYNC)


@script("22012")
def a_query_ends_an_open_batch(c):
    c.ask(extended(INSERT, "4", "a"), query(COUNT))
    c.ask(extended(INSERT, "5", "a"), query("SELECT 1 / 0"))


@script("23505", quotes_rows=True)
def an_error_at_sync(c):
    batch = [extended("DELETE FROM t"), extended("INSERT INTO late VALUES (1), (1)"), SYNC]
    c.ask(*batch, extended(COUNT), SYNC, until="ZZ")


@script("22012 25P02")
def savepoints_in_a_pipeline(c):
    steps = [
        "BEGIN",
        "DELETE FROM t WHERE id = 1",
        "SAVEPOINT s",
        "SELECT 1 / 0",
        COUNT,
        "ROLLBACK TO s",
        "END",
    ]
    c.ask(*(extended(sql) + SYNC for sql in steps), until="Z" * len(steps))


@script("42P01")
def a_statement_sees_what_the_batch_did_before_it(c):
    steps = ["CREATE TEMP TABLE scratch AS SELECT 2 AS id", "SELECT card FROM scratch JOIN t USING (id)"]
    steps += ["SET search_path = pg_catalog", "SELECT count(*) FROM public.t", COUNT]
    c.ask(*map(extended, steps), SYNC, extended(COUNT), SYNC, until="ZZ")


@script()
def a_name_is_reused_within_a_batch(c):
    for_each = [COUNT, "SELECT card FROM t ORDER BY id", "SELECT 1", "DELETE FROM t WHERE id = 1"]
    c.ask(
        *(parse(sql, "s") + bind(statement="s") + execute() + close_statement("s") for sql in for_each), SYNC
    )


@script()
def a_pipeline_larger_than_every_buffer(c):
    c.ask(parse("SELECT $1::text, card FROM t WHERE id = 1"), SYNC)
    c.ask(*(bind(f"{number:4000}") + execute() + SYNC for number in range(3000)), until="Z" * 3000)


@script()
def messages_that_arrive_a_byte_at_a_time(c):
    for byte in extended(INSERT, "4", "a") + SYNC + query(COUNT):
        c.send(bytes([byte]))
        c.has_input(0.0005)
    c.ask(until="ZZ")

"""Settings, notifications, cancellation and large objects."""

from ..messages import FLUSH, SYNC, TERMINATE, bind, execute, extended, function_call, parse, query
from ..script import script

# These built-in functions have the same OIDs in every version.
LO_CREATE, LO_OPEN, LO_CLOSE, LO_READ, LO_WRITE, LO_SEEK, LO_UNLINK = 715, 952, 953, 954, 955, 956, 964
READ_AND_WRITE = 0x60000
SLEEP = "SELECT pg_sleep(100) FROM t"


@script()
def changed_settings_are_reported(c):
    c.query("SET application_name = 'first'", "BEGIN; SET DateStyle = German; SELECT date '2000-01-02'")
    c.query("ROLLBACK", "SELECT set_config('TimeZone', 'Asia/Tokyo', false)", "SET TimeZone = 'Europe/Rome'")
    c.ask(extended("SET IntervalStyle = iso_8601"), extended("RESET application_name"), SYNC)


@script(application_name="report", DateStyle="SQL, DMY", options=r"-c search_path=a,\ public --work-mem=77")
def startup_settings_hold_and_are_the_defaults(c):
    show = "SHOW application_name; SHOW DateStyle; SHOW search_path; SHOW work_mem; SELECT count(*) FROM t"
    c.query(show, "SET search_path = b; SET work_mem = 99", "RESET ALL", show, "DISCARD ALL", show)


@script()
def the_session_is_the_accounts_own(c):
    c.query("SELECT current_user, session_user, current_database(), current_setting('is_superuser')")


@script()
def notifications(listener, notifier):
    listener.query("LISTEN news", "NOTIFY news, 'to myself'")
    notifier.query("BEGIN; NOTIFY news, 'never'; ROLLBACK", "SELECT pg_notify('news', 'while idle')")
    listener.ask(until="A")
    listener.query("BEGIN")
    notifier.query("NOTIFY news, 'held back'")
    listener.query("SELECT count(*) FROM t")
    listener.ask(query("COMMIT"), until="AZ")
    listener.query("UNLISTEN *")
    notifier.query("NOTIFY news, 'unheard'")


@script()
def transactions_are_isolated(first, second):
    first.query("BEGIN ISOLATION LEVEL REPEATABLE READ")
    second.query("DELETE FROM t WHERE id = 1")
    first.query("SELECT count(*) FROM t")
    second.query("DELETE FROM t WHERE id = 2")
    first.query("SELECT count(*) FROM t", "END")


@script()
def what_came_before_terminate_is_carried_out(leaver, reader):
    leaver.ask(query("DELETE FROM t WHERE id = 1"), query("BEGIN; DELETE FROM t"), TERMINATE, until="ZZZ")
    reader.query("SELECT count(*) FROM t")


@script("57014 57014")
def cancel(c):
    c.send(query(SLEEP))
    c.cancel_until_answered()
    c.ask(extended("DELETE FROM t WHERE id = 1"), parse(SLEEP), bind(), FLUSH, until="22")
    c.send(execute(), extended("DELETE FROM t"), SYNC)
    c.cancel_until_answered()
    c.cancel()  # of nothing


@script("57014")
def statement_timeout(c):
    c.query("BEGIN", "SET LOCAL statement_timeout = 200", SLEEP, "END")


@script("57P01")
def the_engine_ends_the_session(c):
    c.query("SELECT count(*) FROM t")
    c.ask(query("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(100)"))


@script("25P03")
def the_engine_ends_an_idle_session(c):
    c.query("BEGIN; DELETE FROM t; SET idle_in_transaction_session_timeout = 50")
    c.ask()


@script("42704")
def large_objects_by_fast_path(c):
    c.query("BEGIN")
    c.ask(function_call(LO_CREATE, 4242))
    c.ask(function_call(LO_OPEN, 4242, READ_AND_WRITE))
    c.ask(function_call(LO_WRITE, 0, bytes(range(256)) * 400))
    c.ask(function_call(LO_SEEK, 0, 250, 0), function_call(LO_READ, 0, 10), until="ZZ")
    c.ask(function_call(LO_CLOSE, 0))
    c.query("SELECT length(lo_get(4242))")
    c.ask(function_call(LO_UNLINK, 4242))
    c.ask(function_call(LO_OPEN, 4242, READ_AND_WRITE))
    c.query("END")

"""Messages that break the protocol or a limit, after login."""

import pytest
from protocol.databases import BESIDE, DATABASES, OPEN, PROTECTED, on_trias
from protocol.messages import (
    CLOSED,
    SYNC,
    extended,
    function_call,
    int32,
    message,
    parse,
    query,
    rows,
    sqlstates,
)

MALFORMED = {
    "unknown type": message("?"),
    "password": message("p", b"again\0"),
    "length under 4": b"Q" + int32(3),
    "negative length": b"Q" + int32(-5),
    "query without its NUL": message("Q", b"DELETE FROM t"),
    "bytes after a query": message("Q", b"SELECT 1\0; DELETE FROM t\0"),
    "empty parse": message("P"),
    "parse short of types": message("P", b"\0DELETE FROM t\0\0\5"),
    "bind short of values": parse("DELETE FROM t WHERE id = $1") + message("B", b"\0\0\0\0\0\1" + int32(99)),
    "describe of neither kind": message("D", b"X\0"),
    "close of neither kind": message("C", b"X\0"),
    "execute without a count": message("E", b"\0"),
    "short function call": message("F", b"\0"),
}
TOO_BIG_OR_DEEP = (["54000"], ["54001"])


@pytest.fixture(scope="module")
def site(server):
    return on_trias(server)


def count(client):
    return rows(client.query("SELECT count(*) FROM t"))


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_message_is_an_error_and_runs_nothing(site, database, fault):
    with site.connect(database) as client:
        assert sqlstates(client.ask(MALFORMED[fault], SYNC)) == ["08P01"]
    with site.connect(database) as client:
        assert count(client) == [[b"3"]]


@pytest.mark.parametrize("database", [OPEN, PROTECTED])
@pytest.mark.parametrize("kind", "QPBdF")
def test_a_message_over_1_gib_is_refused_at_its_header(site, database, kind):
    with site.connect(database) as client:
        error, end = client.ask(kind.encode() + int32((1 << 30) + 1))
    assert "limit" in error.fields()["M"] and end == CLOSED


@pytest.mark.parametrize("database", DATABASES)
def test_a_parameter_may_be_larger_than_sql_may(site, database):
    with site.connect(database) as client:
        replies = client.ask(extended("SELECT length($1) FROM t WHERE id = 1", b"x" * (40 << 20)), SYNC)
    assert rows(replies) == [[b"%d" % (40 << 20)]]


@pytest.mark.parametrize("send", [query, lambda sql: extended(sql) + SYNC], ids=["simple", "extended"])
def test_sql_over_32_mib_on_a_protected_table_is_refused(site, send):
    with site.connect(PROTECTED, "analyst") as client:
        assert sqlstates(client.ask(send(f"SELECT card, '{'x' * (32 << 20)}' FROM t"))) in TOO_BIG_OR_DEEP
        assert count(client) == [[b"2"]]


@pytest.mark.parametrize("database", [OPEN, BESIDE])
def test_a_large_insert_into_an_unprotected_table_passes(site, database):
    with site.connect(database) as client:
        replies = client.query(
            f"BEGIN; INSERT INTO plain VALUES (9, '{'x' * (33 << 20)}') RETURNING length(v)"
        )
    assert rows(replies) == [[b"%d" % (33 << 20)]]


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize(
    "before, after",
    [("(", ")"), ("abs(", ")"), ("(SELECT ", ")"), ("- ", ""), ("", " + 1"), ("", "::int")],
)
def test_endless_nesting_is_an_ordinary_error(site, database, before, after):
    with site.connect(database, "analyst") as client:
        replies = client.query(f"SELECT {before * 200_000}id{after * 200_000}, card FROM t")
        # PostgreSQL's own grammar reports running out of room as a syntax error.
        assert sqlstates(replies) in (*TOO_BIG_OR_DEEP, ["42601"])
        assert count(client)


def test_a_fast_path_call_of_a_closed_function_is_refused(site, server):
    [(oid,)] = server.sql("app", "SELECT 'table_to_xml'::regproc::oid")
    [(table,)] = server.sql("app", "SELECT 't'::regclass::oid", database=PROTECTED)
    with site.connect(PROTECTED, "analyst") as client:
        assert sqlstates(client.ask(function_call(oid, table, b"\1", b"\1", b""))) == ["42501"]
        assert count(client) == [[b"2"]]

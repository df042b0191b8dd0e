"""The message patterns of drivers that other proxies have failed, on encrypted and masked columns."""

import struct

import pytest
from protocol.client import Client
from protocol.messages import (
    FLUSH,
    SYNC,
    bind,
    close_portal,
    describe_portal,
    describe_statement,
    execute,
    kinds,
    parse,
    rows,
    sqlstates,
)

CARDS = {"app": [b"1111222233334444", b"5555666677778888"], "analyst": [b"****4444", b"****8888"]}


def log_in(scene, user="app"):
    client = Client(scene.server.port)
    client.log_in(user, scene.server.passwords[user], database=scene.database)
    client.history.clear()
    return client


def described(result):
    facts = (result.fname, result.ftable, result.ftablecol, result.ftype, result.fmod, result.fsize)
    return [[fact(column) for fact in facts] for column in range(result.nfields)]


def test_unprotected_sql_is_left_alone(sealed):
    sealed["app"].execute("INSERT INTO plain VALUES (1, 'one'), (2, NULL)")
    with sealed.server.direct(sealed.database) as direct:
        ours, theirs = (
            each.execute("SELECT * FROM (SELECT * FROM plain) a") for each in (sealed["app"], direct)
        )
        assert described(ours.pgresult) == described(theirs.pgresult)
        assert ours.fetchall() == theirs.fetchall() == [(1, "one"), (2, None)]


@pytest.mark.parametrize("user", CARDS)
def test_a_result_names_its_tables_column(sealed, user):
    for query in (
        "SELECT * FROM staff",
        "SELECT s.card AS c, phone, plain.* FROM staff s, plain",
        "UPDATE staff SET name = name RETURNING phone, card",
    ):
        with sealed.server.direct(sealed.database) as direct:
            ours, theirs = (described(each.execute(query).pgresult) for each in (sealed[user], direct))
        assert [column[:3] for column in ours] == [column[:3] for column in theirs], query
    computed = sealed[user].execute("SELECT upper(card) AS card, card FROM staff").pgresult
    assert computed.ftable(0) == 0


def test_binary_values_come_back_as_they_were_sent(sealed):
    array = struct.pack("!5i", 1, 1, 23, 2, 1) + struct.pack("!3i", 4, 7, -1)
    sent = [bytes(range(16)), b"\0\xff\\", array]
    with log_in(sealed) as client:
        for source in ("", "FROM staff WHERE phone = '555-0100'"):
            query = parse(f"SELECT $1::uuid, $2::bytea, $3::int4[] {source}")
            assert rows(client.ask(query, bind(*sent, formats=[1], results=[1]), execute(), SYNC)) == [sent]


def test_npgsql_loads_types_with_two_statements(sealed):
    types = "SELECT t.oid, t.typname FROM pg_type t LEFT JOIN pg_range r ON r.rngtypid = t.oid"
    with log_in(sealed) as client:
        replies = client.query(f"SELECT version(); /* c */ {types};")
    assert kinds(replies).replace("D", "") == "TCTCZ"
    assert [b"23", b"int4"] in rows(replies)


@pytest.mark.parametrize("user", CARDS)
def test_asyncpg_describes_before_any_sync(sealed, user):
    with log_in(sealed, user) as client:
        client.ask(
            parse("SELECT phone, card FROM staff WHERE id = $1"), describe_statement(), FLUSH, until="T"
        )
        client.ask(bind("1"), execute(), SYNC)
        client.query("")
    assert kinds(client.history) == "1tT2DCZIZ"
    assert rows(client.history) == [[b"555-0100", CARDS[user][0]]]


@pytest.mark.parametrize("user", CARDS)
def test_a_node_postgres_cursor_survives_flush(sealed, user):
    with log_in(sealed, user) as client:
        query = parse("SELECT phone, card FROM staff ORDER BY id")
        client.ask(query, bind(portal="p"), describe_portal("p"), FLUSH, until="T")
        client.ask(execute("p", 1), FLUSH, until="s")
        client.ask(execute("p", 1), FLUSH, until="s")
        client.ask(close_portal("p"), SYNC)
    assert kinds(client.history) == "12TDsDs3Z"
    assert rows(client.history) == [[b"555-0100", CARDS[user][0]], [b"555-0102", CARDS[user][1]]]


@pytest.mark.parametrize("user", CARDS)
def test_a_drivers_prepared_statement_after_a_schema_change(sealed, user):
    def prepare(name):
        return parse("SELECT * FROM staff WHERE id = 1", name)

    def run(name):
        return bind(statement=name) + describe_portal() + execute() + SYNC

    with log_in(sealed, user) as client:
        assert len(rows(client.ask(prepare("old"), run("old")))[0]) == 6
        sealed.approve("ALTER TABLE staff DROP COLUMN name")
        assert sqlstates(client.ask(run("old"))) == ["0A000"]
        assert rows(client.ask(prepare("new"), run("new"))) == [
            [b"1", b"555-0100", b"100", b"x", CARDS[user][0]]
        ]

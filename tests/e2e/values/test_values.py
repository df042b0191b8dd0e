"""Values going in, coming out and being compared."""

import itertools
import re
import struct

import pytest

from . import samples
from .samples import COLUMNS
from .sides import BINARY, REFUSED, ROUNDS, TEXT, Value, set_style

ALL_COLUMNS = list(itertools.chain(*COLUMNS.values()))
INEXACT = ["float4", "float8", "numeric", "bpchar", "json", "jsonb"]
CASES = {"number": 5000, "time": 6000, "json": 1500, "string": 1000}


def random_value(rng, engine, family, target):
    """Untyped, typed or binary; sometimes malformed."""
    data = samples.text(rng, family)
    is_foreign = target.sql not in COLUMNS[family]
    is_typed = is_foreign or rng.random() < 0.5
    source = engine.type(rng.choice(COLUMNS[family])).oid if is_typed else target.oid
    value = Value(data, TEXT, source if is_typed else 0)
    if rng.random() < 0.3 and isinstance(
        sent := engine.ask("SELECT $1", Value(data, TEXT, source), result=BINARY), list
    ):
        return Value(samples.spoiled(rng, sent[0]) if rng.random() < 0.2 else sent[0], BINARY, value.source)
    return value


def cases(rng, engine, driver, family, count):
    for number in range(count * ROUNDS):
        if number % 25 == 0:
            style = set_style(engine, driver, **samples.style(rng))
        target = engine.type(
            rng.choice(COLUMNS[family] if rng.random() < 0.88 else COLUMNS["string"] + ALL_COLUMNS)
        )
        yield random_value(rng, engine, family, target), target, style


def is_excused(family, value, ours, theirs):
    """Whether another error may stand in for PostgreSQL's answer."""
    if family == "json":
        has_two_faults = (ours, theirs) in [("22P02", "22P05"), ("22003", "22P02")]
        return has_two_faults or (ours == REFUSED and re.search(rb"\d[eE][-+]?\d{10}", value.data))
    return ours == REFUSED and family == "time" and value.format == TEXT


@pytest.mark.parametrize("family", COLUMNS)
def test_stores_what_postgresql_stores(rng, engine, driver, family):
    wrong, stored, refused = [], 0, 0
    count = CASES.get(family, 300)
    for value, target, style in cases(rng, engine, driver, family, count):
        theirs, ours = engine.store(value, target), driver.convert("store", value, target)
        stored += isinstance(ours, list)
        if is_excused(family, value, ours, theirs):
            refused += isinstance(theirs, list)
        elif theirs != (ours if isinstance(ours, str) else ours[:2]):
            wrong.append(f"{value} {target.sql} {style}: {ours!s:.200} for {theirs!s:.200}")
    assert not wrong, "\n".join(wrong[:20])
    assert stored > count * ROUNDS / 3 and refused <= stored / 10


@pytest.mark.parametrize("family", [family for family in COLUMNS if family != "json"])
def test_finds_the_rows_that_postgresql_finds(rng, engine, driver, family):
    wrong, found = [], 0
    count = CASES.get(family, 300) // 2
    for value, target, style in cases(rng, engine, driver, family, count):
        if target.sql in INEXACT:
            continue
        ours = driver.convert("compare", value, target)
        if ours == REFUSED:
            continue
        # The rows hold the nearest value that fits and the value that we name, among earlier ones.
        if rng.random() < 0.1:
            engine.ask(f"DELETE FROM {target.table}")
        engine.store(value, target)
        if ours and isinstance(ours, list):
            engine.store(Value(ours[1], BINARY), target)
            found += 1
        theirs = engine.ask(f"SELECT DISTINCT v FROM {target.table} WHERE v = $1", value, result=BINARY)
        if theirs != (ours if isinstance(ours, str) else ours[1:2]):
            wrong.append(f"{value} {target.sql} {style}: {ours!s:.200} for {theirs!s:.200}")
    assert not wrong, "\n".join(wrong[:20])
    assert found > count * ROUNDS / 10


@pytest.mark.parametrize("column", ["float4", "float8"])
def test_prints_floats_with_the_same_digits(rng, engine, driver, column):
    target = engine.type(column)
    code, powers = ("!f", 38) if column == "float4" else ("!d", 308)
    values = [struct.pack(code, 10.0**power) for power in range(-powers, powers + 1)]
    for data in values + [rng.randbytes(len(values[0])) for _ in range(300 * ROUNDS)]:
        assert driver.convert("store", Value(data, BINARY), target)[:2] == engine.store(
            Value(data, BINARY), target
        )


def test_knows_every_zone_of_the_engine(engine, driver):
    target = engine.type("timestamptz")
    zones = engine.ask("SELECT name FROM pg_timezone_names WHERE name !~ '^(posix/|localtime)'")
    assert len(zones) > 300
    for zone in zones:
        set_style(engine, driver, "SQL, MDY", f"'{zone.decode()}'")
        for value in Value(b"1900-01-01 12:00"), Value(b"2090-07-01 12:00"):
            assert driver.convert("store", value, target)[:2] == engine.store(value, target), zone


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-03-10",
        "2024-03-10 +01",  # JDBC
        "2024-03-10 -03:30",
        "0044-03-15 BC +00",
        "2024-03-10 02:30:00.123456789-05",
        "0044-03-15 12:00:00+00:53:28 BC",
        "2024-03-10T02:30:00.123+05:30",  # node-postgres
        "0044-03-15T12:00:00.000+00:00 BC",
        "2024-03-10T02:30:00.000Z",
        "2024-03-10T02:30:00.000001",  # psycopg 2
        "2024-03-10 02:30:00+00:00",  # psycopg 3
        "10000-01-01 00:00:00+00",  # pg_dump
        "-infinity",
        "2024-03-10 02:30 Europe/Paris",
        "3/10/2024 2:30 PM",
    ],
)
def test_never_refuses_what_drivers_send(engine, driver, spelling):
    set_style(engine, driver, zone="'America/New_York'")
    for target in map(engine.type, ["date", "timestamp", "timestamptz"]):
        value = Value(spelling.encode())
        assert driver.convert("store", value, target)[:2] == engine.store(value, target)


@pytest.mark.parametrize(
    "command, text, source, column",
    [
        ("store", "now", None, "timestamptz"),
        ("store", "January 8, 1999", None, "date"),
        ("store", "1/8/99", None, "date"),
        ("store", "2024-03-10 12:00 PST", None, "timestamptz"),
        ("store", "2024-03-10 12:00 UTC+3", None, "timestamptz"),
        ("store", "[" * 1001 + "]" * 1001, None, "jsonb"),
        ("store", "[" + "1e100000," * 400 + "1]", None, "jsonb"),
        ("store", "1 day", "interval", "text"),
        ("compare", "a", "bpchar", "varchar"),
        ("compare", "9007199254740992", "float8", "int8"),
        ("compare", "2024-03-10 03:30-04", "timestamptz", "timestamp"),
        ("compare", "1", None, "numeric"),
        ("compare", "1", None, "float8"),
        ("compare", "1", None, "jsonb"),
    ],
    ids=lambda part: str(part)[:20],
)
def test_refuses_what_it_cannot_do_exactly(engine, driver, command, text, source, column):
    set_style(engine, driver, zone="'America/New_York'")
    value, target = Value(text.encode(), TEXT, engine.type(source).oid if source else 0), engine.type(column)
    assert isinstance(engine.store(value, target), list)
    assert driver.convert(command, value, target) == REFUSED


@pytest.mark.parametrize("zone", ["../../../etc/passwd", "/dev/zero", "localtime", "Nowhere/Land", ""])
def test_refuses_a_zone_that_it_does_not_know(engine, driver, zone):
    driver.ask("style", "ISO, MDY", zone, "hex", 1)
    assert driver.convert("store", Value(b"2024-01-01"), engine.type("timestamptz")) == REFUSED


def test_rejects_nul_in_text(engine, driver):
    for column in ALL_COLUMNS:
        assert driver.convert("store", Value(b"1\0"), engine.type(column)) == "22021"
    assert driver.convert("store", Value(b'"\\u0000"'), engine.type("jsonb")) == "22P05"


def test_writes_the_documented_plaintext(engine, driver):
    for column, text, plaintext in [
        ("int2", "-2", struct.pack("!q", -2)),
        ("char(4)", "a ", b"a"),
        ("bpchar", "a ", b"a "),
        ("jsonb", '{"b":1.0,"a":2e1}', b'{"a": 20, "b": 1.0}'),
        ("numeric(10,2)", "1.5", struct.pack("!6H", 2, 0, 0, 2, 1, 5000)),
        ("date", "2000-01-02", struct.pack("!i", 1)),
    ]:
        assert driver.convert("store", Value(text.encode()), engine.type(column))[2] == plaintext


def test_reports_plaintext_that_does_not_fit(engine, driver):
    for column, plaintext in [
        ("int2", struct.pack("!q", 40000)),
        ("int4", b"1234"),
        ("bool", b"\2"),
        ("text", b"\xff"),
        ("char(1)", b"ab"),
        ("numeric", b"\0\1\0\0\0\0\0\0"),
        ("numeric(4,4)", struct.pack("!5H", 1, 0, 0, 4, 1)),
        ("float8", b"1234"),
        ("date", b"\x7f\xff\xff\xfe"),
        ("timestamptz", b"\x80\0\0\0\0\0\0\1"),
        ("uuid", b"short"),
        ("jsonb", b""),
    ]:
        assert driver.ask("show", plaintext, *engine.type(column)[1:]) == "XX001", column


def test_joinable_columns_are_equal_when_their_plaintext_is(engine, driver):
    spellings = [b"1", b"1 ", b"100", b"100.0", b"0", b"NaN", b"2000-01-01", b"2000-01-01 00:00:01"]
    plaintexts = {}
    for target in map(engine.type, ALL_COLUMNS):
        for value in map(Value, spellings):
            if isinstance(ours := driver.convert("store", value, target), list):
                engine.store(value, target)
                plaintexts.setdefault(target, []).append(ours[2])
    joinable = set()
    for left, right in itertools.product(plaintexts, repeat=2):
        if driver.ask("joinable", *left[1:], *right[1:]) == [b"t"]:
            joinable.add((left.sql, right.sql))
            equal = sum(a == b for a in plaintexts[left] for b in plaintexts[right])
            theirs = engine.ask(f"SELECT count(*) FROM {left.table} a JOIN {right.table} b ON a.v = b.v")
            assert theirs == [str(equal * 4).encode()], (left, right)  # store() inserts twice
    assert {("int2", "int8"), ("text", "char(4)"), ("numeric(10,2)", "numeric(30,2)")} <= joinable

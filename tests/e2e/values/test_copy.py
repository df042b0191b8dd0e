"""COPY of a table of text, against COPY through Trias of a twin whose converted columns are bytea."""

import struct

import pytest

from . import samples
from .sides import BINARY, REFUSED, ROUNDS, Value

LAYOUTS = ["1", "01", "101", "110"]  # 1 for a converted column
PIECES = [
    "a",
    "é",
    ",",
    "|",
    "\t",
    '"',
    "'",
    "\\",
    ".",
    "\\.",
    "N",
    "\\N",
    "nil",
    "\n",
    "\r",
    "\b",
    "x4",
    "1",
    " ",
]
RAW_PIECES = (
    PIECES
    + ["\\n", "\\101", "\\x41", "\\xg", "\\303\\251", "\\0", '""', '"a\n"', "\r\n", "\\.\n"]
    + ["b"] * 20
)


@pytest.fixture(autouse=True)
def tables(engine):
    for layout in LAYOUTS:
        for table, kind in ("plain", "text"), ("twin", "bytea"):
            columns = (f"{name} {kind if flag == '1' else 'text'}" for name, flag in zip("abc", layout))
            engine.connection.execute(f"CREATE TEMP TABLE {table}_{layout} ({', '.join(columns)})")


def random_options(rng, form, is_from):
    choices = []
    if form != "binary":
        choices += ["DELIMITER '|'", rng.choice(["NULL 'nil'", "NULL ''"]), "HEADER"]
    if form == "csv":
        choices += [rng.choice(["QUOTE ''''", "QUOTE 'x'"]), "ESCAPE '\\'"]
        choices += (
            ["FORCE_NULL (a)", "FORCE_NOT_NULL (a)"]
            if is_from
            else ["FORCE_QUOTE " + rng.choice(["*", "(a)"])]
        )
    return "(" + ", ".join([f"FORMAT {form}"] + [choice for choice in choices if rng.random() < 0.3]) + ")"


def fill(rng, engine, layout):
    engine.connection.execute(f"DELETE FROM plain_{layout}; DELETE FROM twin_{layout}")
    for _ in range(rng.randint(0, 3)):
        row = [
            Value(None if rng.random() < 0.2 else samples.pieces(rng, PIECES, 3).encode(), BINARY)
            for _ in layout
        ]
        for table in "plain", "twin":
            marks = ", ".join(f"${number + 1}" for number in range(len(layout)))
            assert engine.ask(f"INSERT INTO {table}_{layout} VALUES ({marks})", *row) == []


def load(engine, table, options, data):
    engine.ask(f"DELETE FROM {table}")
    return engine.copy_in(f"COPY {table} FROM STDIN {options}", data) or engine.ask(
        f"TABLE {table}", result=BINARY
    )


def cut(rng, data):
    places = sorted(rng.choices(range(len(data) + 1), k=rng.choice([0, 2, 2 * len(data)])))
    return [data[start:end] for start, end in zip([0] + places, places + [len(data)])]


def random_data(rng, engine, layout, form, options):
    if form == "binary" or ("FORCE" not in options and rng.random() < 0.4):
        fill(rng, engine, layout)
        data = b"".join(engine.copy_out(f"COPY plain_{layout} TO STDOUT {options}"))
        return rng.choice([data, data, samples.spoiled(rng, data), data[: rng.randint(0, len(data))]])
    delimiter = "|" if "DELIMITER" in options else "," if form == "csv" else "\t"
    newline = rng.choice(["\n", "\n", "\r\n", "\r"])
    lines = [
        delimiter.join(samples.pieces(rng, RAW_PIECES, 2) for _ in layout) for _ in range(rng.randint(0, 3))
    ]
    return (newline.join(lines) + rng.choice(["", newline, f"{newline}\\.{newline}more"])).encode()


@pytest.mark.parametrize("form", ["text", "csv", "binary"])
def test_loads_the_same_rows(rng, engine, driver, form):
    loaded = 0
    for _ in range(600 * ROUNDS):
        layout, options = rng.choice(LAYOUTS), random_options(rng, form, True)
        data = random_data(rng, engine, layout, form, options)
        theirs = load(engine, f"plain_{layout}", options, data)
        ours = driver.ask("copy", f"COPY t FROM STDIN {options}", layout, *cut(rng, data))
        if isinstance(ours, list):
            ours = load(engine, f"twin_{layout}", options, b"".join(ours))
            loaded += isinstance(ours, list) and len(ours) > 0
        # With two faults, the engine may meet bad encoding in a column that passes unread.
        assert ours == theirs or (ours in ("22P04", "54000") and theirs == "22021"), (layout, options, data)
    assert loaded > 100 * ROUNDS


@pytest.mark.parametrize("form", ["text", "csv", "binary"])
def test_sends_the_same_messages(rng, engine, driver, form):
    for _ in range(200 * ROUNDS):
        layout, options = rng.choice(LAYOUTS), random_options(rng, form, False)
        fill(rng, engine, layout)
        theirs = engine.copy_out(f"COPY plain_{layout} TO STDOUT {options}")
        messages = engine.copy_out(f"COPY twin_{layout} TO STDOUT {options}")
        assert driver.ask("copy", f"COPY t TO STDOUT {options}", layout, *messages) == theirs + [b""], options
        ours = driver.ask("copy", f"COPY t TO STDOUT {options}", layout, *cut(rng, b"".join(messages)))
        assert b"".join(ours) == b"".join(theirs), options


def test_holds_back_what_is_not_a_whole_row(driver):
    assert driver.ask("copy", "COPY t FROM STDIN", "01", "a\tb", "\nc", "\td") == [
        b"",
        b"a\t\\\\x62\n",
        b"",
        b"c\t\\\\x64",
    ]
    assert driver.ask("copy", "COPY t FROM STDIN", "1", "\\.\nsecret\n", "secret\n") == [b"\\.\n", b"", b""]


def test_passes_a_binary_header_with_an_extension(driver):
    data = b"PGCOPY\n\xff\r\n\0" + struct.pack("!ii2shi1s", 1, 2, b"..", 1, 1, b"a")
    assert b"".join(driver.ask("copy", "COPY t FROM STDIN BINARY", "1", data[:20], data[20:])) == data


OPTIONS = """
FORMAT csv; FORMAT binary; FORMAT 'CSV'; FORMAT; FREEZE false; FREEZE maybe; HEADER; HEADER 0; HEADER 2;
HEADER 'On'; HEADER false; HEADER match; DELIMITER ','; DELIMITER 'ab'; DELIMITER 'n'; DELIMITER E'\\n';
DELIMITER '"'; NULL ','; NULL '"'; NULL E'\\r'; QUOTE ''; QUOTE '|'; ESCAPE 'é'; ESCAPE '|';
FORCE_QUOTE *; FORCE_QUOTE (a); FORCE_QUOTE (c); FORCE_QUOTE a; FORCE_NULL (a, a); FORCE_NULL *;
FORCE_NULL (b); FORCE_NOT_NULL (a); FORCE_NOT_NULL (c); ENCODING 'utf-8'; OIDS
"""


def test_rejects_the_same_options(engine, driver):
    def outcomes(options, is_from):
        sql = f"COPY plain_101 (a, b) {'FROM STDIN' if is_from else 'TO STDOUT'} {options}"
        data = b"PGCOPY\n\xff\r\n" + bytes(9) if "binary" in options else b"a\tb\n" * ("match" in options)
        data = data.replace(b"\t", b"," if "csv" in options or "DELIMITER ','" in options else b"\t")
        answers = driver.ask("copy", sql, "10", data), engine.copy_in(
            sql, data
        ) if is_from else engine.copy_out(sql)
        return [answer if isinstance(answer, str) else None for answer in answers]

    choices = [option.strip() for option in OPTIONS.split(";")]
    for option in choices:
        for options in f"({option})", f"(FORMAT csv, {option})", f"(FORMAT binary, {option})":
            for is_from in True, False:
                ours, theirs = outcomes(options, is_from)
                assert ours == theirs, options
    for options in (
        "CSV HEADER QUOTE AS '|' FORCE NOT NULL a, b",
        "WITH DELIMITER ',' NULL AS ''",
        "(HEADER 1)",
    ):
        assert outcomes(options, True) == [None, None]
    assert outcomes("(ENCODING 'latin1')", True) == [REFUSED, None]

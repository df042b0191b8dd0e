"""Random spellings of values, most of them valid and many at the edges of their types."""

import json
import struct

COLUMNS = {
    "string": ["text", "varchar", "varchar(3)", "varchar(40)", "char(1)", "char(4)", "char(40)", "bpchar"],
    "number": ["int2", "int4", "int8", "float4", "float8", "numeric", "numeric(5)", "numeric(10,2)"]
    + ["numeric(4,4)", "numeric(3,-2)", "numeric(2,5)", "numeric(38,10)", "numeric(30,2)"],
    "time": ["date", "timestamp", "timestamptz", "timestamp(0)", "timestamp(5)", "timestamptz(3)"],
    "json": ["json", "jsonb"],
    "bool": ["bool"],
    "bytea": ["bytea"],
    "uuid": ["uuid"],
}
DATE_STYLES = [
    f"{form}, {order}" for form in ("ISO", "SQL", "Postgres", "German") for order in ("MDY", "DMY", "YMD")
]
ZONE_NAMES = ["America/New_York", "Europe/Dublin", "Asia/Kolkata", "Australia/Lord_Howe", "Pacific/Apia"]
ZONE_NAMES += ["America/Sao_Paulo", "Africa/Casablanca", "Etc/GMT+5", "America/Nuuk", "Asia/Shanghai"]
ZONES = [f"'{name}'" for name in ZONE_NAMES] + [
    "'utc'",
    "'EST5EDT'",
    "'GMT-05:30'",
    "'+05:30'",
    "'UTC+3'",
    "-7",
    "5.75",
]
ZONES += ["INTERVAL '-08:00' HOUR TO MINUTE", "'X-100'", "'CET-1CEST,M3.5.0,M10.5.0/3'", "'ABC5DEF'"]
ZONES += ["'<+1030>-10:30<+11>-11,M10.1.0,M4.1.0'", "'<A very long name>2'"]
# Days on which clocks changed in one of those zones.
CHANGES = [(2024, 3, 10), (2024, 11, 3), (2024, 3, 31), (2024, 10, 27), (2011, 12, 30), (2018, 11, 4)]
CHANGES += [(2024, 10, 6), (2024, 4, 7), (1883, 11, 18), (2424, 3, 10), (1624, 11, 3), (2018, 2, 17)]


def style(rng):
    return {
        "date_style": rng.choice(DATE_STYLES + ["ISO, MDY"] * 6),
        "zone": rng.choice(ZONES),
        "bytea": rng.choice(["hex", "escape"]),
        "digits": rng.choice([1, 1, 3, 0, -3, -15]),
    }


def pieces(rng, choices, most):
    return "".join(rng.choices(choices, k=rng.randint(0, most)))


def string(rng):
    return pieces(rng, ["a", "B", " ", " ", "é", "中", "😀", "@", "@x.org", "\t", "\n", "\\", "\u2003"], 6)


def number(rng):
    sign = rng.choice(["", "", "-", "+"])
    bits = rng.choice([15, 24, 31, 53, 63, 64])
    return rng.choice(
        [
            f"{sign}{rng.randint(0, 1200)}",
            f"{sign}{rng.randint(0, 1200) / 8}",
            f"{sign}{2**bits + rng.randint(-2, 1)}{rng.choice(['', '', '.5', '.49'])}",
            f"{sign}{pieces(rng, '0123456789', 9)}.{pieces(rng, '0123456789', 12)}",
            f"{sign}{pieces(rng, '999950', 9)}.{pieces(rng, '0999945', 6)}",
            f"{sign}0.000{pieces(rng, '0199', 5)}",
            f"{sign}{rng.randint(0, 99)}{rng.choice('eE')}{rng.randint(-30, 30)}",
            f"{sign}{rng.random()}e{rng.choice([-330, -323, -308, -45, -38, 38, 39, 308, 309])}",
            repr(struct.unpack("d", rng.randbytes(8))[0]),
            sign
            + rng.choice(["NaN", "inf", "Infinity", "0", "0.00", "0x1p4", "1e23", "1e 2", "1e9999999999"]),
            rng.choice(["1e131071", "1e131072", "1e-16383", "1e-16384", "0e200000"]) if bits == 64 else "7",
        ]
    )


def time(rng):
    if rng.random() < 0.04:
        return rng.choice(["infinity", "-Infinity", "epoch", "", "soon"])
    year = rng.choice([rng.randint(1, 9999), rng.randint(1880, 2100), rng.choice([0, 1, 1999, 2000, 100000])])
    era = rng.choice([""] * 8 + [" BC", " ad"])
    year, month, day = rng.choice([(year, rng.randint(1, 12), rng.randint(1, 31)), rng.choice(CHANGES)])
    if rng.random() < 0.06:
        edges = [(294276, 12, 31, ""), (294277, 1, 1, ""), (5874897, 12, 31, ""), (5874898, 1, 1, "")]
        year, month, day, era = rng.choice(edges + [(4714, 11, 24, " BC"), (4714, 11, 23, " BC")])
    date = rng.choice(
        [f"{year:04}-{month:02}-{day:02}"] * 9
        + [f"{year:04}/{month}/{day}", f"{year:04}{month:02}{day:02}", f"{month:02}/{day:02}/{year:04}"]
        + [f"{day}.{month}.{year:04}", f"{year:03}.{month}.{day}", f"{day}-{month}-{year:04}"]
    )
    clock = (
        f"{rng.choice([0, 1, 2, 3, 12, rng.randint(0, 25)]):02}:{rng.choice([0, 30, rng.randint(0, 60)]):02}"
    )
    clock += rng.choice(["", ":00", f":{rng.randint(0, 61):02}", f":59.{pieces(rng, '0123455999', 8)}5"])
    clock = rng.choice(
        [clock] * 8 + ["23:59:59.9999995", "23:59:59.6", "24:00:00", "23:59:60", clock + " PM"]
    )
    clock = rng.choice(["", f" {clock}", f" {clock}", f"T{clock}"])
    offset = rng.choice("+-") + rng.choice(
        ["00", "05", "5", "05:30", "0800", "04:56:02", "15:59", "16", "530"]
    )
    zone = rng.choice(
        ["", "", "", offset, f" {offset}", "Z" if clock else "", " UTC", f" {rng.choice(ZONE_NAMES)}"]
    )
    return date + clock + rng.choice([zone + era, era + zone])


def document(rng, depth=0):
    kind = rng.randrange(4 if depth > 3 else 7)
    space = pieces(rng, " \n\t", 1)
    if kind == 0:
        return rng.choice(["true", "false", "null", "-0", "-0.0", "1E+2", "1.50e-3", "12e400", "1" * 30])
    if kind == 1:
        return json.dumps(rng.choice([rng.randint(-999, 999), rng.random() * 10 ** rng.randint(-20, 20)]))
    if kind == 2:
        return json.dumps(string(rng), ensure_ascii=rng.random() < 0.5)
    if kind == 3:
        escapes = ["\\/", "\\b", "\\u001f", "\\u007f", '\\"', "\\\\", "ud", "\\u00e9", "\\ud83d\\uDE00"] * 6
        return '"' + pieces(rng, escapes + ["\\u0000", "\\ud83d", "\\ude00"], 3) + '"'
    items = [document(rng, depth + 1) for _ in range(rng.randint(0, 4))]
    if kind == 4:
        return f"[{space}{','.join(items)}]"
    keys = ["a", "b", "aa", "", "é", "\\u0061", "B", "\\n", "zz"]
    return "{" + ",".join(f'"{rng.choice(keys)}"{space}:{item}' for item in items) + "}"


def boolean(rng):
    word = rng.choice(["true", "FALSE", "Yes", "no", "on", "OFF", "1", "0"])
    return word[: rng.randint(1, 6)]


def bytea(rng):
    hexadecimal = "\\x" + rng.randbytes(rng.randint(0, 5)).hex(" ").replace(" ", rng.choice(["", "\n"]))
    return rng.choice(
        [hexadecimal, pieces(rng, ["a", "é", "\\\\", "\\000", "\\377", "\\177", "'", "\\400"], 4)]
    )


def uuid(rng):
    digits = "".join(rng.randbytes(2).hex() + rng.choice(["", "-"]) for _ in range(7)) + "09aF"
    return rng.choice([digits, digits.upper(), f"{{{digits}}}"])


SPELLINGS = dict(zip(COLUMNS, [string, number, time, document, boolean, bytea, uuid]))


def spoiled(rng, data):
    """With one small change."""
    at = rng.randint(0, len(data))
    added = rng.choice([b"", bytes([rng.choice(b' \t-+.:/,"\\019eTZx}]\x7f\xff\xc3')]), b"\xed\xa0\x80"])
    return data[:at] + added + data[at + rng.randint(0, 1) :]


def text(rng, family):
    data = SPELLINGS[family](rng).encode()
    return rng.choice([data] * 7 + [b" " + data + b"\n", spoiled(rng, data), spoiled(rng, data)])

"""Prints the nanoseconds that each conversion takes, and those that pgcrypto takes for one value."""

import time

from harness import Postgres

from .sides import Driver, Engine, Value, set_style

VALUES = {
    "text": "someone.else@example.org",
    "int4": "1234567",
    "numeric(12,2)": "1234567.89",
    "float8": "1234567.89",
    "date": "2024-03-10",
    "timestamp": "2024-03-10 12:34:56.789012",
    "timestamptz": "2024-03-10 12:34:56.789012",
    "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "jsonb": '{"name": "Ada", "id": 7, "tags": ["a", "b"]}',
}
PGCRYPTO_ROWS = 50_000


def time_copy(driver, form, delimiter, backslash):
    text = VALUES["text"]
    rows = {"FROM STDIN": text, "TO STDOUT": f"{backslash}x{text.encode().hex()}"}
    for direction, field in rows.items():
        row = delimiter.join(["1234567", field, "2024-03-10"]) + "\n"
        yield int(driver.ask("time_copy", f"COPY t {direction} (FORMAT {form})", "010", row)[0])


def time_pgcrypto(connection):
    connection.execute("CREATE EXTENSION pgcrypto")
    for sql in (
        f"CREATE TEMP TABLE t AS SELECT pgp_sym_encrypt('{VALUES['text']}', 'key', 's2k-mode=1') v "
        f"FROM generate_series(1, {PGCRYPTO_ROWS})",
        "SELECT count(pgp_sym_decrypt(v, 'key')) FROM t",
    ):
        start = time.perf_counter_ns()
        connection.execute(sql)
        yield (time.perf_counter_ns() - start) // PGCRYPTO_ROWS


def main(connection):
    engine, driver = Engine(connection), Driver()
    set_style(engine, driver, zone="'America/New_York'")
    print("what", "in", "out", sep="\t")
    for column, text in VALUES.items():
        print(column, *map(int, driver.convert("time", Value(text.encode()), engine.type(column))), sep="\t")
    print("COPY text", *time_copy(driver, "text", "\t", "\\\\"), sep="\t")
    print("COPY csv", *time_copy(driver, "csv", ",", "\\"), sep="\t")
    print("pgcrypto", *time_pgcrypto(connection), sep="\t")
    driver.close()


if __name__ == "__main__":
    postgres = Postgres()
    try:
        main(postgres.connect())
    finally:
        postgres.remove()

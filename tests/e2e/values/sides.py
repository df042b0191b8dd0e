"""The two sides of a comparison. Each answers with a list of values, or with an SQLSTATE."""

import os
import subprocess
from typing import NamedTuple

from harness import TRIAS
from psycopg import pq

SEED = os.environ.get("TRIAS_SEED", "1")
ROUNDS = int(os.environ.get("TRIAS_ROUNDS", "1"))
TEXT, BINARY = 0, 1
REFUSED = "0A000"


class Type(NamedTuple):
    sql: str
    oid: int
    typmod: int

    @property
    def table(self):
        return f'"{self.sql}"' if "(" in self.sql else f'"{self.sql} values"'


class Value(NamedTuple):
    data: bytes
    format: int = TEXT
    source: int = 0


def encoded(value):
    return value if isinstance(value, bytes) else str(value).encode()


class Driver:
    def __init__(self):
        self.process = subprocess.Popen(
            [TRIAS.with_name("values_driver")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, *fields):
        print(*("\\x" + encoded(field).hex() for field in fields), file=self.process.stdin, flush=True)
        words = self.process.stdout.readline().split()
        assert words, f"the driver ended on {fields}"
        results = [bytes.fromhex(word[2:]) for word in words[1:]]
        return results if words[0] == "ok" else results[0].decode()

    def convert(self, command, value, target):
        return self.ask(command, *value, target.oid, target.typmod)

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0


class Engine:
    def __init__(self, connection):
        self.connection = connection
        self.raw = connection.pgconn
        self.raw.nonblocking = 0
        self._types = {}

    def outcome(self, result):
        if result.status == pq.ExecStatus.FATAL_ERROR:
            return result.error_field(pq.DiagnosticField.SQLSTATE).decode()
        return [result.get_value(r, c) for r in range(result.ntuples) for c in range(result.nfields)]

    def ask(self, sql, *values, result=TEXT):
        data, formats, sources = map(list, zip(*values)) if values else (None, None, None)
        return self.outcome(self.raw.exec_params(sql.encode(), data, sources, formats, result))

    def both_formats(self, sql, *values):
        text = self.ask(sql, *values)
        return text if isinstance(text, str) else text + self.ask(sql, *values, result=BINARY)

    def type(self, sql):
        """Also makes a table with one column, v, of that type."""
        if sql not in self._types:
            table = Type(sql, 0, 0).table
            self.connection.execute(f"CREATE TEMP TABLE {table} (v {sql})")
            result = self.raw.exec_(f"TABLE {table}".encode())
            self._types[sql] = Type(sql, result.ftype(0), result.fmod(0))
        return self._types[sql]

    def store(self, value, target):
        return self.both_formats(f"INSERT INTO {target.table} VALUES ($1) RETURNING v", value)

    def copy_in(self, sql, data):
        result = self.raw.exec_(sql.encode())
        if result.status != pq.ExecStatus.COPY_IN:
            return self.outcome(result)
        self.raw.put_copy_data(data)
        self.raw.put_copy_end()
        return self._end_copy([])

    def copy_out(self, sql):
        """The messages, which hold a row each."""
        result = self.raw.exec_(sql.encode())
        if result.status != pq.ExecStatus.COPY_OUT:
            return self.outcome(result)
        messages = []
        while (received := self.raw.get_copy_data(0))[0] > 0:
            messages.append(bytes(received[1]))
        return self._end_copy(messages)

    def _end_copy(self, success):
        (result,) = iter(self.raw.get_result, None)
        return self.outcome(result) or success


def set_style(engine, driver, date_style="ISO, MDY", zone="'UTC'", bytea="hex", digits=1):
    """`zone` is SQL. The driver gets the settings as the engine reports them."""
    engine.connection.execute(
        f"SET DateStyle = '{date_style}'; SET TIME ZONE {zone}; "
        f"SET bytea_output = {bytea}; SET extra_float_digits = {digits}"
    )
    reported = engine.connection.info.parameter_status
    driver.ask("style", reported("DateStyle"), reported("TimeZone"), bytea, digits)
    return reported("DateStyle"), reported("TimeZone"), bytea, digits

"""Drives proxy/convert alone, through tests/drivers/convert.cpp, on a plain PostgreSQL."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any

from .postgres import Postgres
from .processes import TRIAS, environment

FORMS = ["plain", "open_to_engine", "deterministic", "randomized"]

# The driver seals by flipping every bit of a value's binary form. `unflip` undoes that in SQL.
STAND_INS = """
CREATE EXTENSION amcheck;
CREATE SCHEMA trias_private;
CREATE DOMAIN trias_private.slot_1 AS bytea;
CREATE DOMAIN trias_private.slot_2 AS bytea;
CREATE DOMAIN trias_private.slot_3 AS text;
CREATE FUNCTION unflip(sealed bytea) RETURNS bytea LANGUAGE sql IMMUTABLE STRICT
  RETURN decode(translate(encode(sealed, 'hex'), '0123456789abcdef', 'fedcba9876543210'), 'hex');
"""

CHECK_FILES = """
SELECT count(*) FILTER (WHERE msg IS NOT NULL),
  (SELECT count(bt_index_parent_check(i.oid, true, true)::text) FROM pg_class i
   WHERE relkind = 'i' AND relam = (SELECT oid FROM pg_am WHERE amname = 'btree') AND i.oid >= 16384
     AND (SELECT indisvalid FROM pg_index WHERE indexrelid = i.oid))
FROM pg_class c, verify_heapam(c.oid, check_toast => true) WHERE relkind IN ('r', 't') AND c.oid >= 16384
"""


@dataclass
class Change:
    table: str
    column: str
    type: str
    declared: str = "text"
    form: str = "plain"
    flip: bool = False


def widen(table: str, column: str) -> Change:
    return Change(table, column, "bigint", "integer")


def seal(table: str, column: str, declared: str = "text", form: str = "deterministic") -> Change:
    return Change(table, column, "trias_private.slot_1", declared, form, flip=True)


class Failure(Exception):
    def __init__(self, sqlstate: str, message: str) -> None:
        super().__init__(f"{sqlstate}: {message}")
        self.sqlstate = sqlstate


class Driver:
    def __init__(self, postgres: Postgres, database: str, *changes: Change) -> None:
        with postgres.connect(database) as connection:
            described = [
                {
                    **vars(change),
                    "table": connection.execute("SELECT %s::regclass::oid", [change.table]).fetchall()[0][0],
                    "form": FORMS.index(change.form),
                }
                for change in changes
            ]
        self._process = subprocess.Popen(
            [TRIAS.parent / "convert_driver", postgres.url(database), json.dumps(described)],
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, command: str) -> Any:
        assert self._process.stdin and self._process.stdout
        print(command, file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        if "sqlstate" in reply:
            raise Failure(reply["sqlstate"], reply["message"])
        return reply["result"]

    def finish(self) -> int:
        """Converts as the proxy does, and says how many cut-overs that took."""
        for attempt in range(1, 50):
            self("catch_up")
            try:
                if self("cut_over"):
                    return attempt
            except Failure as failure:
                if failure.sqlstate not in ("55P03", "40P01"):
                    raise
        raise TimeoutError("no cut-over succeeded")

    def kill(self) -> None:
        self._process.kill()
        self._process.communicate()

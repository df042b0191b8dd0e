"""Runs each statement on sealed columns and on plain ones, in the extension's own tests."""

from collections.abc import Iterable
from typing import Any

import psycopg

from .sealed import SealedDatabase
from .server import Connection


def outcome(connection: Connection, statement: str, parameters: Any = None, binary: bool = False) -> object:
    """The rows as they are on the wire, or the error."""
    try:
        result = connection.execute(statement, parameters, binary=binary).pgresult
    except psycopg.Error as error:
        # These name the operands' types.
        about_types = str(error.sqlstate).startswith("42")
        return "refused" if about_types else (error.sqlstate, error.diag.message_primary)
    assert result is not None
    return [
        [result.get_value(row, field) for field in range(result.nfields)] for row in range(result.ntuples)
    ]


class Twins:
    """`t` is the plain table in one session, and the sealed one in the other."""

    def __init__(self, sealed: SealedDatabase) -> None:
        self.plain, self.sealed = sealed.connect(), sealed.connect()
        for schema, connection in (("plain", self.plain), ("sealed", self.sealed)):
            connection.execute(
                f"CREATE SCHEMA {schema}; SET search_path = {schema}; SET timezone = 'America/New_York'"
            )

    def differences(self, statements: Iterable[str], **options: Any) -> list[str]:
        pairs = (
            (statement, outcome(self.plain, statement, **options), outcome(self.sealed, statement, **options))
            for statement in statements
        )
        return [str(pair)[:300] for pair in pairs if pair[1] != pair[2]]

    def agree(self, *statements: str, **options: Any) -> None:
        differences = self.differences(statements, **options)
        assert not differences, "\n".join(differences)

    def run(self, statement: str) -> None:
        for connection in (self.plain, self.sealed):
            connection.execute(statement)

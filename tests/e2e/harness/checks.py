"""What the policy's tests ask of a connection."""

import re
from typing import Any

import psycopg

from .server import Connection


def rows(connection: Connection, statement: str, parameters: Any = None) -> list[Any]:
    return connection.execute(statement, parameters).fetchall()


def value(connection: Connection, statement: str, parameters: Any = None) -> Any:
    ((only,),) = rows(connection, statement, parameters)
    return only


def failure(connection: Connection, statement: str, parameters: Any = None) -> psycopg.Error:
    try:
        connection.execute(statement, parameters)
    except psycopg.Error as error:
        return error
    raise AssertionError(f"this should have failed: {statement}")


def refusal(connection: Connection, statement: str, sqlstate: str = "42501") -> str:
    """The message of a refusal that has a way forward and leaves the connection usable."""
    error = failure(connection, statement)
    assert error.sqlstate == sqlstate, error
    assert error.diag.message_hint, error
    assert value(connection, "SELECT 1") == 1
    return str(error.diag.message_primary)


def digest_for(connection: Connection, statement: str) -> str:
    """The digest by which a refused statement can be approved."""
    message = refusal(connection, statement)
    found = re.search(r"sha256:[0-9a-f]{64}", message)
    assert found, message
    return found[0]


def all_fields(error: psycopg.Error) -> str:
    fields = ("message_primary", "message_detail", "message_hint", "context", "internal_query")
    return " ".join(getattr(error.diag, field) or "" for field in fields)


def copy_out(connection: Connection, statement: str) -> str:
    with connection.cursor().copy(statement) as copy:
        return b"".join(copy).decode()


def copy_in(connection: Connection, statement: str, data: str | bytes) -> int:
    cursor = connection.cursor()
    with cursor.copy(statement) as copy:
        copy.write(data)
    return cursor.rowcount

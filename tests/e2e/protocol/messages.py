"""Builds a client's messages and decodes a server's. Text is sent as UTF-8, and bytes as they are."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Text = str | bytes
VERSION_3 = 3 << 16
CANCEL_CODE = 80877102
FIRST_USER_OID = 16384


def raw(text: Text) -> bytes:
    return text.encode() if isinstance(text, str) else text


def string(text: Text) -> bytes:
    return raw(text) + b"\0"


def int32(number: int) -> bytes:
    return struct.pack("!i", number)


def counted(code: str, numbers: Sequence[int]) -> bytes:
    return struct.pack(f"!H{len(numbers)}{code}", len(numbers), *numbers)


def values(items: Sequence[Text | None]) -> bytes:
    encoded = (int32(-1) if item is None else int32(len(raw(item))) + raw(item) for item in items)
    return struct.pack("!H", len(items)) + b"".join(encoded)


def message(kind: str, body: bytes = b"") -> bytes:
    return kind.encode() + int32(len(body) + 4) + body


def packet(code: int, body: bytes = b"") -> bytes:
    return message("", int32(code) + body)


def startup(parameters: Mapping[str, Text], version: int = VERSION_3) -> bytes:
    return packet(version, b"".join(string(name) + string(parameters[name]) for name in parameters) + b"\0")


def query(sql: Text) -> bytes:
    return message("Q", string(sql))


def parse(sql: Text, name: Text = "", types: Sequence[int] = ()) -> bytes:
    return message("P", string(name) + string(sql) + counted("I", types))


def bind(
    *parameters: Text | None,
    statement: Text = "",
    portal: Text = "",
    formats: Sequence[int] = (),
    results: Sequence[int] = (),
) -> bytes:
    names = string(portal) + string(statement)
    return message("B", names + counted("h", formats) + values(parameters) + counted("h", results))


def describe_statement(name: Text = "") -> bytes:
    return message("D", b"S" + string(name))


def describe_portal(name: Text = "") -> bytes:
    return message("D", b"P" + string(name))


def execute(portal: Text = "", rows: int = 0) -> bytes:
    return message("E", string(portal) + int32(rows))


def close_statement(name: Text = "") -> bytes:
    return message("C", b"S" + string(name))


def close_portal(name: Text = "") -> bytes:
    return message("C", b"P" + string(name))


def extended(sql: Text, *parameters: Text | None) -> bytes:
    """What a driver sends for one statement, less the Sync."""
    return parse(sql) + bind(*parameters) + describe_portal() + execute()


def copy_data(data: Text) -> bytes:
    return message("d", raw(data))


def copy_fail(reason: str) -> bytes:
    return message("f", string(reason))


def function_call(oid: int, *arguments: bytes | int) -> bytes:
    binary = [int32(each) if isinstance(each, int) else each for each in arguments]
    return message("F", int32(oid) + counted("h", [1]) + values(binary) + b"\0\1")


SYNC, FLUSH, COPY_DONE, TERMINATE = (message(kind) for kind in "SHcX")
TLS_REQUEST, GSS_REQUEST = packet(80877103), packet(80877104)


class Reply(NamedTuple):
    kind: str
    body: bytes = b""

    def fields(self) -> dict[str, str]:
        """Of an error or a notice."""
        parts = self.body.decode(errors="backslashreplace").split("\0")
        return {part[0]: part[1:] for part in parts if part}

    def row(self) -> list[bytes | None]:
        cells: list[bytes | None] = []
        at = 2
        while at < len(self.body):
            (size,) = struct.unpack_from("!i", self.body, at)
            cells.append(None if size < 0 else self.body[at + 4 : at + 4 + size])
            at += 4 + max(size, 0)
        return cells

    def columns(self) -> list[tuple[object, ...]]:
        """Their descriptions, less the OIDs of tables and their row types, which differ between servers."""
        columns: list[tuple[object, ...]] = []
        rest = self.body[2:]
        while rest:
            name, rest = rest.split(b"\0", 1)
            number, type_oid, size, modifier, format_code = struct.unpack_from("!4xhIhih", rest)
            columns.append((name, number, min(type_oid, FIRST_USER_OID), size, modifier, format_code))
            rest = rest[18:]
        return columns


CLOSED = Reply("closed")


def kinds(replies: Sequence[Reply]) -> str:
    return "".join(reply.kind for reply in replies)


def rows(replies: Sequence[Reply]) -> list[list[bytes | None]]:
    return [reply.row() for reply in replies if reply.kind == "D"]


def sqlstates(replies: Sequence[Reply]) -> list[str]:
    return [reply.fields()["C"] for reply in replies if reply.kind == "E"]

"""Stands between psql and a server, to number its queries and to note or replay refusals."""

import re
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BufferedReader

MARK = "trias-regress-query"
# A query's text, and how often it was sent before.
Key = tuple[bytes, int]


def message(kind: bytes, body: bytes) -> bytes:
    return kind + (len(body) + 4).to_bytes(4, "big") + body


def messages(stream: BufferedReader) -> Iterator[bytes]:
    while len(header := stream.read(5)) == 5:
        yield header + stream.read(int.from_bytes(header[1:], "big") - 4)


def fields(error: bytes) -> dict[bytes, bytes]:
    return {field[:1]: field[1:] for field in error[5:].split(b"\0")}


def error_text(error: bytes) -> str:
    return fields(error)[b"M"].decode(errors="replace")


def is_own_syntax_error(reply: bytes) -> bool:
    """PostgreSQL's errors name their source file."""
    return reply[:1] == b"E" and fields(reply)[b"C"] == b"42601" and b"F" not in fields(reply)


class Tap:
    """Each query's reply starts with a notice that holds MARK.

    The reply to a query whose error passes `is_refusal` is kept in `refusals`. A query that is in `replay`
    fails on the server as a syntax error, and psql gets the reply from `replay` instead.
    """

    def __init__(self, port: int, is_refusal: Callable[[str], bool], replay: dict[Key, list[bytes]]) -> None:
        self.queries: list[Key] = []
        self.refusals: dict[Key, list[bytes]] = {}
        self.unparsed: set[Key] = set()
        self._target = port
        self._is_refusal = is_refusal
        self._replay = replay
        self._sent: Counter[bytes] = Counter()
        self._running: Key | None = None
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._target))
                for carry, end in ((self._requests, client), (self._replies, server)):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=carry, args=(client, server), daemon=True).start()

    def _requests(self, client: socket.socket, server: socket.socket) -> None:
        with client.makefile("rb") as stream, suppress(OSError):
            length = stream.read(4)
            server.sendall(length + stream.read(int.from_bytes(length, "big") - 4))
            for request in messages(stream):
                if request[:1] == b"Q":
                    text = re.sub(rb"\bpg_temp_\d+", b"pg_temp", request[5:-1])
                    self._running = (text, self._sent[text])
                    self._sent[text] += 1
                    self.queries.append(self._running)
                    client.sendall(message(b"N", f"SNOTICE\0M{MARK}\0\0".encode()))
                    if self._running in self._replay:
                        request = message(b"Q", b"refused\0")
                server.sendall(request)

    def _replies(self, client: socket.socket, server: socket.socket) -> None:
        held: list[bytes] = []
        with server.makefile("rb") as stream, suppress(OSError):
            for reply in messages(stream):
                key = self._running
                held.append(reply)
                if key is not None and reply[:1] not in b"ZG":
                    continue
                if key is not None and reply[:1] == b"Z":
                    self._running = None
                    if any(map(is_own_syntax_error, held)):
                        self.unparsed.add(key)
                    if key in self._replay:
                        held = [*self._replay[key], reply]
                    elif any(each[:1] == b"E" and self._is_refusal(error_text(each)) for each in held):
                        self.refusals[key] = held[:-1]
                client.sendall(b"".join(held))
                held = []
            client.sendall(b"".join(held))
            client.shutdown(socket.SHUT_RDWR)

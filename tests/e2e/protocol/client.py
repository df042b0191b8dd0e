"""A client that sends exactly the bytes it is given."""

import base64
import hashlib
import hmac
import os
import select
import socket
import ssl

from harness.scene import Scene

from . import messages
from .messages import CLOSED, Reply, Text, int32, message, string

PATIENCE = 30  # seconds
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Client:
    patience: float = PATIENCE

    def __init__(self, port: int, tls: bool = False, source: str = "127.0.0.1") -> None:
        self.port = port
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.binding = b""  # the hash of the server's certificate
        self.key = b""
        self.history: list[Reply] = []
        self._input = bytearray()
        self._ended = False
        if tls:
            self.start_tls()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *error: object) -> None:
        self.socket.close()

    def start_tls(self) -> None:
        self.send(messages.TLS_REQUEST)
        assert self.read(1) == b"S"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        self.socket.settimeout(PATIENCE)
        self.socket = secure = context.wrap_socket(self.socket)
        self.socket.setblocking(False)
        self.binding = hashlib.sha256(secure.getpeercert(binary_form=True) or b"").digest()

    def send(self, *parts: bytes) -> None:
        """Reads meanwhile, as a pipelining client must."""
        unsent = memoryview(b"".join(parts))
        while unsent and not self._ended:
            try:
                unsent = unsent[self.socket.send(unsent[: 1 << 18]) :]
            except WOULD_BLOCK:
                self._take_input(or_until_writable=True)
            except OSError:
                return  # the server's last words may still be there to read

    def read(self, count: int) -> bytes:
        """Fewer bytes if the connection ends first."""
        while len(self._input) < count and not self._ended:
            self._take_input()
        taken = bytes(self._input[:count])
        del self._input[:count]
        return taken

    def _take_input(self, or_until_writable: bool = False) -> None:
        try:
            arrived = self.socket.recv(1 << 17)
        except WOULD_BLOCK:
            if not self._await(select.POLLIN | select.POLLOUT * or_until_writable, self.patience):
                raise TimeoutError(f"the server fell silent after {self.history[-8:]}") from None
            return
        except OSError:
            arrived = b""
        self._input += arrived
        self._ended = not arrived

    def has_input(self, seconds: float) -> bool:
        return bool(self._input) or self._await(select.POLLIN, seconds)

    def _await(self, events: int, seconds: float) -> bool:
        watch = select.poll()  # select() takes only the first 1,024 descriptors
        watch.register(self.socket, events)
        return bool(watch.poll(1000 * seconds))

    def receive(self) -> Reply:
        header = self.read(5)
        return Reply(chr(header[0]), self.read(int.from_bytes(header[1:], "big") - 4)) if header else CLOSED

    def ask(self, *parts: bytes, until: str = "Z") -> list[Reply]:
        """Sends, then reads until the kinds of message in `until` have come in order, or the end."""
        self.send(*parts)
        start = len(self.history)
        for awaited in until:
            self.history.append(self.receive())
            while self.history[-1].kind not in (awaited, CLOSED.kind):
                self.history.append(self.receive())
            if self.history[-1] == CLOSED:
                break
        return self.history[start:]

    def query(self, *statements: Text) -> list[Reply]:
        """One round trip for each."""
        return [reply for sql in statements for reply in self.ask(messages.query(sql))]

    def log_in(self, user: str, password: str, **parameters: Text) -> list[Reply]:
        """Returns what follows the proof, or what came in place of the request for it."""
        replies = self.ask(messages.startup({"user": user, **parameters}), until="R")
        return replies if replies[-1] == CLOSED else self.prove(password)

    def prove(self, password: str) -> list[Reply]:
        """Answers a request for SCRAM, bound to `binding` if there is one."""
        header = b"p=tls-server-end-point,," if self.binding else b"n,,"
        first = b"n=,r=" + base64.b64encode(os.urandom(18))
        mechanism = string("SCRAM-SHA-256-PLUS" if self.binding else "SCRAM-SHA-256")
        replies = self.ask(message("p", mechanism + int32(len(header + first)) + header + first), until="R")
        if replies[-1] == CLOSED:
            return replies
        challenge = replies[-1].body[4:]
        nonce, salt, iterations = (attribute[2:] for attribute in challenge.split(b","))
        salted = hashlib.pbkdf2_hmac("sha256", password.encode(), base64.b64decode(salt), int(iterations))
        key = hmac.digest(salted, b"Client Key", "sha256")
        last = b"c=" + base64.b64encode(header + self.binding) + b",r=" + nonce
        signature = hmac.digest(hashlib.sha256(key).digest(), b",".join([first, challenge, last]), "sha256")
        proof = bytes(left ^ right for left, right in zip(key, signature))
        replies = self.ask(message("p", last + b",p=" + base64.b64encode(proof)))
        self.key = next((reply.body for reply in replies if reply.kind == "K"), b"")
        return replies

    def cancel(self, key: bytes | None = None, tls: bool = False) -> None:
        with Client(self.port, tls) as other:
            assert other.ask(messages.packet(messages.CANCEL_CODE, key or self.key)) == [CLOSED]

    def cancel_until_answered(self, tls: bool = False) -> list[Reply]:
        """A request that comes before the statement has started does nothing."""
        for _ in range(PATIENCE * 10):
            if self.has_input(0.1):
                break
            self.cancel(tls=tls)
        return self.ask()


def raw_client(scene: Scene, account: str) -> Client:
    """Logged in to the scene's database."""
    client = Client(scene.server.port)
    assert client.log_in(account, scene.server.passwords[account], database=scene.database)[-1].kind == "Z"
    return client

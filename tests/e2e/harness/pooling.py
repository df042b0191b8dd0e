"""Puts a pool under pressure."""

import re

from .checks import value
from .monitoring import get
from .server import Connection, Server

POOL = 2
# Unlike pg_backend_pid(), this doesn't make the session keep its connection.
BACKEND = "SELECT pid FROM pg_stat_activity WHERE query = current_query() AND state = 'active'"


def census(server: Server, name: str) -> int:
    """One of the pool's metrics."""
    (found,) = re.findall(rf"^trias_pool_{name} (\d+)$", get(server, "/metrics")[1], re.MULTILINE)
    return int(found)


class Crowd:
    """Other clients, who need connections all at once."""

    def __init__(self, server: Server, database: str) -> None:
        self._server = server
        self._database = database
        self._kept_open: list[Connection] = []

    def occupy(self, count: int = POOL, account: str = "other") -> list[Connection]:
        """Each is in a transaction until it is closed."""
        clients = [self._server.connect(account, self._database) for _ in range(count)]
        for client in clients:
            client.execute("BEGIN")
        self._kept_open += clients
        return clients

    def sweep(self, count: int = POOL, account: str = "other") -> None:
        """With the default count, returns only once every other session has given up its connection."""
        for client in self.occupy(count, account):
            client.close()

    def cannot_move(self, session: Connection) -> bool:
        """Whether it keeps its connection, though it has been idle the longest, while others take turns."""
        before = value(session, BACKEND)
        clients = [self._server.connect("other", self._database) for _ in range(3)]
        for client in 3 * clients:
            client.execute("SELECT pg_sleep(0.02)")
        for client in clients:
            client.close()
        return bool(value(session, BACKEND) == before)

"""A script is a conversation to which Trias must reply exactly as PostgreSQL does."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from .client import Client
from .databases import BESIDE, PROTECTED, Site
from .messages import SYNC, Reply, Text

Talk = Callable[..., None]
SOURCE_FIELDS = "FLR"  # where in PostgreSQL's code a report was made
DETAIL_FIELDS = "DW"  # may quote a row, so a protected table's are withheld


@dataclass
class Script:
    talk: Talk
    errors: list[str] = field(default_factory=list)
    quotes_rows: bool = False
    startup: dict[str, Text] = field(default_factory=dict)

    def play(self, site: Site, database: str) -> list[Reply]:
        """Gives `talk` a connection for each parameter. Ends by reading the table, and any stray reply."""
        site.reset(database)
        with ExitStack() as stack:
            clients: list[Client] = [
                # One of the databases is reached over TLS, where the server offers it.
                stack.enter_context(
                    site.connect(database, "app", site.tls and database == BESIDE, **self.startup)
                )
                for _ in inspect.signature(self.talk).parameters
            ]
            self.talk(*clients)
            for client in clients:
                client.ask(SYNC)
                client.query("SELECT * FROM t ORDER BY id")
        return [reply for client in clients for reply in client.history]

    def comparable(self, replies: list[Reply], database: str) -> list[tuple[str, object]]:
        ignored = SOURCE_FIELDS + (DETAIL_FIELDS if self.quotes_rows and database == PROTECTED else "")
        return [(reply.kind, _content(reply, ignored)) for reply in replies]


def _content(reply: Reply, ignored_fields: str) -> object:
    if reply.kind in ("E", "N"):
        return {code: text for code, text in reply.fields().items() if code not in ignored_fields}
    if reply.kind == "T":
        return reply.columns()
    return reply.body[4:] if reply.kind == "A" else reply.body  # less the notifier's process id


SCRIPTS: dict[str, Script] = {}


def script(errors: str = "", quotes_rows: bool = False, **startup: Text) -> Callable[[Talk], Talk]:
    """`errors` lists the SQLSTATEs that PostgreSQL gives, so that a slip in a script can't pass unseen."""

    def register(talk: Talk) -> Talk:
        assert talk.__name__ not in SCRIPTS
        SCRIPTS[talk.__name__] = Script(talk, errors.split(), quotes_rows, startup)
        return talk

    return register

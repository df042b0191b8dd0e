"""A streaming standby of another PostgreSQL."""

import tempfile
from pathlib import Path

from .postgres import Postgres
from .processes import Daemon, free_port, run, unprivileged


class Standby(Postgres):
    def __init__(self, primary: Postgres) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="trias-standby-"))
        self.port = free_port()
        as_user, data = unprivileged(self.folder), self.folder / "data"
        run(*as_user, "pg_basebackup", "-R", "--no-sync", "-cfast", "-d", primary.url(), "-D", data)
        options = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]
        command = [*as_user, "postgres", "-D", data, "-p", self.port, *options]
        self.daemon = Daemon(command, self.folder / "log")
        self.daemon.wait_for("ready to accept read-only connections")

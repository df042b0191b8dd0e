"""A PostgreSQL of its own, for `--upstream` and for comparisons."""

import shutil
import signal
import tempfile
from pathlib import Path
from typing import Any

import psycopg

from .processes import POSTGRES_PROGRAMS, Daemon, free_port, run, unprivileged


class Postgres:
    user = "postgres"
    password = "upstream-password"

    def __init__(self, *settings: str, programs: Path = POSTGRES_PROGRAMS) -> None:
        # Not under pytest's folder, which another user can't enter.
        self.folder = Path(tempfile.mkdtemp(prefix="trias-upstream-"))
        self.port = free_port()
        self.programs = programs
        as_user = unprivileged(self.folder)
        data, password_file = self.folder / "data", self.folder / "password"
        password_file.write_text(self.password)
        password_file.chmod(0o644)
        initdb = [programs / "initdb", "--no-sync", "--auth=scram-sha-256", f"--pwfile={password_file}"]
        run(*as_user, *initdb, "-U", self.user, data)
        options = ["--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off", *settings]
        self._command = [*as_user, programs / "postgres", "-D", data, "-p", self.port, *options]
        self._start()

    def _start(self) -> None:
        self.daemon = Daemon(self._command, self.folder / "log")
        self.daemon.wait_for("ready to accept connections")

    def crash_and_recover(self) -> None:
        """An immediate shutdown, which writes no checkpoint."""
        self.daemon.stop(signal.SIGQUIT)
        self._start()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database: str = "postgres") -> psycopg.Connection[Any]:
        return psycopg.connect(self.url(database), autocommit=True)

    def remove(self) -> None:
        self.daemon.stop()
        shutil.rmtree(self.folder)

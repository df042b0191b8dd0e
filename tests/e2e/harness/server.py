"""A Trias server, driven as its users drive it."""

import base64
import hmac
import json
import os
import signal
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psycopg
import yaml
from psycopg import sql

from .processes import EXAMPLES, TRIAS, Completed, Daemon, free_port, run, trias

ADMINISTRATORS = ("data_admin", "security_admin", "audit_admin")
Connection = psycopg.Connection[Any]


class Server:
    def __init__(self, folder: Path, upstream: str | None = None) -> None:
        self.folder = folder
        self.upstream = upstream
        self.direct_url = upstream
        self.engine_log_file: Path | None = folder / "engine/server.log"
        self.database = psycopg.conninfo.conninfo_to_dict(upstream)["dbname"] if upstream else "trias"
        self.port = free_port()
        self.admin_port = free_port()
        self.passwords = {name: f"{name}-password" for name in ADMINISTRATORS}
        self.daemon: Daemon
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()

    def init(self, *options: object, **env: str) -> "Server":
        options += ("--port", self.port, "--admin-port", self.admin_port)
        options += ("--upstream", self.upstream) if self.upstream else ()
        passwords = {f"TRIAS_{name.upper()}_PASSWORD": self.passwords[name] for name in ADMINISTRATORS}
        trias("init", self.folder, *options, env=passwords | env)
        return self

    def copy(self, folder: Path) -> "Server":
        """Another server like this stopped one, on other ports. Much quicker than `init`."""
        run("cp", "-a", self.folder, folder)
        twin = Server(folder)
        twin.passwords = dict(self.passwords)
        twin.configure(sql={"port": twin.port}, admin={"port": twin.admin_port})
        return twin

    def configure(self, **sections: Mapping[str, object]) -> None:
        """Changes trias.yaml for the next start, as in `configure(limits={"connections": 5})`."""
        file = self.folder / "trias.yaml"
        settings = yaml.safe_load(file.read_text())
        for name, values in sections.items():
            settings[name].update(values)
        file.write_text(yaml.safe_dump(settings))

    def start(self, under: Sequence[object] = (), **env: str) -> "Server":
        self.daemon = Daemon([*under, TRIAS, "serve", self.folder], self.folder.with_suffix(".log"), env)
        self.daemon.wait_for("ready: ")
        return self

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.close_connections()
        return self.daemon.stop(how)

    def restart(self) -> None:
        self.stop()
        self.start()

    def log(self) -> str:
        """What `trias serve` has printed since it last started."""
        return self.daemon.output()

    def engine_log(self) -> str:
        return self.engine_log_file.read_text(errors="replace") if self.engine_log_file else ""

    def conninfo(self, user: str, database: str | None = None, **options: Any) -> str:
        defaults: dict[str, Any] = {
            "host": "127.0.0.1",
            "port": self.port,
            "password": self.passwords.get(user),
        }
        return psycopg.conninfo.make_conninfo(
            user=user, dbname=database or self.database, **(defaults | options)
        )

    def connect(
        self, user: str, database: str | None = None, autocommit: bool = True, **options: Any
    ) -> Connection:
        """`options` are libpq's, such as `password` and `sslmode`."""
        return self._opened(psycopg.connect(self.conninfo(user, database, **options), autocommit=autocommit))

    def sql(
        self, user: str, statement: Any, parameters: Any = None, database: str | None = None
    ) -> list[Any]:
        """Runs a statement or a script on a new connection, and returns the rows of its first result."""
        with self.connect(user, database) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description is not None else []

    def psql(
        self, user: str, *arguments: object, database: str | None = None, input: str = "", check: bool = True
    ) -> Completed:
        """Prints rows unaligned and without headings, and stops at the first error."""
        target = self.conninfo(user, database)
        return run("psql", "-XAtqw", "-vON_ERROR_STOP=1", "-d", target, *arguments, input=input, check=check)

    def direct(self, database: str | None = None) -> Connection:
        """A superuser's connection to the engine, around the proxy."""
        name = database or self.database
        if self.direct_url:
            return self._opened(psycopg.connect(self.direct_url, dbname=name, autocommit=True))
        root_key = base64.b64decode((self.folder / "keys/root.key").read_text().split()[2])
        password = hmac.digest(root_key, b"key:control role", "sha256").hex()
        sockets = os.open(self.folder / "engine/socket", os.O_RDONLY)  # its path may be too long for a socket
        try:
            address = f"host=/proc/self/fd/{sockets} port=5432 user=trias_control password={password}"
            return self._opened(psycopg.connect(address, dbname=name, autocommit=True))
        finally:
            os.close(sockets)

    def close_connections(self) -> None:
        for connection in list(self._connections):
            connection.close()

    def _opened(self, connection: Connection) -> Connection:
        self._connections.add(connection)
        return connection

    def cli(
        self, *arguments: object, user: str = "security_admin", check: bool = True, **env: str
    ) -> Completed:
        """Runs an administration command. Keywords in capitals are environment variables."""
        variables = {"TRIAS_PASSWORD": self.passwords.get(user, ""), **env}
        return trias(*arguments, "--dir", self.folder, "-U", user, env=variables, check=check)

    def create_account(self, name: str, claim: bool = True) -> None:
        self.passwords[name] = "first-password"
        self.sql(
            "data_admin", sql.SQL("CREATE USER {} PASSWORD 'first-password'").format(sql.Identifier(name))
        )
        if claim:
            self.claim(name, self.cli("account", "invite", name).stdout.strip())

    def claim(self, name: str, code: str) -> None:
        password = os.urandom(8).hex()
        self.cli("account", "claim", code, user=name, TRIAS_NEW_PASSWORD=password)
        self.passwords[name] = password

    def apply(self, policy: str, check: bool = True) -> Completed:
        return self.cli("policy", "apply", self._file("policy.yaml", policy), check=check)

    def plan(self, policy: str | None = None, script: str | None = None, check: bool = True) -> Completed:
        arguments: list[object] = [] if policy is None else [self._file("policy.yaml", policy)]
        arguments += [] if script is None else ["--sql", self._file("script.sql", script)]
        return self.cli("policy", "plan", *arguments, check=check)

    def _file(self, name: str, text: str) -> Path:
        file = self.folder.with_name(name)
        file.write_text(text)
        return file

    def load_staff_example(self) -> None:
        for name in ("chairman", "hr_manager", "chengdu_manager", "spiderman"):
            self.create_account(name)
        self.psql("data_admin", "-f", EXAMPLES / "staff.sql")
        self.apply((EXAMPLES / "staff.yaml").read_text())

    def audit(self, *arguments: object, check: bool = True) -> Completed:
        return self.cli("audit", *arguments, user="audit_admin", check=check)

    def audit_text(self) -> str:
        """All that the log holds: as a search shows it, and as it lies on disk."""
        stored = "".join(file.read_text(errors="replace") for file in self.folder.glob("audit/*.log"))
        return self.audit("search", "--format", "json").stdout + stored

    def audit_events(self, query: str = "", **wanted: object) -> list[dict[str, Any]]:
        """The records that pass the query and have these values. Each search adds a record of its own."""
        lines = self.audit("search", query, "--format", "json").stdout.splitlines()
        events = [json.loads(line) for line in lines]
        return [event for event in events if all(event.get(key) == wanted[key] for key in wanted)]

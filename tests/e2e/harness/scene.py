"""A fresh database under a policy of its own, on a server that tests share."""

import re
from typing import Any

import yaml

from .checks import digest_for
from .processes import Completed
from .server import Connection, Server


class Scene:
    def __init__(self, server: Server, database: str) -> None:
        self.server = server
        self.database = database
        self.policy: dict[str, Any] = {"version": 1}
        self._connections: dict[str, Connection] = {}

    def __getitem__(self, account: str) -> Connection:
        """The same connection each time."""
        if account not in self._connections:
            self._connections[account] = self.connect(account)
        return self._connections[account]

    def connect(self, account: str, **options: Any) -> Connection:
        return self.server.connect(account, self.database, **options)

    def stored(self, query: str) -> list[Any]:
        """What the engine really holds."""
        with self.server.direct(self.database) as connection:
            return connection.execute(query).fetchall()

    def is_sealed(self, table: str, column: str) -> bool:
        """Whether a direct connection finds only ciphertext in the column."""
        values = self.stored(f"SELECT concat({column}) FROM {table} WHERE {column} IS NOT NULL")
        return bool(values) and all(re.fullmatch(r"\\x01[0-9a-f]{38,}", value) for (value,) in values)

    def load(self, schema: str, policy: str) -> "Scene":
        """Creates the policy's accounts, runs the script as data_admin, and applies the policy."""
        self.policy = yaml.safe_load(policy)
        for name in self.policy.get("users", {}):
            if name not in self.server.passwords:
                self.server.create_account(name)
        self["data_admin"].execute(schema)
        self.apply()
        return self

    def load_approving(self, schema: str, policy: str) -> None:
        """The same, for a schema with stored code, all of which is approved."""
        try:
            self.load(schema, policy)
        except RuntimeError as refused:
            self.policy["approved"] = re.findall(r"sha256:\w{64}", str(refused))
            self.apply()

    def text(self) -> str:
        qualified = {
            section: {f"{self.database}.{name}": rule for name, rule in self.policy[section].items()}
            for section in ("tables", "routines")
            if section in self.policy
        }
        return str(yaml.safe_dump(self.policy | qualified, allow_unicode=True))

    def apply(self, check: bool = True) -> Completed:
        return self.server.apply(self.text(), check=check)

    def approve(self, *statements: str) -> None:
        """Has each refused, approved and then run, as data_admin."""
        for statement in statements:
            self.policy.setdefault("approved", []).append(digest_for(self["data_admin"], statement))
            self.apply()
            self["data_admin"].execute(statement)

"""A scene as its audit administrator sees it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
import yaml

from .processes import Completed
from .scene import Scene

Record = dict[str, Any]


class Audit:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.server = scene.server
        self.cli = scene.server.audit

    def apply_text(self, text: str | bytes, check: bool = True) -> Completed:
        file = self.server.folder.with_name("rules.yaml")
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        return self.cli("rules", "apply", file, check=check)

    def apply(self, check: bool = True, **rules: dict[str, Any]) -> Completed:
        """Each rule's table is taken to be in the scene's database."""
        placed = {
            name: rule | ({"table": f"{self.scene.database}.{rule['table']}"} if "table" in rule else {})
            for name, rule in rules.items()
        }
        return self.apply_text(yaml.safe_dump({"version": 1, "rules": placed}), check=check)

    def rules(self) -> dict[str, Any]:
        return dict(yaml.safe_load(self.cli("rules", "show").stdout)["rules"])

    def records(self) -> list[Record]:
        """Of the scene's statements."""
        return self.server.audit_events(f"database={self.scene.database} action!=login")

    @contextmanager
    def watching(self) -> Iterator[list[Record]]:
        """Gives a list that afterwards holds the records which the block left."""
        before = len(self.records())
        added: list[Record] = []
        yield added
        added += self.records()[before:]

    def record_of(self, user: str, statement: str, parameters: Any = None) -> Record:
        """The one record that a statement leaves, whether or not it succeeds."""
        with self.watching() as added, suppress(psycopg.Error):
            self.scene[user].execute(statement, parameters)
        (only,) = added
        return only

    def fired(self, user: str, *statements: str) -> list[str]:
        """Those of the statements, each run in turn, whose record names an audit rule."""
        connection = self.scene[user]
        with self.watching() as added:
            for number, statement in enumerate(statements):
                connection.execute(f"SET application_name = '{number}'")
                if statement.startswith("COPY") and statement.endswith("STDOUT"):
                    with connection.cursor().copy(statement) as copy:
                        list(copy)
                else:
                    connection.execute(statement)
        numbers = {int(record["application"]) for record in added if record.get("audit_rules")}
        return [statements[number] for number in sorted(numbers)]

"""An application that ran on its own PostgreSQL before a server was put in front of it."""

import json
from pathlib import Path
from typing import Any

import psycopg

from .outside import PROGRAMS, add_customer
from .postgres import Postgres
from .processes import POSTGRES_PROGRAMS, Completed, run
from .server import ADMINISTRATORS, Connection, Server

SCHEMA = """
CREATE TYPE tier AS ENUM ('plain', 'gold');
CREATE TABLE customer (
  id serial PRIMARY KEY, name text NOT NULL, card text UNIQUE, credit numeric(8, 2) DEFAULT 0.00,
  tier tier, label text
);
CREATE TABLE sale (customer int REFERENCES customer, day date) PARTITION BY RANGE (day);
CREATE TABLE sale_2026 PARTITION OF sale FOR VALUES FROM ('2026-01-01') TO ('2027-01-01');
CREATE VIEW cards AS SELECT name, card FROM customer;
CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql AS 'SELECT 2 * $1';
CREATE SCHEMA "Q1 Books";
CREATE TABLE "Q1 Books"."it's; odd" (id int);
INSERT INTO customer VALUES (1, 'Ann', '4000-1111', 10.5, 'gold', 'low'), (2, 'Bo', NULL, 7, NULL, 'high');
INSERT INTO sale VALUES (1, '2026-03-01');
GRANT SELECT ON customer, cards TO readers;
"""

POLICY = """
version: 1
labels: {levels: [low, high]}
users:
  ada: {clearance: low}
tables:
  public.customer:
    rows: {label_column: label}
    columns:
      card: {encrypt: deterministic}
      credit: {encrypt: randomized}
"""


def dump(postgres: Postgres, database: str) -> list[str]:
    """The roles and the schema as they are, and the rows in order of their text."""
    url = postgres.url(database)
    lines = run(postgres.programs / "pg_dumpall", "--roles-only", "-d", url).stdout.splitlines()
    lines += run(postgres.programs / "pg_dump", "--schema-only", "--create", url).stdout.splitlines()
    lines += sorted(run(postgres.programs / "pg_dump", "--data-only", url).stdout.splitlines())
    return [line for line in lines if "restrict " not in line]  # each dump has a random key


class Shop:
    """The role app owns the database. ada reads it as one of the readers, and stranger has no part in it."""

    def __init__(self, folder: Path, is_managed: bool = False) -> None:
        """If it is managed, all was made by customer, who is no superuser and becomes the control role."""
        self.postgres = Postgres(programs=PROGRAMS if is_managed else POSTGRES_PROGRAMS)
        url = add_customer(self.postgres, "shop") if is_managed else self.postgres.url("shop")
        self.server = Server(folder / "server", url)
        with psycopg.connect(url, dbname="postgres", autocommit=True) as connection:
            connection.execute("CREATE ROLE readers")
            for name in ("app", "ada", "stranger"):
                self.server.passwords[name] = f"{name}-password"
                connection.execute(f"CREATE USER {name} PASSWORD '{name}-password'")
            connection.execute("GRANT readers TO ada")
            if is_managed:
                connection.execute("GRANT app TO customer")
            connection.execute("CREATE DATABASE shop OWNER app")
        with self.directly("app") as connection:
            connection.execute(SCHEMA)
        self.before = self.dump()

    def __enter__(self) -> "Shop":
        self.server.init().start()
        return self

    def __exit__(self, *error: object) -> None:
        self.server.stop()
        self.postgres.remove()

    def dump(self) -> list[str]:
        return dump(self.postgres, "shop")

    def directly(self, user: str) -> Connection:
        return psycopg.connect(self.server.conninfo(user, port=self.postgres.port), autocommit=True)

    def as_superuser(self, statement: str, database: str = "shop") -> list[Any]:
        with self.postgres.connect(database) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description is not None else []

    def adopt(self, *options: str) -> Completed:
        self.server.cli("adopt", *options, "--agree")
        return self.server.cli("adopt", *options, user="data_admin")

    def protect(self, more: str = "") -> None:
        self.adopt()
        self.server.claim("ada", self.server.cli("account", "invite", "ada").stdout.strip())
        self.server.apply(POLICY + more)

    def release(self, what: str, check: bool = True) -> Completed:
        for user in ADMINISTRATORS[1:]:
            self.server.cli("release", what, "--agree", user=user)
        return self.server.cli("release", what, user="data_admin", check=check)

    def problems(self, *options: str) -> list[dict[str, str]]:
        result = self.server.cli("doctor", *options, "--format", "json", check=False)
        findings = [json.loads(line) for line in result.stdout.splitlines()]
        found = [finding for finding in findings if finding["severity"] == "problem"]
        assert findings and result.returncode == (1 if found else 0), result.stderr
        return found

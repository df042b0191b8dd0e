"""The extension in a PostgreSQL of its own, with no proxy in front."""

import os
from typing import Any

import psycopg

from .postgres import Postgres
from .processes import TRIAS, Completed, run

RANDOMIZED, DETERMINISTIC = 1, 2
AES, SM4 = 1, 2

Connection = psycopg.Connection[Any]


def column_key(number: int, mode: int = RANDOMIZED, cipher: int = AES) -> bytes:
    size = (32 if cipher == AES else 16) * (2 if mode == DETERMINISTIC else 1)
    return bytes([1, mode, cipher]) + number.to_bytes(3, "big") + os.urandom(size)


class SealedDatabase:
    """Its tables belong to the role `app`, which has no rights in trias_private."""

    def __init__(self, postgres: Postgres, name: str) -> None:
        self.postgres = postgres
        self.name = name
        self.delivered: list[str] = []
        self._slots = 0
        with postgres.connect() as connection:
            if not connection.execute("SELECT FROM pg_roles WHERE rolname = 'app'").rowcount:
                connection.execute("CREATE ROLE app")
            connection.execute(f"CREATE DATABASE {name} OWNER app")
        self.control = postgres.connect(name)
        self.control.execute(
            "CREATE SCHEMA trias; CREATE SCHEMA trias_private; GRANT USAGE ON SCHEMA trias TO PUBLIC"
        )
        self.install()
        self.control.execute("SELECT trias_private.admit_session()")

    def install(self, *deliveries: str, check: bool = True) -> Completed:
        return run(
            TRIAS.with_name("extension_driver"), self.postgres.url(self.name), *deliveries, check=check
        )

    def slots(self, *declared: str, mode: int = RANDOMIZED, cipher: int = AES) -> list[str]:
        """For each type, the name of a new slot's domain. Each has its own key, whose id is the slot's."""
        domains, deliveries = [], []
        for type_name in declared:
            self._slots += 1
            number = self._slots
            result = self.control.execute(f"SELECT NULL::{type_name}").pgresult
            assert result is not None
            [(name,)] = self.control.execute("SELECT typname FROM pg_type WHERE oid = %s", [result.ftype(0)])
            domains.append(f"trias_private.slot_{number}")
            self.control.execute(
                f"CREATE DOMAIN {domains[-1]} AS trias_private.sealed_{name}({number})"
                f" CHECK (trias_private.is_sealed(VALUE, {number}))"
            )
            key = column_key(number, mode, cipher)
            deliveries += [f"slot:{number}:{result.fmod(0)}:{number}", f"key:{key.hex()}"]
        self.install(*deliveries)
        self.delivered += deliveries
        return domains

    def create(self, table: str, columns: str) -> None:
        self.control.execute(f"CREATE TABLE {table} ({columns}); ALTER TABLE {table} OWNER TO app")

    def connect(self, admitted: bool = True) -> Connection:
        connection = self.postgres.connect(self.name)
        connection.prepare_threshold = None
        if admitted:
            connection.execute("SELECT trias_private.admit_session()")
        connection.execute("SET SESSION AUTHORIZATION app")
        return connection

"""The engine that TRIAS_TEST_UPSTREAM names, in the place of the bundled one.

It is the folder of a PostgreSQL's programs, or the URL of an empty database on an engine kept for tests.
"""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest
from psycopg import sql

from .postgres import Postgres
from .processes import POSTGRES_PROGRAMS, run

OUTSIDE = os.environ.get("TRIAS_TEST_UPSTREAM", "")
PROGRAMS = Path(OUTSIDE) if OUTSIDE and "://" not in OUTSIDE else POSTGRES_PROGRAMS

_urls_in_use: set[str] = set()


@dataclass
class Engine:
    url: str  # the control role's
    direct_url: str  # a superuser's, if there is one
    log: Path | None = None


def add_customer(postgres: Postgres, database: str) -> str:
    """Makes a role such as a managed service gives its customer, and returns its URL."""
    with postgres.connect() as connection:
        connection.execute("CREATE USER customer CREATEROLE CREATEDB PASSWORD 'customer-password'")
    return f"postgresql://customer:customer-password@127.0.0.1:{postgres.port}/{database}"


@contextmanager
def managed(*settings: str) -> Iterator[Engine]:
    """A new PostgreSQL, on which Trias is no superuser."""
    postgres = Postgres(*settings, programs=PROGRAMS)
    try:
        url = add_customer(postgres, "trias")
        with postgres.connect() as connection:
            connection.execute("CREATE DATABASE trias OWNER customer")
        yield Engine(url, postgres.url("trias"), postgres.folder / "log")
    finally:
        postgres.remove()


def _names(url: str, query: str) -> set[str]:
    with psycopg.connect(url) as connection:
        return {name for (name,) in connection.execute(query)}


@contextmanager
def borrowed(url: str) -> Iterator[Engine]:
    """Afterwards drops the databases and roles that have appeared, and Trias's schemas."""
    if url in _urls_in_use:
        pytest.skip("needs a second server, and the engine of TRIAS_TEST_UPSTREAM serves only one")
    databases, roles = "SELECT datname FROM pg_database", "SELECT rolname FROM pg_roles"
    before = {query: _names(url, query) for query in (databases, roles)}
    _urls_in_use.add(url)
    try:
        yield Engine(url, url)
    finally:
        _urls_in_use.remove(url)
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("DROP SCHEMA IF EXISTS trias, trias_private CASCADE")
            for query, statement in [
                (databases, "DROP DATABASE {} WITH (FORCE)"),
                (roles, "DROP OWNED BY {} CASCADE"),
                (roles, "DROP ROLE {}"),
            ]:
                for name in _names(url, query) - before[query]:
                    connection.execute(sql.SQL(statement).format(sql.Identifier(name)))


def outside_engine() -> AbstractContextManager[Engine]:
    return borrowed(OUTSIDE) if "://" in OUTSIDE else managed()


def what_is_lacking(failure: str) -> str | None:
    """What a test would need of the engine, if that is why it failed."""
    needs = {
        "doesn't let Trias turn track_activities off": "a control role that may set track_activities",
        "only a superuser can add the extension": "an engine that can be trusted with keys",
        "GRANT postgres TO customer": "a control role that can manage a superuser's tables",
    }
    if re.search(r" 1[34]\.", run(PROGRAMS / "postgres", "--version").stdout):
        needs['syntax error at or near "MERGE"'] = "PostgreSQL 15, for MERGE"
        needs['syntax error at or near "(RETURN|BEGIN)"'] = "PostgreSQL 14, for SQL-standard routine bodies"
    return next((why for pattern, why in needs.items() if re.search(pattern, failure)), None)

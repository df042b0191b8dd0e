"""Each test gets a database on a PostgreSQL with no proxy, and drivers that convert its columns."""

import itertools

import pytest
from harness import Postgres
from harness.conversions import CHECK_FILES, STAND_INS, Driver

_numbers = itertools.count(1)


class Bench:
    def __init__(self, postgres):
        self.postgres = postgres
        self.name = f"conversion_{next(_numbers)}"
        self.drivers = []
        with postgres.connect() as connection:
            connection.execute(f"CREATE DATABASE {self.name} STRATEGY file_copy")
        self.connection = self.connect()
        self.sql(STAND_INS)

    def connect(self):
        connection = self.postgres.connect(self.name)
        connection.prepare_threshold = None
        return connection

    def sql(self, script):
        cursor = self.connection.execute(script)
        return cursor.fetchall() if cursor.description else None

    def value(self, query):
        return self.sql(query)[0][0]

    def driver(self, *changes):
        self.drivers.append(Driver(self.postgres, self.name, *changes))
        return self.drivers[-1]

    def convert(self, *changes):
        driver = self.driver(*changes)
        assert driver("obstacles") == []
        for command in ("BEGIN", "rehearse", "COMMIT"):
            driver(command)
        driver.finish()
        self.check()
        return driver

    def leftovers(self):
        return self.sql(
            "SELECT relname FROM pg_class WHERE relname ~ '^(trias_)?convert_' "
            "UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'trias_private'::regnamespace "
            "  AND proname ~ '^convert_' "
            "UNION ALL SELECT tgname FROM pg_trigger WHERE tgname ~ 'trias_convert'"
        )

    def check(self):
        """Every heap, TOAST table and B-tree is sound, and nothing of the conversion is left."""
        assert self.value(CHECK_FILES) == 0
        assert self.leftovers() == []

    def crash_and_recover(self):
        self.postgres.crash_and_recover()
        self.connection = self.connect()


@pytest.fixture(scope="package")
def engine():
    postgres = Postgres("--wal_recycle=off", "--log_statement=all", "--allow_in_place_tablespaces=on")
    with postgres.connect() as connection:
        connection.execute("CREATE ROLE keeper; CREATE ROLE reader")
    yield postgres
    postgres.remove()


@pytest.fixture
def db(engine):
    bench = Bench(engine)
    yield bench
    for driver in bench.drivers:
        driver.kill()
    bench.connection.close()
    with engine.connect() as connection:
        connection.execute(f"DROP DATABASE {bench.name} WITH (FORCE)")

import random

import pytest
from harness import Postgres

from .sides import SEED, Driver, Engine


@pytest.fixture(scope="session")
def reference():
    postgres = Postgres("--log_min_messages=log", "--log_min_error_statement=panic")
    yield postgres
    postgres.remove()


@pytest.fixture
def engine(reference):
    with reference.connect() as connection:
        yield Engine(connection)


@pytest.fixture
def driver():
    started = Driver()
    yield started
    started.close()


@pytest.fixture
def rng(request):
    return random.Random(f"{SEED} {request.node.name}")

import itertools

import pytest
from harness.sealed import SealedDatabase

_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def sealed(upstream):
    """A database with the extension, shared by the tests of one file."""
    database = SealedDatabase(upstream, f"sealed_{next(_numbers)}")
    yield database
    database.control.close()


@pytest.fixture
def app(sealed):
    with sealed.connect() as connection:
        yield connection


@pytest.fixture
def outsider(sealed):
    """A session that is not admitted."""
    with sealed.connect(admitted=False) as connection:
        yield connection

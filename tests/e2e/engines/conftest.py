import itertools

import pytest
from harness.scene import Scene

_numbers = itertools.count(1)


@pytest.fixture
def new_scene():
    """Makes a database on a server."""

    def make(server):
        name = f"engine_{next(_numbers)}"
        server.sql("data_admin", f"CREATE DATABASE {name}")
        return Scene(server, name)

    return make

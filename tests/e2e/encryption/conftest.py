"""`engine` runs a test on the bundled engine, which is trusted, and on an upstream that is not."""

import itertools

import pytest
from harness.outside import OUTSIDE
from harness.scene import Scene

_numbers = itertools.count(1)

SCHEMA = """
CREATE TABLE staff (id int PRIMARY KEY, name text, phone text, pay numeric, note text DEFAULT '', card text);
INSERT INTO staff VALUES (1, 'a', '555-0100', 100, 'x', '1111222233334444'),
                         (2, 'b', '555-0102', 250, 'y', '5555666677778888');
CREATE TABLE plain (id int PRIMARY KEY, v text);
GRANT ALL ON staff, plain TO PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC"""
POLICY = """
version: 1
users: {app: {}, analyst: {}}
tables:
  public.staff:
    columns:
      phone: {encrypt: deterministic}
      pay: {encrypt: randomized}
      note: {encrypt: {mode: deterministic, cipher: sm4}}
      card: {mask: {with: {keep_last: 4}, except: [app]}}
"""


def new_scene(server):
    name = f"sealed_{next(_numbers)}"
    server.sql("data_admin", f"CREATE DATABASE {name}")
    return Scene(server, name)


@pytest.fixture
def trusted(server):
    if OUTSIDE:
        pytest.skip("needs the bundled engine: it is trusted with keys")
    yield new_scene(server)
    server.close_connections()


@pytest.fixture
def untrusted(request):
    server = request.getfixturevalue("server" if OUTSIDE else "upstream_server")
    yield new_scene(server)
    server.close_connections()


@pytest.fixture(params=["trusted", "untrusted"])
def engine(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def sealed(engine):
    return engine.load(SCHEMA, POLICY)


@pytest.fixture
def opaque(untrusted):
    return untrusted.load(SCHEMA, POLICY)

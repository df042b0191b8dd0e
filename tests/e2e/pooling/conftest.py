"""Here the shared server has a pool of two connections."""

import shutil

import pytest
from harness import wait_until
from harness.pooling import POOL, Crowd, census


@pytest.fixture(scope="module")
def server(template, tmp_path_factory):
    small = template.copy(tmp_path_factory.mktemp("pooled") / "server")
    small.configure(limits={"engine_connections": POOL})
    small.start()
    small.create_account("other")
    yield small
    assert small.stop() == 0, small.log()
    shutil.rmtree(small.folder / "engine")


@pytest.fixture
def crowd(scene):
    scene.server.close_connections()
    wait_until(lambda: census(scene.server, "connections") == 0, "the pool to be empty")
    return Crowd(scene.server, scene.database)

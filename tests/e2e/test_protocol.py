"""Plays each script against PostgreSQL and through Trias, and requires the same replies."""

from functools import partial

import protocol.scripts  # noqa: F401
import pytest
from protocol import chance
from protocol.client import Client
from protocol.databases import DATABASES, on_postgres, on_trias
from protocol.messages import sqlstates
from protocol.script import SCRIPTS, Script


@pytest.fixture(scope="module")
def reference(upstream):
    return on_postgres(upstream)


@pytest.fixture(scope="module")
def site(server):
    return on_trias(server)


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize("name", SCRIPTS)
def test_same_replies(reference, site, name, database):
    script = SCRIPTS[name]
    expected = script.play(reference, database)
    assert sqlstates(expected) == script.errors
    replies = script.play(site, database)
    assert script.comparable(replies, database) == script.comparable(expected, database)


@pytest.mark.parametrize("database", DATABASES)
def test_same_replies_to_random_pipelines(reference, site, database):
    for seed in range(30):
        script = Script(partial(chance.send_at_once, chance.conversation(seed)))
        expected, replies = (
            script.comparable(script.play(each, database), database) for each in (reference, site)
        )
        assert replies == expected, f"seed {seed}"


@pytest.mark.parametrize("database", DATABASES)
def test_same_greeting(reference, site, server, database):
    def greeting(port, password):
        with Client(port) as client:
            replies = client.log_in("app", password, database=database, TimeZone="UTC")
        # The server's proof and the key for cancelling are random.
        return [len(reply.body) if reply.kind in ("R", "K") else reply for reply in replies]

    assert greeting(site.port, server.passwords["app"]) == greeting(reference.port, "password")

"""The promise: what is hidden from an account makes no difference to anything that it is told.

TRIAS_TWIN_SCRIPTS and TRIAS_TWIN_SEED set the size and the seed of a longer run.
"""

import os
from collections import Counter

import pytest
import yaml
from worlds import data
from worlds.replies import play
from worlds.statements import Generator

SCRIPTS = int(os.environ.get("TRIAS_TWIN_SCRIPTS", 600))
SEED = int(os.environ.get("TRIAS_TWIN_SEED", 1))
TWINS = ("one", "two")


def scripts(count):
    generator = Generator(SEED)
    return (generator.script() for _ in range(count))


def protect(server, without=None):
    server.apply(yaml.safe_dump(data.policy(TWINS, without), allow_unicode=True))


@pytest.fixture(scope="module")
def worlds(server):
    server.create_account("reader")
    for seed, name in enumerate([*TWINS, "copy"], 1):
        server.sql("data_admin", f"CREATE DATABASE {name}")
        with server.connect("data_admin", name) as admin:
            admin.execute(data.TABLES + data.STEADY)
            admin.execute(data.inserts(seed))
            admin.execute((data.AS_SEEN if name == "copy" else "") + data.VIEWS)
    protect(server)
    return server


def first_difference(server, count):
    one, two = (server.connect("reader", name) for name in TWINS)
    engines = [server.direct(name) for name in TWINS]
    for number, script in enumerate(scripts(count)):
        for engine in engines if number % 20 == 0 else []:
            engine.execute(data.FORGET_STATISTICS)
            engine.execute("VACUUM person")
        replies = play(one, script), play(two, script)
        if replies[0] != replies[1]:
            return script, *replies
    return None


def test_twins_answer_alike(worlds):
    assert first_difference(worlds, SCRIPTS) is None


def test_an_account_gets_what_a_filtered_and_masked_copy_gives(worlds):
    protected, copy = worlds.connect("reader", "one"), worlds.direct("copy")
    outcomes = Counter()
    for script in scripts(SCRIPTS):
        if not script.is_portable:
            continue
        replies, expected = play(protected, script), play(copy, script)
        states = [each[-1].error.get("SQLSTATE", b"ok") for each in (replies, expected)]
        # Whether a value that fails is ever reached is up to the plan.
        if any(state.startswith(b"22") for state in states):
            outcomes["failed on a value"] += 1
            continue
        assert states[0] == states[1], (script, replies[-1].error, expected[-1].error)
        for reply, plain in zip(replies, expected):
            assert (reply.tag, reply.columns) == (plain.tag, plain.columns), script
            assert Counter(reply.rows) == Counter(plain.rows), script
        outcomes["rows" if replies[-1].rows else states[0]] += 1
    print(outcomes)
    assert outcomes["rows"] > SCRIPTS / 3


@pytest.mark.parametrize("protection", data.PROTECTIONS)
def test_the_twins_differ_without_any_one_protection(worlds, protection):
    protect(worlds, without=protection)
    try:
        assert first_difference(worlds, 600) is not None
    finally:
        protect(worlds)

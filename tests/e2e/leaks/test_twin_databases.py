"""The promise: what is hidden from an account makes no difference to anything that it is told.

TRIAS_TWIN_SCRIPTS, TRIAS_TWIN_SQLSMITH and TRIAS_TWIN_SEED set the size and the seed of a longer run.
"""

import os
import re
from collections import Counter

import pytest
import yaml
from worlds import data, sqlsmith
from worlds.replies import play
from worlds.statements import Generator

SCRIPTS = int(os.environ.get("TRIAS_TWIN_SCRIPTS", 600))
SQLSMITH = int(os.environ.get("TRIAS_TWIN_SQLSMITH", 300))
SEED = int(os.environ.get("TRIAS_TWIN_SEED", 1))
TWINS = ("one", "two")
WRITES = re.compile(r"\b(insert|update|delete|merge)\b", re.IGNORECASE)
SEEDS = {"one": 1, "two": 2, "uno": 1, "copy": 1}


def scripts(count):
    generator = Generator(SEED)
    return (generator.script() for _ in range(count))


def protect(server, without=None):
    server.apply(yaml.safe_dump(data.policy([*TWINS, "uno"], without), allow_unicode=True))


@pytest.fixture(scope="module")
def worlds(server):
    server.create_account("reader")
    for name, seed in SEEDS.items():
        server.sql("data_admin", f"CREATE DATABASE {name}")
        with server.connect("data_admin", name) as admin:
            admin.execute(data.TABLES + data.STEADY)
            admin.execute(data.inserts(seed))
            admin.execute((data.AS_SEEN if name == "copy" else "") + data.VIEWS + "ANALYZE")
    protect(server)
    return server


def differences(server, scripts, tally):
    one, two, uno = (server.connect("reader", name) for name in (*TWINS, "uno"))
    engines = [server.direct(name) for name in TWINS]
    for script in scripts:
        replies = play(one, script), play(two, script)
        states = [each[-1].error.get("SQLSTATE", b"ok").decode() for each in replies]
        tally["statements"] += len(replies[0]) - 1
        tally[states[0]] += 1
        if WRITES.search(script.statements[1]):
            tally["writes"] += 1
            for engine in engines if tally["writes"] % 5 == 0 else []:
                engine.execute('VACUUM person, "Événement", city, sink')
        if replies[0] == replies[1]:
            continue
        # sqlsmith also asks for the time, or for the numbers of objects, and may run out of time.
        if script.may_vary and ("57014" in states or play(uno, script) != replies[0]):
            tally["varies where nothing hidden differs"] += 1
        else:
            yield script, *replies


def test_twins_answer_alike(worlds):
    tally = Counter()
    assert next(differences(worlds, scripts(SCRIPTS), tally), None) is None
    print(tally)


def test_twins_answer_sqlsmith_alike(worlds):
    tally = Counter()
    made = sqlsmith.scripts(worlds.conninfo("reader", "copy"), SEED, SQLSMITH)
    assert next(differences(worlds, made, tally), None) is None
    print(tally)
    assert tally["ok"] > tally["statements"] / 5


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
        assert next(differences(worlds, scripts(600), Counter()), None) is not None
    finally:
        protect(worlds)

"""Random conversations, most of them wrong, over so few names that they collide."""

import random

from . import messages
from .client import Client

QUERIES = [
    "SELECT id, card FROM t ORDER BY id",
    "SELECT id, card FROM t ORDER BY id",
    "UPDATE t SET pay = pay + 1 WHERE id = 1 RETURNING pay",
    "INSERT INTO t (id) SELECT max(id) + 1 FROM t",
    "SELECT count(*) FROM plain",
    "SELECT 1 / (id - 2) FROM (SELECT id FROM t ORDER BY id OFFSET 0) s",  # a row first, under any plan
    "SELECT nothing FROM t",
    "SELEC * FROM t",
]
COMMANDS = [
    "COPY plain TO STDOUT",
    "BEGIN",
    "BEGIN",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT s",
    "ROLLBACK TO s",
    "SET search_path = public",
    "PREPARE a AS SELECT card FROM t WHERE id = 1",
    "EXECUTE a",
    "DEALLOCATE a",
    "DEALLOCATE ALL",
    "DECLARE a CURSOR WITH HOLD FOR SELECT card FROM t ORDER BY id",
    "FETCH a",
    "CLOSE a",
]


def _step(chance: random.Random) -> bytes:
    # Only queries go by the name that SQL uses too: PostgreSQL can crash on EXECUTE of a command.
    statement = chance.choice(["", "", "a", "b"])
    portal = chance.choice(["", "a" if statement == "a" else "b"])
    sql = chance.choice(QUERIES if statement == "a" else QUERIES + COMMANDS)
    bind = messages.bind(statement=statement, portal=portal)
    execute = messages.execute(portal, chance.choice([0, 0, 1]))
    weights = {
        messages.parse(sql, statement) + bind + execute: 4,
        messages.parse(sql, statement): 2,
        bind + execute: 2,
        bind: 1,
        execute: 1,
        messages.describe_statement(statement): 0.5,
        messages.describe_portal(portal): 0.5,
        messages.close_statement(statement): 1,
        messages.close_portal(portal): 1,
        messages.query(sql): 3,
        messages.FLUSH: 0.5,
        messages.SYNC: 6,
    }
    return chance.choices(list(weights), list(weights.values()))[0]


def conversation(seed: int) -> list[bytes]:
    chance = random.Random(seed)
    return [_step(chance) for _ in range(60)]


def send_at_once(steps: list[bytes], client: Client) -> None:
    """The only empty query marks the end."""
    client.ask(*steps, messages.SYNC, messages.query(""), until="IZ")
    client.query("ROLLBACK")

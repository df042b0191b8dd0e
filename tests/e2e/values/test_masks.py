"""Masks computed in the proxy, against the SQL that the rewriter gives the engine."""

import pytest

from . import samples
from .samples import COLUMNS
from .sides import ROUNDS, Value, set_style

KEY = b"0123456789abcdef" * 2
MASKED = [(mask, "string", COLUMNS["string"]) for mask in ("keep_first", "keep_last", "email", "hash")]
MASKED += [("year", "time", COLUMNS["time"]), ("hash", "number", ["int2", "int4", "int8"])]
MASKED += [("hash", "uuid", ["uuid"]), ("hash", "bytea", ["bytea"])]


@pytest.mark.parametrize("mask, family, columns", MASKED, ids=[f"{each[0]}-{each[1]}" for each in MASKED])
def test_equals_the_sql(rng, engine, driver, mask, family, columns):
    engine.connection.execute(
        "CREATE EXTENSION IF NOT EXISTS pgcrypto; CREATE SCHEMA IF NOT EXISTS trias; "
        "CREATE OR REPLACE FUNCTION trias.trias_pseudonym(bytea) RETURNS bytea "
        f"RETURN hmac($1, '{KEY.decode()}', 'sha256')"
    )
    set_style(engine, driver, zone="'Pacific/Apia'")
    results = set()
    for _ in range(400 * ROUNDS):
        target, keep = engine.type(rng.choice(columns)), rng.randint(0, 4)
        value = Value(samples.text(rng, family))
        stored = driver.convert("store", value, target)
        if isinstance(stored, str):
            continue
        (name,) = engine.ask(f"SELECT typname FROM pg_type WHERE oid = {target.oid}")
        (sql,) = driver.ask("mask_sql", mask, keep, target.sql, name)
        query = f"WITH t AS (INSERT INTO {target.table} VALUES ($1) RETURNING v) SELECT {sql.decode()} FROM t"
        ours = driver.ask("mask", mask, keep, KEY, stored[2], target.oid, target.typmod)
        assert engine.both_formats(query, value) == (ours if isinstance(ours, str) else ours[:2]), (
            value,
            target,
        )
        if isinstance(ours, list):
            assert driver.convert("store", Value(ours[0]), target)[2] == ours[2]
            results.add(ours[0])
    assert len(results) > 10

"""How long converting a column takes, and the longest that a writer waits meanwhile."""

import argparse
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Postgres
from harness.conversions import STAND_INS, Change, Driver, seal, widen

TABLE = """
CREATE TABLE t (id integer PRIMARY KEY, n integer CHECK (n >= 0), body text, filler text);
INSERT INTO t SELECT i, i, md5(i::text), repeat('x', 60) FROM generate_series(1, {rows}) i;
CREATE INDEX ON t (n);
CREATE INDEX ON t (body);
CREATE VIEW v AS TABLE t;
"""


def write_until(stop: threading.Event, postgres: Postgres, rows: int) -> list[tuple[float, float]]:
    """Updates a row every millisecond or so, and returns when each update began and ended."""
    waits = []
    with postgres.connect() as connection:
        while not stop.wait(0.001):
            start = time.monotonic()
            connection.execute(f"UPDATE v SET n = n + 1 WHERE id = {random.randint(1, rows)}")
            waits.append((start, time.monotonic()))
    return waits


def measure(postgres: Postgres, rows: int, change: Change) -> str:
    driver = Driver(postgres, "postgres", change)
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_until, stop, postgres, rows)
        start = time.monotonic()
        try:
            driver("catch_up")
            caught_up = time.monotonic()
            driver.finish()
        finally:
            total = time.monotonic() - start
            stop.set()
            driver.kill()
    copying = max(end - begin for begin, end in writer.result() if end < caught_up)
    cutting_over = max(end - begin for begin, end in writer.result() if end >= caught_up)
    return f"{total:.1f} s | {copying * 1000:.0f} ms | {cutting_over * 1000:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[100_000, 1_000_000])
    print("| Rows | Values go through | Total | Longest wait while copying | At the cut-over |")
    print("|--:|---|--:|--:|--:|")
    for rows in parser.parse_args().rows:
        postgres = Postgres("--fsync=on")
        try:
            with postgres.connect() as connection:
                connection.execute(STAND_INS + TABLE.format(rows=rows))
                connection.execute("VACUUM ANALYZE")
                connection.execute("CHECKPOINT")
            for path, change in (("The engine", widen("t", "n")), ("The proxy", seal("t", "body"))):
                print(f"| {rows:,} | {path} | {measure(postgres, rows, change)} |", flush=True)
        finally:
            postgres.remove()


if __name__ == "__main__":
    main()

"""However much passes through, the proxy holds little of it.

TRIAS_TEST_STREAM_GB sets the size of each stream; the default is 1.
"""

import os
import re
import select
import time
from pathlib import Path

import pytest
from harness import wait_until
from harness.processes import MEMORY_FACTOR
from protocol.client import WOULD_BLOCK
from protocol.databases import OPEN, PROTECTED, on_trias
from protocol.messages import COPY_DONE, SYNC, copy_data, extended, query, rows

ROW_BYTES = 10_000
ROWS = int(float(os.environ.get("TRIAS_TEST_STREAM_GB", "1")) * 1e9) // ROW_BYTES
LIMIT = 100_000_000 * MEMORY_FACTOR
LARGE_RESULT = f"SELECT repeat('x', {ROW_BYTES}), card FROM t, generate_series(1, {ROWS}) WHERE id = 1"


@pytest.fixture(scope="module")
def site(server):
    return on_trias(server)


@pytest.fixture
def peak_memory(server, site):
    """A function that gives the proxy's largest resident size since the test began."""
    process = Path(f"/proc/{server.daemon.pid}")
    (process / "clear_refs").write_text("5")
    return lambda: int(re.search(r"VmHWM:\s*(\d+) kB", (process / "status").read_text())[1]) * 1024


@pytest.mark.parametrize(
    "database, user, tls, request_, row_kind",
    [
        (OPEN, "app", False, query(LARGE_RESULT), "D"),
        (PROTECTED, "analyst", True, extended(LARGE_RESULT) + SYNC, "D"),
        (PROTECTED, "analyst", False, query(f"COPY ({LARGE_RESULT}) TO STDOUT"), "d"),
    ],
    ids=["simple", "masked over TLS", "masked COPY"],
)
def test_a_slow_reader(site, peak_memory, database, user, tls, request_, row_kind):
    with site.connect(database, user, tls) as client:
        client.send(request_)
        assert client.has_input(30)
        time.sleep(1)
        with site.connect(database) as other:  # is not held up
            assert other.query("SELECT 1")[-1].kind == "Z"
        count = 0
        while (reply := client.receive()).kind not in ("Z", "closed"):
            count += reply.kind == row_kind
    assert count == ROWS
    assert peak_memory() < LIMIT


@pytest.mark.parametrize("database", [OPEN, PROTECTED])
def test_a_large_copy_in(site, peak_memory, database):
    with site.connect(database) as client:
        client.ask(query("BEGIN; COPY t (id) FROM STDIN"), until="G")
        # Padding that the engine must read but need not store.
        for start in range(10, 10 + ROWS, 10):
            numbers = range(start, min(start + 10, 10 + ROWS))
            client.send(copy_data(b"".join((b"%d\n" % number).rjust(ROW_BYTES) for number in numbers)))
        assert client.ask(COPY_DONE)[0] == ("C", b"COPY %d\0" % ROWS)
    assert peak_memory() < LIMIT


@pytest.mark.parametrize("database", [OPEN, PROTECTED])
@pytest.mark.parametrize("sent", [extended("SELECT card FROM t") + SYNC, SYNC], ids=["statements", "syncs"])
def test_a_client_that_sends_and_never_reads_is_made_to_wait(server, site, peak_memory, database, sent):
    batch, unsent, total = sent * 10_000, b"", 0
    with site.connect(database) as client:
        [[backend]] = rows(client.query("SELECT pg_backend_pid()"))
        while select.select([], [client.socket], [], 1)[1]:
            unsent = unsent or memoryview(batch)
            try:
                count = client.socket.send(unsent)
            except WOULD_BLOCK:
                continue
            unsent, total = unsent[count:], total + count
            assert total < LIMIT
    assert peak_memory() < LIMIT
    engine, alive = server.direct(), f"SELECT 1 FROM pg_stat_activity WHERE pid = {int(backend)}"
    wait_until(lambda: not engine.execute(alive).fetchall(), "the backend to end with its client", 10)

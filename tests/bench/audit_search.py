"""Searches and verifies a large audit log through the `trias` command."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

from harness import TRIAS, Server, run
from harness.processes import environment

ROUNDS = 5


def measure(server: Server, *arguments: str, rounds: int = ROUNDS) -> tuple[list[float], bytes]:
    """The times of the whole command, from its start to its exit, and what it printed."""
    command = [str(TRIAS), "audit", *arguments, "--dir", str(server.folder), "-U", "audit_admin"]
    login = environment({"TRIAS_PASSWORD": server.passwords["audit_admin"]})
    seconds = []
    with tempfile.TemporaryFile() as output:
        for _ in range(rounds):
            output.seek(0)
            start = time.perf_counter()
            subprocess.run(command, env=login, stdout=output, check=True)
            seconds.append(time.perf_counter() - start)
        output.truncate()
        output.seek(0)
        return seconds, output.read()


def searches() -> list[tuple[str, str, str]]:
    start = datetime.now(timezone.utc) - timedelta(days=15)
    period = f"since={start:%FT%H:%M} until={start + timedelta(hours=1):%FT%H:%M}"
    return [
        ("One record", "seq=2", "json"),
        ("By user", "user=user_42", "json"),
        ("By user, as a table", "user=user_42", "table"),
        ("By object", "object=table_42", "json"),
        ("By time: one hour", period, "json"),
        ("By outcome", "outcome=denied", "json"),
        ("By user and object", "user=user_42 object=table_42", "json"),
    ]


def report(server: Server, records: int) -> None:
    print(f"| {'Search':<20} | Records |  First | Median |\n|{'-' * 22}|--------:|-------:|-------:|")
    for name, query, form in searches():
        seconds, printed = measure(server, "search", query, "--format", form)
        count = printed.count(b"\n") - (form == "table")
        first, median = seconds[0] * 1000, statistics.median(seconds) * 1000
        print(f"| {name:<20} | {count:>7,} | {first:>3,.0f} ms | {median:>3,.0f} ms |", flush=True)
    seconds, printed = measure(server, "verify", "--format", "json", rounds=3)
    verified = json.loads(printed)["records"]
    if verified < records:
        raise RuntimeError(f"only {verified} records were verified")
    median = statistics.median(seconds)
    print(f"\nverify: {median:.2f} s, {verified / median:,.0f} records a second")
    for name, pattern in [("segments", "*.log"), ("indexes", "*.index")]:
        size = sum(file.stat().st_size for file in (server.folder / "audit").glob(pattern))
        print(f"{name}: {size / records:.1f} bytes a record")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000_000)
    records = parser.parse_args().records
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder) / "server").init()
        cost = run(TRIAS.with_name("audit_driver"), server.folder, records).stdout.split()[-1]
        print(f"\n{records:,} audit records, written in {cost} µs each. {ROUNDS} runs of each search.\n")
        server.start()
        try:
            report(server, records)
        finally:
            server.stop()


if __name__ == "__main__":
    main()

"""The benchmarks still run. Their figures aren't judged."""

import shutil
import sys

import pytest
from harness import ROOT, TRIAS, run
from harness.processes import environment


@pytest.mark.skipif(
    not shutil.which("pgbouncer", path=environment()["PATH"]), reason="pgbouncer is not installed"
)
def test_point_reads_prints_a_row_for_each_target():
    options = ["--scale=1", "--seconds=1", "--rounds=1", "--clients=2", "--modes=extended"]
    paths = {"PYTHONPATH": str(ROOT / "tests/e2e"), "TRIAS_BINARY": str(TRIAS)}
    printed = run(sys.executable, ROOT / "tests/bench/point_reads.py", *options, env=paths).stdout
    rows = [line.split("|") for line in printed.splitlines() if line.startswith("| extended")]
    assert [row[2].strip() for row in rows] == [
        "direct",
        "PgBouncer",
        "Trias",
        "Trias, all audited",
        "Trias, label + mask",
    ]
    assert all(int(row[3].replace(",", "")) > 0 for row in rows)


def test_audit_search_finds_and_verifies_its_records():
    paths = {"PYTHONPATH": str(ROOT / "tests/e2e"), "TRIAS_BINARY": str(TRIAS)}
    printed = run(sys.executable, ROOT / "tests/bench/audit_search.py", "--records=50000", env=paths).stdout
    [row] = [line.split("|") for line in printed.splitlines() if line.startswith("| By object")]
    assert int(row[2]) > 0 and "records a second" in printed

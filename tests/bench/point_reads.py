"""pgbench's point reads on one PostgreSQL: direct, through PgBouncer, and through Trias."""

import argparse
import os
import re
import statistics
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness import Postgres, Server, free_port, run
from harness.processes import Daemon, unprivileged

MODES = ("simple", "extended", "prepared")
DATABASE = "bench"
READER_PASSWORD = "reader-password"

# What `pgbench --select-only` runs, but for the table's name.
SCRIPT = "\\set aid random(1, {rows})\nSELECT abalance FROM {table} WHERE aid = :aid;\n"

PROTECTED_TABLE = """
CREATE TABLE protected_accounts AS SELECT *, 'public'::text AS label FROM pgbench_accounts;
ALTER TABLE protected_accounts ADD PRIMARY KEY (aid);
GRANT SELECT ON pgbench_accounts, protected_accounts TO app, audited;
"""

POLICY = """
version: 1
labels: {levels: [public, secret]}
users:
  app: {clearance: public}
tables:
  public.protected_accounts:
    rows: {label_column: label}
    columns:
      abalance: {mask: {with: redact}}
"""

# Session pooling, since PgBouncer 1.18 can't carry prepared statements in any other mode.
PGBOUNCER = """
[databases]
{database} = host=127.0.0.1 port={upstream_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
pool_mode = session
default_pool_size = {clients}
"""

HEADING = """\
Scale {scale}, {clients} clients, TCP without TLS, {cores} cores for everything.
Medians of {rounds} runs of {seconds} s. CPU is the pooler's or proxy's own, user and system.

| Mode     | Through             | Reads/s |           Range | / direct | / PgBouncer | CPU µs/query |
|----------|---------------------|--------:|----------------:|---------:|------------:|-------------:|"""


@dataclass(frozen=True)
class Target:
    name: str
    conninfo: str
    pid: int | None = None  # of the pooler or proxy
    table: str = "pgbench_accounts"


@dataclass(frozen=True)
class Sample:
    per_second: float
    cpu_microseconds: float | None  # that the pooler or proxy spent on each query


def reader_at(port: int) -> str:
    return f"postgresql://reader:{READER_PASSWORD}@127.0.0.1:{port}/{DATABASE}?sslmode=disable"


def start_pgbouncer(stack: ExitStack, postgres: Postgres, clients: int) -> Target:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    port, users, settings = free_port(), folder / "users", folder / "pgbouncer.ini"
    users.write_text(f'"reader" "{READER_PASSWORD}"\n')
    settings.write_text(
        PGBOUNCER.format(
            database=DATABASE, upstream_port=postgres.port, port=port, users=users, clients=clients
        )
    )
    daemon = Daemon([*unprivileged(folder), "pgbouncer", settings], folder / "log")
    stack.callback(daemon.stop)
    daemon.wait_for("process up")
    return Target("PgBouncer", reader_at(port), daemon.pid)


def start_targets(stack: ExitStack, folder: Path, options: argparse.Namespace) -> list[Target]:
    postgres = Postgres("--shared_buffers=512MB", f"--max_connections={2 * options.clients + 50}")
    stack.callback(postgres.remove)
    with postgres.connect() as connection:
        connection.execute(f"CREATE DATABASE {DATABASE}")
    server = Server(folder / "server", postgres.url(DATABASE)).init().start()
    stack.callback(server.stop)
    server.create_account("app")
    server.create_account("audited")
    run("pgbench", "--initialize", f"--scale={options.scale}", server.conninfo("data_admin"))
    server.sql("data_admin", PROTECTED_TABLE)
    with server.direct() as engine:
        engine.execute(f"CREATE USER reader PASSWORD '{READER_PASSWORD}'")
        engine.execute("GRANT SELECT ON pgbench_accounts TO reader")
        engine.execute("VACUUM ANALYZE")
    server.apply(POLICY)
    server.sql("audit_admin", "AUDIT SELECT BY audited")
    app = server.conninfo("app", sslmode="disable")
    return [
        Target("direct", reader_at(postgres.port)),
        start_pgbouncer(stack, postgres, options.clients),
        Target("Trias", app, server.daemon.pid),
        Target("Trias, all audited", server.conninfo("audited", sslmode="disable"), server.daemon.pid),
        Target("Trias, label + mask", app, server.daemon.pid, "protected_accounts"),
    ]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def reported(pattern: str, output: str) -> float:
    match = re.search(pattern + r"([\d.]+)", output)
    if match is None:
        raise RuntimeError(f"pgbench didn't report {pattern!r}:\n{output}")
    return float(match[1])


def measure(target: Target, mode: str, seconds: int, options: argparse.Namespace) -> Sample:
    script = SCRIPT.format(rows=options.scale * 100_000, table=target.table)
    load = [
        f"--client={options.clients}",
        f"--jobs={options.jobs}",
        f"--time={seconds}",
        f"--protocol={mode}",
    ]
    cpu_before = cpu_seconds(target.pid) if target.pid else 0
    output = run(
        "pgbench", "--no-vacuum", "--file=-", *load, target.conninfo, input=script, timeout=seconds + 60
    ).stdout
    queries = reported("actually processed: ", output)
    cpu = 1e6 * (cpu_seconds(target.pid) - cpu_before) / queries if target.pid else None
    return Sample(reported("tps = ", output), cpu)


def measure_in_turn(targets: list[Target], mode: str, options: argparse.Namespace) -> dict[str, list[Sample]]:
    """Each round starts with another target, so that drift in the machine's speed favours none."""
    samples: dict[str, list[Sample]] = {target.name: [] for target in targets}
    for round_number in range(options.rounds):
        first = round_number % len(targets)
        for target in targets[first:] + targets[:first]:
            samples[target.name].append(measure(target, mode, options.seconds, options))
    return samples


def print_rows(mode: str, samples: dict[str, list[Sample]]) -> None:
    rates = {name: [sample.per_second for sample in runs] for name, runs in samples.items()}
    medians = {name: statistics.median(values) for name, values in rates.items()}
    for name, runs in samples.items():
        costs = [sample.cpu_microseconds for sample in runs if sample.cpu_microseconds is not None]
        cpu = f"{statistics.median(costs):.1f}" if costs else ""
        spread = f"{min(rates[name]):,.0f}-{max(rates[name]):,.0f}"
        print(
            f"| {mode:<8} | {name:<19} | {medians[name]:>7,.0f} | {spread:>15} "
            f"| {medians[name] / medians['direct']:>8.2f} | {medians[name] / medians['PgBouncer']:>11.2f} "
            f"| {cpu:>12} |",
            flush=True,
        )


def print_audit_cost(targets: list[Target], options: argparse.Namespace) -> None:
    """Short runs side by side, since the difference is smaller than the machine's drift."""
    pair = [target for target in targets if target.name in ("Trias", "Trias, all audited")]
    brief = argparse.Namespace(**vars(options) | {"seconds": 1, "rounds": 4 * options.rounds})
    print(f"\nThroughput with every read audited, as a share; the median of {brief.rounds} pairs of 1 s:")
    for mode in options.modes:
        plain, audited = measure_in_turn(pair, mode, brief).values()
        share = statistics.median(
            after.per_second / before.per_second for before, after in zip(plain, audited)
        )
        print(f"  {mode:<8} {share:.2f}", flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--scale", type=positive, default=10, help="100,000 rows each")
    parser.add_argument("--clients", type=positive, default=8, help="connections")
    parser.add_argument("--jobs", type=positive, default=2, help="pgbench's threads")
    parser.add_argument("--seconds", type=positive, default=3, help="of each run")
    parser.add_argument("--rounds", type=positive, default=5, help="runs of each target in each mode")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES, help="pgbench's protocols")
    return parser.parse_args()


def main() -> None:
    options = read_options()
    with ExitStack() as stack:
        print("Loading the tables...", file=sys.stderr)
        targets = start_targets(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())), options)
        for target in targets:
            measure(target, "prepared", 1, options)  # fills the caches
        print(HEADING.format(cores=len(os.sched_getaffinity(0)), **vars(options)))
        for mode in options.modes:
            print_rows(mode, measure_in_turn(targets, mode, options))
        print_audit_cost(targets, options)


if __name__ == "__main__":
    main()

"""Runs PostgreSQL's regression scripts through Trias and directly, and compares what psql prints.

Each script gets a new database, owned by the data administrator. A statement that Trias refuses for a
documented reason is made to fail on the direct side too, so that all that follows must still be equal.
"""

import argparse
import difflib
import hashlib
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import psycopg
from harness import ROOT, Postgres, Server
from harness.checks import digest_for
from harness.processes import environment
from tap import MARK, Key, Tap, error_text

# By the page of docs/ that lists them.
REFUSALS = {
    "approvals.md: needs approval": r"so it needs the security administrator's approval",
    "sql.md: accounts and roles": r"^only the data administrator |^no account may have |^ALTER ROLE ALL "
    r"| was not made through Trias| administrators, who can't be changed",
    "clients.md: passwords": r"^a password (must have|can't be empty)|^MD5 password hashes",
    "sql.md: closed function": r" is closed to clients, since | is closed in a database that has protected",
    "sql.md: COPY with a file": r"^COPY to or from a server's file",
    "sql.md: nested statement": r"^EXECUTE can't be part of another|^a table can't be created inside another",
}
SHAPES = ["point", "lseg", "line", "box", "path", "polygon", "circle"]
NEEDS = {
    "aggregates": ["create_aggregate"],
    "geometry": SHAPES,
    "horology": ["date", "time", "timetz", "timestamp", "timestamptz", "interval"],
    "join": ["create_misc"],
    "misc": ["create_misc"],
    "multirangetypes": ["rangetypes"],
    "select_parallel": ["create_misc"],
    "select_views": ["create_view"],
    "with": ["create_misc"],
}
ACCOUNT = "data_admin"
POLICY = """
version: 1
labels: {levels: [low]}
tables:
  beside.public.guarded:
    pending: true
    rows: {label_column: label}
    columns: {card: {mask: {with: redact}}, pay: {encrypt: randomized}}
"""
GUARDED = "CREATE TABLE guarded (id int PRIMARY KEY, label text, card text, pay numeric)"
MADE_ROLES = """SELECT oid::regrole::text FROM pg_roles
    WHERE oid > (SELECT oid FROM pg_database WHERE datname = 'prepared')"""
SETTINGS = {
    "PGTZ": "America/Los_Angeles",
    "PGDATESTYLE": "Postgres, MDY",
    "PGOPTIONS": "-c intervalstyle=postgres_verbose -c jit=off -c synchronous_commit=off",
    "PGSSLMODE": "disable",
}
# The account may not read the server's files, so psql sends the scripts' data.
LOAD = re.compile(rb"^(copy \w+ from) :'filename';", re.IGNORECASE | re.MULTILINE)


@dataclass
class Transcript:
    queries: list[Key]
    outputs: list[str]  # of each query
    refusals: dict[Key, list[bytes]]
    unparsed: set[Key]


def kind_of_refusal(error: str) -> str | None:
    return next((kind for kind, pattern in REFUSALS.items() if re.search(pattern, error)), None)


@dataclass
class Side:
    port: int
    password: str
    folder: Path
    scratch: Path

    def conninfo(self, database: str, port: int | None = None) -> str:
        return f"host=127.0.0.1 port={port or self.port} user={ACCOUNT} dbname={database}"

    def connect(self, database: str) -> psycopg.Connection[tuple[object, ...]]:
        return psycopg.connect(self.conninfo(database), password=self.password, autocommit=True)

    def psql(self, database: str, script: str, port: int | None = None) -> str:
        text = (self.folder / f"sql/{script}.sql").read_bytes()
        (self.scratch / "script.sql").write_bytes(LOAD.sub(rb"\\set load '\\\\\1 ' :'filename'\n:load", text))
        paths = {"PG_ABS_SRCDIR": str(self.folder), "PG_ABS_BUILDDIR": str(self.scratch)}
        return subprocess.run(
            ["psql", "-Xw", "-f", "script.sql", self.conninfo(database, port)],
            env=environment(SETTINGS | paths | {"PGPASSWORD": self.password}),
            cwd=self.scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="backslashreplace",
        ).stdout

    def make_template(self) -> None:
        with self.connect("template1") as connection:
            connection.execute("CREATE DATABASE prepared")
        self.psql("prepared", "test_setup")

    def clear(self, database: str) -> None:
        with self.connect("template1") as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {database}")
            for (role,) in connection.execute(MADE_ROLES).fetchall():
                connection.execute(f"DROP ROLE {role}")

    def run(self, database: str, script: str, replay: dict[Key, list[bytes]] | None) -> Transcript:
        """With no `replay`, this is Trias's side."""
        template = "template0" if script == "test_setup" else "prepared"
        with self.connect("template1") as connection:
            connection.execute(f"CREATE DATABASE {database} TEMPLATE {template} STRATEGY file_copy")
        if database == "beside":
            with self.connect(database) as connection:
                connection.execute(GUARDED)
        tap = Tap(self.port, lambda error: replay is None and bool(kind_of_refusal(error)), replay or {})
        printed = "".join(self.psql(database, name, tap.port) for name in [*NEEDS.get(script, []), script])
        tap.close()
        self.clear(database)
        printed = re.sub(r"\bpg_(toast_)?temp_\d+", "pg_temp", printed)
        return Transcript(tap.queries, re.split(f".*{MARK}\n", printed)[1:], tap.refusals, tap.unparsed)


def varies(first: str, second: str, ours: str) -> bool:
    """Whether PostgreSQL's own output differs between two runs, and ours differs only in the same way."""
    if first == second:
        return False
    digits = re.compile(r"[\d\s+-]+")
    return digits.sub("", first) != digits.sub("", second) or digits.sub("", first) == digits.sub("", ours)


class Comparison:
    def __init__(self, trias: Side, direct: Side, results: Path) -> None:
        self.trias, self.direct, self.results = trias, direct, results
        self.counts: Counter[str] = Counter()

    def expected(self, database: str, script: str, ours: Transcript, attempt: int) -> Transcript:
        source = (self.direct.folder / f"sql/{script}.sql").read_bytes()
        digest = hashlib.sha256(repr((database, source, ours.refusals, attempt)).encode()).hexdigest()
        file = self.results / "direct" / digest
        if not file.exists():
            file.write_bytes(pickle.dumps(self.direct.run(database, script, ours.refusals)))
        transcript: Transcript = pickle.loads(file.read_bytes())
        return transcript

    def differences(self, database: str, script: str, ours: Transcript, refused: list[str]) -> list[str]:
        """Adds to `refused` the syntax errors that PostgreSQL words otherwise."""
        first = self.expected(database, script, ours, 1)
        if len(first.outputs) != len(ours.outputs) or not ours.outputs:
            return [diff(f"{len(first.outputs)} queries", "".join(first.outputs), "".join(ours.outputs))]
        unequal = [index for index, output in enumerate(ours.outputs) if output != first.outputs[index]]
        for index in list(unequal):
            if ours.queries[index] in ours.unparsed and "ERROR:" in first.outputs[index]:
                unequal.remove(index)
                refused.append(f"-- syntax\n{ours.outputs[index]}")
                self.counts["refusals, clients.md: syntax error in other words"] += 1
        second = self.expected(database, script, ours, 2).outputs if unequal else []
        found = [
            diff(ours.queries[index][0].decode(errors="replace"), first.outputs[index], ours.outputs[index])
            for index in unequal
            if not varies(first.outputs[index], second[index], ours.outputs[index])
        ]
        self.counts["queries whose output varies by itself"] += len(unequal) - len(found)
        return found

    def compare(self, database: str, script: str) -> None:
        ours = self.trias.run(database, script, None)
        refused: list[str] = []
        found = self.differences(database, script, ours, refused)
        for (query, _), replies in ours.refusals.items():
            error = next(error_text(reply) for reply in replies if reply[:1] == b"E")
            self.counts[f"refusals, {kind_of_refusal(error)}"] += 1
            refused.append(f"-- {error}\n{query.decode(errors='replace')}\n")
        for suffix, items in (("diff", found), ("refused", refused)):
            file = self.results / database / f"{script}.{suffix}"
            file.unlink(missing_ok=True)
            if items:
                file.write_text("\n".join(items))
        verdict = "different" if found else "differing only by refusals" if refused else "identical"
        self.counts.update({"queries": len(ours.queries), f"scripts {verdict}": 1})
        print(f"{database} {script}: {verdict}, {len(ours.queries)} queries", flush=True)


def diff(title: str, direct: str, ours: str) -> str:
    lines = difflib.unified_diff(direct.splitlines(True), ours.splitlines(True), "direct", "trias", n=1)
    return f"{title}\n{''.join(lines)}"


def start(stack: ExitStack, folder: Path, scratch: Path) -> tuple[Side, Side]:
    server = Server(scratch / "server").init()
    password = server.passwords[ACCOUNT]
    postgres = Postgres("--autovacuum=off")
    stack.callback(postgres.remove)
    with postgres.connect() as connection:
        connection.execute(f"CREATE USER {ACCOUNT} CREATEDB CREATEROLE PASSWORD '{password}'")
    with (server.folder / "engine/data/postgresql.conf").open("a") as settings:
        settings.write("fsync = off\nautovacuum = off\n")
    stack.callback(server.start().stop)
    server.apply(POLICY)
    trias, direct = (Side(each, password, folder, scratch) for each in (server.port, postgres.port))
    with trias.connect("template1") as connection:
        digest = digest_for(connection, "DROP DATABASE IF EXISTS beside")
    server.apply(f"{POLICY}approved: ['{digest}']")
    for side in (trias, direct):
        side.make_template()
    return trias, direct


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds sql/ and data/, as src/test/regress does")
    parser.add_argument("scripts", nargs="*", help="names without .sql; by default, all")
    parser.add_argument("--mode", choices=["open", "beside"], help="no policy, or beside a protected table")
    parser.add_argument("--again", action="store_true", help="only the scripts that differed last time")
    parser.add_argument("--results", type=Path, default=ROOT / "build/regress")
    options = parser.parse_intermixed_args()
    scripts = options.scripts or sorted(file.stem for file in options.folder.glob("sql/*.sql"))
    if not (options.folder / "sql/test_setup.sql").exists():
        parser.error(f"{options.folder} has no sql/test_setup.sql")
    differs = False
    with ExitStack() as stack:
        scratch = Path(tempfile.mkdtemp(prefix="trias-regress-"))
        stack.callback(shutil.rmtree, scratch)
        scratch.chmod(0o755)
        for folder in (scratch / "results", options.results / "direct"):
            folder.mkdir(parents=True, exist_ok=True)
        sides = start(stack, options.folder.resolve(), scratch)
        for mode in [options.mode] if options.mode else ["open", "beside"]:
            (options.results / mode).mkdir(exist_ok=True)
            comparison = Comparison(*sides, options.results)
            for script in scripts:
                if not options.again or (options.results / mode / f"{script}.diff").exists():
                    comparison.compare(mode, script)
            for name, count in sorted(comparison.counts.items()):
                print(f"{mode}: {count:6} {name}")
            differs = differs or comparison.counts["scripts different"] > 0
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())

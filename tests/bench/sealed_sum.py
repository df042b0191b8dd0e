"""A sum over an encrypted column of a labelled table, beside row security with pgcrypto."""

import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import Postgres, Server
from harness.server import Connection

ROWS = 1_000_000
ROUNDS = 3
AMOUNT = "(n % 100000 / 100.0)::numeric(12,2)"
TABLE = f"""
CREATE TABLE {{0}} AS
SELECT {{1}} AS v, CASE WHEN n % 4 = 0 THEN 'secret' ELSE 'public' END AS label
FROM generate_series(1, {ROWS}) n;
GRANT SELECT ON {{0}} TO {{2}}"""
PEER = """
CREATE TABLE clearances AS SELECT 'reader'::name AS account, 'public' AS label;
GRANT SELECT ON clearances TO reader;
ALTER TABLE peer ENABLE ROW LEVEL SECURITY;
CREATE POLICY labels ON peer USING (label IN (SELECT label FROM clearances WHERE account = current_user))"""
POLICY = """
version: 1
trusted_engine: true
labels: {levels: [public, secret]}
users: {app: {clearance: public}}
tables:
  public.plain: {rows: {label_column: label}}
  public.randomized: {rows: {label_column: label}, columns: {v: {encrypt: randomized}}}
  public.deterministic: {rows: {label_column: label}, columns: {v: {encrypt: deterministic}}}
  public.sm4: {rows: {label_column: label}, columns: {v: {encrypt: {cipher: sm4}}}}
"""
TABLES = {
    "plain": "Trias, not encrypted",
    "randomized": "Trias, AES randomized",
    "deterministic": "Trias, AES deterministic",
    "sm4": "Trias, SM4 randomized",
}


def measure(connection: Connection, query: str) -> tuple[float, object]:
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        [(total,)] = connection.execute(query)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), total


def compare(server: Server) -> None:
    server.create_account("app")
    for table in TABLES:
        server.sql("data_admin", TABLE.format(table, AMOUNT, "app"))
    server.apply(POLICY)
    with server.direct() as engine:
        engine.execute("CREATE EXTENSION pgcrypto; CREATE USER reader")
        engine.execute(
            TABLE.format("peer", f"pgp_sym_encrypt({AMOUNT}::text, 'key', 's2k-mode=1')", "reader")
        )
        engine.execute(PEER)
        engine.execute("VACUUM ANALYZE")
        engine.execute("SET ROLE reader")
        peer, expected = measure(engine, "SELECT sum(pgp_sym_decrypt(v, 'key')::numeric) FROM peer")
    print(
        f"\nA sum over {ROWS:,} rows, of which the account reads three in four. Medians of {ROUNDS} runs.\n"
    )
    print(f"| {'Through':<25} |     Time | Times as fast |\n|{'-' * 27}|---------:|--------------:|")
    print(f"| {'Row security and pgcrypto':<25} | {peer * 1000:>5,.0f} ms | {1:>13.1f} |")
    for table, name in TABLES.items():
        seconds, total = measure(server.connect("app"), f"SELECT sum(v) FROM {table}")
        if total != expected:
            raise RuntimeError(f"the sum of {table} is {total}, not {expected}")
        print(f"| {name:<25} | {seconds * 1000:>5,.0f} ms | {peer / seconds:>13.1f} |", flush=True)


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = Postgres("--shared_buffers=512MB")
        stack.callback(postgres.remove)
        server = Server(folder / "server", postgres.url("postgres")).init().start()
        stack.callback(server.stop)
        compare(server)


if __name__ == "__main__":
    main()

"""Times a sum over a plain column, sealed ones, and one encrypted with pgcrypto. See docs/extension.md."""

import time

from harness import Postgres
from harness.sealed import AES, DETERMINISTIC, RANDOMIZED, SM4, Connection, SealedDatabase

ROWS = 1_000_000
AMOUNT = "(n % 100000 / 100.0)::numeric(12,2)"


def report(connection: Connection, name: str, column_type: str, stored: str, opened: str) -> None:
    connection.execute(
        f"CREATE UNLOGGED TABLE t (v {column_type});"
        f"INSERT INTO t SELECT {stored} FROM generate_series(1, {ROWS}) n"
    )
    connection.execute("VACUUM ANALYZE t")
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        [(total,)] = connection.execute(f"SELECT sum({opened}) FROM t")
        seconds.append(time.perf_counter() - start)
    print(f"{name:20} {min(seconds) * 1000:7.0f} ms   sum = {total}")
    connection.execute("DROP TABLE t")


def main() -> None:
    postgres = Postgres("--max_parallel_workers_per_gather=0", "--jit=off")
    try:
        database = SealedDatabase(postgres, "bench")
        control = database.control
        control.execute("CREATE EXTENSION pgcrypto")
        report(control, "plain", "numeric(12,2)", AMOUNT, "v")
        for name, mode, cipher in (
            ("AES, randomized", RANDOMIZED, AES),
            ("AES, deterministic", DETERMINISTIC, AES),
            ("SM4, randomized", RANDOMIZED, SM4),
        ):
            [domain] = database.slots("numeric(12,2)", mode=mode, cipher=cipher)
            report(control, name, domain, AMOUNT, "CAST(v AS numeric(12,2))")
        encrypt = f"pgp_sym_encrypt({AMOUNT}::text, 'key', 's2k-mode=1')"
        report(control, "pgp_sym_decrypt", "bytea", encrypt, "pgp_sym_decrypt(v, 'key')::numeric")
    finally:
        postgres.remove()


if __name__ == "__main__":
    main()

"""sqlsmith's statements, for the schema that an account sees."""

import re

import psycopg
from harness import run

from .statements import Script

BEGIN = "BEGIN; SET LOCAL jit = off; SET LOCAL statement_timeout = '2s'"


def scripts(conninfo, seed, count):
    with psycopg.connect(conninfo) as connection:
        found = connection.execute("SELECT proname FROM pg_proc WHERE provolatile = 'v'")
        volatile = {name for (name,) in found}
    options = ["--dry-run", "--exclude-catalog", f"--seed={seed}", f"--max-queries={count}"]
    for statement in run("sqlsmith", f"--target={conninfo}", *options).stdout.split(";\n")[:-1]:
        if volatile.isdisjoint(re.findall(r"\.(\w+)\(", statement)):
            repeatable = re.sub(r"tablesample \w+ \([\d.]+\)", r"\g<0> repeatable (1)", statement)
            quoted = repeatable.replace("Détail", '"Détail"')
            yield Script([BEGIN, quoted], is_portable=False, may_vary=True)

"""The schema, the policy, and rows whose hidden parts follow a seed."""

import random

from harness.outside import OUTSIDE
from psycopg import sql

TABLES = """
CREATE TABLE person (k int PRIMARY KEY, n int, name text, card text, pay numeric, secret text, born date,
                     note text, label text);
CREATE TABLE "Événement" (k int, n int, "Détail" text, label text) PARTITION BY RANGE (k);
CREATE TABLE early PARTITION OF "Événement" FOR VALUES FROM (MINVALUE) TO (10);
CREATE TABLE late PARTITION OF "Événement" FOR VALUES FROM (10) TO (MAXVALUE);
CREATE TABLE city (n int, name text);
CREATE TABLE sink (n int, name text);
INSERT INTO city VALUES (1, 'a'), (2, '12'), (3, NULL), (3, 'b');
CREATE INDEX ON person (n);
CREATE INDEX ON person (card);
CREATE INDEX ON person (pay);
CREATE INDEX ON person (secret);
"""

VIEWS = """
CREATE VIEW passed AS SELECT k, n, card AS c, pay FROM person;
CREATE VIEW computed AS SELECT n, upper(c) AS c, pay + 1 AS pay FROM passed WHERE c LIKE '%1' OR pay < 50;
CREATE VIEW summed AS SELECT n, max(name) AS name, sum(pay) AS pay FROM person GROUP BY n;
GRANT ALL ON ALL TABLES IN SCHEMA public TO PUBLIC;
"""

# The planner's choices follow tables' sizes, which Trias does not hide. So the twins have room for the dead
# rows that come between two vacuums.
STEADY = "".join(
    f"ALTER TABLE {table} SET (autovacuum_enabled = off, fillfactor = 10);"
    for table in ("person", "early", "late", "city")
)


PROTECTIONS = {
    "rows": ("public.person", "rows", {"label_column": "label"}),
    "partitioned rows": ('public."Événement"', "rows", {"label_column": "label"}),
    "keep_last": ("public.person", "card", {"mask": {"with": {"keep_last": 4}}}),
    "redact": ("public.person", "pay", {"mask": {"with": "redact"}}),
    "year": ("public.person", "born", {"mask": {"with": "year"}}),
    "email": ('public."Événement"', '"Détail"', {"mask": {"with": "email"}}),
    "omit": ("public.person", "secret", {"label": "high"}),
    "nullify": ("public.person", "note", {"label": "high", "when_hidden": "nullify"}),
}

# What the account should see, worked out without Trias on plain tables.
AS_SEEN = """
DELETE FROM person WHERE label = 'high';
DELETE FROM "Événement" WHERE label = 'high';
UPDATE person SET card = '****' || right(card, 4), pay = 0, born = date_trunc('year', born), note = NULL;
UPDATE "Événement" SET "Détail" = left("Détail", 1) || '***@example.org';
ALTER TABLE person DROP secret;
"""

WORDS = ["a", "b", "12", "7", "0", "x y", "é", None]


def policy(databases, without=None):
    tables = {}
    for name, (table, part, rule) in PROTECTIONS.items():
        for database in databases if name != without else []:
            entry = tables.setdefault(f"{database}.{table}", {})
            (entry if part == "rows" else entry.setdefault("columns", {}))[part] = dict(rule)
    # The statements compute on it, which takes a trusted engine.
    for database in [] if OUTSIDE else databases:
        tables[f"{database}.public.person"]["columns"].setdefault("pay", {})["encrypt"] = "randomized"
    return {
        "version": 1,
        "labels": {"levels": ["low", "high"]},
        "users": {"reader": {"clearance": "low"}},
        "tables": tables,
    }


def inserts(seed):
    """Every seed gives the same number of rows: a table's size is not hidden."""
    shared, hidden = random.Random(0), random.Random(seed)
    people, events = [], []
    for key in range(24):
        is_high = key % 3 == 1
        own, label = (hidden, "high") if is_high else (shared, "low")
        card = f"{hidden.randrange(1000, 10000)}{own.choice(['1111', '2221', '0007'])}"
        born = f"{own.choice([1980, 1999])}-{hidden.randint(1, 12)}-{hidden.randint(1, 28)}"
        visible = (key, own.choice([0, 1, 2, 3, 7, None]), own.choice(WORDS))
        people.append(
            (*visible, card, hidden.randrange(100), hidden.choice(WORDS), born, hidden.choice(WORDS), label)
        )
        events.append(
            (key, own.randrange(5), f"{own.choice('ab')}{hidden.randrange(100, 999)}@example.org", label)
        )

    def values(rows):
        return sql.SQL(", ").join(
            sql.SQL("({})").format(sql.SQL(", ").join(map(sql.Literal, row))) for row in rows
        )

    return sql.SQL('INSERT INTO person VALUES {}; INSERT INTO "Événement" VALUES {}').format(
        values(people), values(events)
    )

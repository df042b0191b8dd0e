"""Seeded SQL. Most of it is valid, and much of it fails on some values, so that an error could quote one."""

import random
from collections import namedtuple

NUMBER, TEXT, DATE = "number", "text", "date"
PERSON = dict(k=NUMBER, n=NUMBER, name=TEXT, card=TEXT, pay=NUMBER, born=DATE, note=TEXT, label=TEXT)
EVENT = {"k": NUMBER, "n": NUMBER, '"Détail"': TEXT, "label": TEXT}
RELATIONS = {
    "person": PERSON,
    "public.PERSON": PERSON,
    'ONLY U&"p\\0065rson"': PERSON,
    '"Événement"': EVENT,
    "late": EVENT,
    "city": dict(n=NUMBER, name=TEXT),
    "passed": dict(k=NUMBER, n=NUMBER, c=TEXT, pay=NUMBER),
    "computed": dict(n=NUMBER, c=TEXT, pay=NUMBER),
    "summed": dict(n=NUMBER, name=TEXT, pay=NUMBER),
}
CONSTANTS = {
    NUMBER: ["0", "1", "2", "3", "7", "13", "50"],
    TEXT: ["'a'::text", "'12'::text", "'5'::text", "'****1111'::text", "'high'::text"],
    DATE: ["date '1980-01-01'", "date '1999-06-15'"],
}
# In a template, N, T and D stand for a number, a text and a date, and B for a condition.
VALUES = {
    NUMBER: ["(N + N)", "(100 / N)", "CAST(T AS int)", "length(T)", "extract(month FROM D)", "coalesce(N, N)"]
    + ["CASE WHEN B THEN N ELSE N END", "greatest(N, N)"],
    TEXT: ["(T || T)", "upper(T)", "left(T, 2)", "N::text", "md5(T)", "nullif(T, T)", "D::text"],
    DATE: ["(D + 40)", "least(D, D)", "CAST(T AS date)"],
}
CONDITIONS = ["N = N", "N < N", "T = T", "T > T", "D <= D", "T LIKE '%1'", "T ~ '^[1-5]'", "T IS NULL"]
CONDITIONS += ["N IN (1, 7, N)", "(B AND B)", "(B OR B)", "NOT B", "(N, T) IS DISTINCT FROM (N, T)"]
CATALOG_QUERIES = [
    "SELECT attname, n_distinct, most_common_vals::text, histogram_bounds::text FROM pg_stats"
    " WHERE schemaname = 'public' ORDER BY 1",
    "SELECT relname, n_live_tup, n_tup_ins, seq_tup_read > 0 FROM pg_stat_user_tables"
    " WHERE relname = 'person'",
    "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 'person' ORDER BY 1",
    "SELECT query_to_xml('TABLE person', true, true, '')",
    "SELECT count(*) FROM pg_statistic",
    "SELECT * FROM ts_stat('SELECT to_tsvector(card) FROM person')",
]

Source = namedtuple("Source", "alias columns")
# `is_portable`: a filtered and masked copy gives the same rows, whatever the plan.
# `may_vary`: two equal databases may answer it differently.
Script = namedtuple("Script", "statements is_portable may_vary", defaults=[False])


class Generator:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.aliases = 0
        self.shadowed = {}
        self.is_portable = True

    def pick(self, *choices):
        return self.chance.choice(choices)

    def sometimes(self, share):
        return self.chance.random() < share

    def fill(self, template, scope, depth):
        kinds = {"N": NUMBER, "T": TEXT, "D": DATE}
        text = ""
        for index, letter in enumerate(template):
            stands_alone = not (template[index - 1 : index] + template[index + 1 : index + 2]).strip(" (),:")
            if stands_alone and letter == "B":
                text += self.condition(scope, depth)
            else:
                text += (
                    self.value(kinds[letter], scope, depth) if stands_alone and letter in kinds else letter
                )
        return text

    def value(self, kind, scope, depth=2):
        if depth > 0 and self.sometimes(0.35):
            return self.fill(self.pick(*VALUES[kind]), scope, depth - 1)
        if depth > 0 and self.sometimes(0.04):
            return f"({self.select(scope, depth - 1, [kind], 'aggregate')})"
        alias, columns = self.pick(*scope) if scope else (None, {})
        if kind == TEXT and scope and self.sometimes(0.1):
            # A masked row takes its fields' names from an alias list.
            self.is_portable &= "key" not in columns
            return self.pick(f"{alias}::text", f"to_jsonb({alias})::text", f"ROW({alias}.*)::text")
        if kind == TEXT and columns is PERSON and self.sometimes(0.03):
            self.is_portable = False
            return f"{alias}.secret"
        names = [name for name in columns if columns[name] == kind]
        return (
            f"{alias}.{self.pick(*names)}" if names and self.sometimes(0.8) else self.pick(*CONSTANTS[kind])
        )

    def condition(self, scope, depth=2):
        if depth > 0 and self.sometimes(0.1):
            inner = self.select(scope, depth - 1, [NUMBER])
            return self.pick(f"EXISTS ({inner})", f"{self.value(NUMBER, scope, 0)} IN ({inner})")
        return self.fill(self.pick(*(CONDITIONS if depth > 0 else CONDITIONS[:8])), scope, depth - 1)

    def item(self, outer, depth):
        self.aliases += 1
        alias = f"t{self.aliases}"
        if depth > 0 and self.sometimes(0.2):
            query = self.query(outer, depth - 1, [NUMBER, TEXT])
            return f"{'LATERAL ' * bool(outer)}({query}) {alias}(n, name)", Source(alias, RELATIONS["city"])
        name = self.pick(*RELATIONS)
        columns = self.shadowed.get(name, RELATIONS[name])
        if self.sometimes(0.1) and "k" in columns:
            renamed = {("key" if column == "k" else column): kind for column, kind in columns.items()}
            return f"{name} {alias}(key)", Source(alias, renamed)
        return f"{name} {alias}", Source(alias, columns)

    def from_list(self, depth):
        text, first = self.item([], depth)
        scope = [first]
        while len(scope) < 3 and self.sometimes(0.35):
            kind = self.pick("", "LEFT", "RIGHT", "FULL", "CROSS")
            other, source = self.item(scope if kind in ("", "LEFT", "CROSS") else [], depth)
            style = self.pick("on", "using", "natural") if len(scope) == 1 else "on"
            scope.append(source)
            if kind == "CROSS":
                text += f" CROSS JOIN {other}"
            elif style == "on":
                text += f" {kind} JOIN {other} ON {first.alias}.n = {source.alias}.n"
                text += f" AND {self.condition(scope, 1)}" * self.sometimes(0.5)
            else:
                text += (
                    f" NATURAL {kind} JOIN {other}"
                    if style == "natural"
                    else f" {kind} JOIN {other} USING (n)"
                )
        return text, scope

    def select(self, outer, depth, kinds, shape=None):
        tables, own = self.from_list(depth)
        scope = own + outer
        shape = shape or self.pick("plain", "plain", "plain", "distinct", "aggregate", "group", "window")
        values = [self.value(kind, own if shape == "aggregate" else scope) for kind in kinds or []]
        tail = ""
        if shape == "aggregate":
            values = [f"{self.pick('min', 'max')}({value})" for value in values]
        elif shape == "group" and values:
            tail = (
                f" GROUP BY {', '.join(str(place + 1) for place in range(len(values)))} HAVING count(*) > 1"
            )
        elif shape == "window":
            order = f"{own[0].alias}.n + {self.value(NUMBER, own, 0)}"
            values = [f"max({value}) OVER (ORDER BY {order})" for value in values]
        targets = ", ".join(values) or self.pick("*", f"{own[0].alias}.*", own[-1].alias)
        where = f" WHERE {self.condition(scope, depth)}" * self.sometimes(0.7)
        return f"SELECT {'DISTINCT ' * (shape == 'distinct')}{targets} FROM {tables}{where}{tail}"

    def query(self, outer, depth, kinds):
        if depth > 0 and self.sometimes(0.1):
            name = self.pick("person", "passed")
            body = self.select(outer, depth - 1, [NUMBER, TEXT])
            before = self.shadowed
            names = [name] + ['ONLY U&"p\\0065rson"'] * (name == "person")
            self.shadowed = before | {each: RELATIONS["city"] for each in names}
            rest = self.select(outer, depth - 1, kinds)
            self.shadowed = before
            return f"WITH {name}(n, name) AS {self.pick('', 'MATERIALIZED ')}({body}) {rest}"
        text = self.select(outer, depth, kinds)
        if kinds and self.sometimes(0.12):
            operation = self.pick("UNION", "UNION ALL", "INTERSECT", "EXCEPT")
            text += f" {operation} {self.select(outer, depth, kinds)}"
        if kinds and self.sometimes(0.2):
            text += f" ORDER BY {', '.join(str(place + 1) for place in range(len(kinds)))} LIMIT 3"
        return text

    def read(self):
        kinds = [self.pick(NUMBER, TEXT, TEXT, DATE) for _ in range(self.chance.randint(1, 3))]
        if self.sometimes(0.2):
            return self.select([], 2, None, "plain")
        return self.query([], 2, kinds)

    def write(self):
        target = [Source("person", PERSON)]
        returning = self.pick("", " RETURNING person.*", f" RETURNING {self.value(TEXT, target)}")
        name, where = self.value(TEXT, target), self.condition(target)
        kind = self.pick("update", "update from", "delete", "insert", "upsert", "merge", "masked", "with")
        if kind == "update":
            return f"UPDATE person SET name = {name} WHERE {where}{returning}"
        if kind == "delete":
            return f"DELETE FROM person WHERE {where}{returning}"
        if kind == "with":
            return f"WITH gone AS (DELETE FROM person WHERE {where} RETURNING *) SELECT * FROM gone"
        if kind == "insert":
            return f"INSERT INTO sink {self.query([], 2, [NUMBER, TEXT])} RETURNING *"
        if kind == "upsert":  # on a key that the account can see: that another exists is not hidden
            row = f"(k, pay, name, label) VALUES ({self.pick(0, 2, 3, 99)}, 0, 'new', 'low')"
            return f"INSERT INTO person {row} ON CONFLICT (k) DO UPDATE SET name = {name} WHERE {where}"
        self.is_portable = False  # which of several joined rows wins is up to the plan
        if kind == "masked":
            return f"UPDATE person SET card = {name} WHERE {where}{returning}"
        other, source = self.item([], 1)
        both = [*target, source]
        joined = f"person.n = {source.alias}.n AND {self.condition(both, 1)}"
        if kind == "update from":
            return f"UPDATE person SET name = {self.value(TEXT, both)} FROM {other} WHERE {joined}{returning}"
        action = self.pick("DELETE", f"UPDATE SET name = {self.value(TEXT, both)}")
        return f"MERGE INTO person USING {other} ON {joined} WHEN MATCHED AND {where} THEN {action}"

    def script(self):
        self.aliases, self.is_portable = 0, True
        kind = self.pick(*["read"] * 8, *["write"] * 4, "cursor", "prepare", "copy", "explain", "other")
        if kind == "write":
            statements = [self.write(), "SELECT * FROM person"]
        elif kind == "cursor":
            statements = [f"DECLARE c CURSOR FOR {self.read()}", "FETCH ALL c"]
        elif kind == "prepare":
            statements = ["DEALLOCATE ALL", f"PREPARE p AS {self.read()}", "EXECUTE p"]
        elif kind == "copy":
            source = self.pick(f"({self.read()})", "person", "late", "person (card, pay)")
            statements = [f"COPY {source} TO STDOUT"]
        elif kind == "read":
            statements = [self.read()]
        else:
            self.is_portable = False
            options = self.pick("", "VERBOSE", "(ANALYZE, TIMING off, SUMMARY off)", "(FORMAT json)")
            explained = f"EXPLAIN {options} {self.pick(self.read, self.write)()}"
            statements = [explained if kind == "explain" else self.pick(*CATALOG_QUERIES)]
        plan = self.pick("jit", "jit", "enable_seqscan", "enable_hashjoin", "enable_sort")
        return Script([f"BEGIN; SET LOCAL jit = off; SET LOCAL {plan} = off", *statements], self.is_portable)

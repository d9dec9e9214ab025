"""Seeded statements that mean the same in Spark and in DuckDB."""

import random
import re
from datetime import date, timedelta
from decimal import Decimal

import polars as pl

SCHEMA = {
    "id": pl.Int32,
    "n": pl.Int32,
    "big": pl.Int64,
    "x": pl.Float64,
    "price": pl.Decimal(9, 2),
    "s": pl.String,
    "flag": pl.Boolean,
    "d": pl.Date,
}
_COLUMNS = {
    "int": ["id", "n", "big"],
    "double": ["x"],
    "decimal": ["price"],
    "text": ["s"],
    "bool": ["flag"],
    "date": ["d"],
}
_WORDS = ["", "a", "ab", "Ab", "b c", " é", "abc"]
# `{kind}` is an expression of that kind. Doubles are multiples of 1/4, so their sums are exact.
_FORMS = {
    "int": [
        *("({int} + {int})", "({int} - {int})", "({int} % 5 * {int})", "(- {int})", "abs({int})"),
        *("({int} % nullif({int}, 0))", "length({text})", "month({date})", "instr({text}, 'b')"),
        *("greatest({int}, {int})", "cast({bool} AS INT)", "cast(floor({double}) AS BIGINT)"),
    ],
    "double": ["({double} + {int})", "({int} / 4)", "({double} * 2)", "least({double}, {double})"],
    "decimal": ["({decimal} + {decimal})", "({decimal} - 3)", "round({decimal}, 1)"],
    "text": [
        *("({text} || {text})", "upper({text})", "trim({text})", "substring({text}, 2, 2)"),
        *("cast({int} AS STRING)", "replace({text}, 'a', 'bb')", "left({text}, 2)"),
    ],
    "bool": [
        *("({bool} AND {bool})", "({bool} OR {bool})", "(NOT {bool})", "({int} IS NULL)"),
        *("({int} < {int})", "({int} = {int})", "({text} <> {text})", "({double} >= {int})"),
        *("({decimal} > {int})", "({date} <= {date})", "({int} IN (1, 2, 5))"),
        *("({int} NOT IN (0, {int}))", "({int} BETWEEN {int} AND {int})", "({text} LIKE 'a%')"),
        *("({text} NOT LIKE '%b_')", "({int} IS DISTINCT FROM {int})", "({bool} IS NOT TRUE)"),
    ],
    "date": ["({date} + 20)", "last_day({date})"],
}
_ANY_KIND = [
    "CASE WHEN {bool} THEN {same} ELSE {same} END",
    "CASE WHEN {bool} THEN {same} WHEN {bool} THEN {same} END",
    "coalesce({same}, {same})",
    "nullif({same}, {same})",
]
_AGGREGATES = [
    *("count(*)", "count({text})", "count(DISTINCT {int})", "sum({int})", "sum({decimal})"),
    *("avg({double})", "min({text})", "max({date})", "max({double})", "bool_or({bool})"),
    "sum({int}) FILTER (WHERE {bool})",
]
_FRAMES = [
    *("", "ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING", "ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING"),
    "ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
]
_STORED = {
    "n": "{int} % 100",
    "x": "{double}",
    "s": "left({text}, 5)",
    "flag": "{bool}",
    "d": "{date}",
}


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def table(self, size: int) -> pl.DataFrame:
        def column(kind):
            return [self._value(kind) if self.random.random() > 0.2 else None for _ in range(size)]

        kinds = {name: kind for kind, names in _COLUMNS.items() for name in names}
        data = {name: column(kinds[name]) for name in SCHEMA}
        return pl.DataFrame(data | {"id": self.random.sample(range(size * 2), size)}, SCHEMA)

    def _value(self, kind):
        number = self.random.randint(-3, 8)
        return {
            "int": number,
            "double": number / 4,
            "decimal": Decimal(number * 35).scaleb(-2),
            "text": self.pick(_WORDS),
            "bool": number > 2,
            "date": date(2024, 2, 1) + timedelta(days=number * 9),
        }[kind]

    def expression(self, kind, tables, depth=2):
        if depth == 0 or (kind != "bool" and self.random.random() < 0.3):
            if self.random.random() < 0.8:
                return f"{self.pick(tables)}.{self.pick(_COLUMNS[kind])}"
            layouts = {"text": "'{}'", "date": "DATE '{}'", "double": "({}e0)"}
            return layouts.get(kind, "({})").format(self._value(kind))
        form = self.pick(_ANY_KIND if self.random.random() < 0.2 else _FORMS[kind])
        return self.fill(form.replace("same", kind), tables, depth - 1)

    def fill(self, form, tables, depth=1):
        return re.sub(r"{(\w+)}", lambda hole: self.expression(hole[1], tables, depth), form)

    def values(self, tables, count, depth=3):
        return [self.expression(self.pick(list(_COLUMNS)), tables, depth) for _ in range(count)]

    def condition(self, tables):
        plain = self.expression("bool", tables, self.random.randint(1, 2))
        if self.random.random() < 0.6:
            return plain
        inner = f"FROM u q WHERE {self._correlation(tables)}"
        own, other = self.expression("int", tables, 1), self.expression("int", ["q"], 1)
        forms = [
            f"{self.pick(['', 'NOT'])} EXISTS (SELECT 1 {inner})",
            f"{own} {self.pick(['', 'NOT'])} IN (SELECT {other} {inner})",
            f"{own} < (SELECT {self.pick(['count(*)', 'max(q.n)', 'sum(q.big)'])} {inner})",
        ]
        return f"{self.pick(forms)} {self.pick(['AND', 'OR'])} {plain}"

    def _correlation(self, tables):
        outer, local = self.pick(tables), self.expression("bool", ["q"], 1)
        mixed = self.expression("bool", ["q", outer], 1)
        return self.pick([local, f"q.n = {outer}.n", f"q.s = {outer}.s AND {mixed}", mixed])

    def _source(self):
        if self.random.random() < 0.5:
            return "t a", ["a"]
        kind = self.pick(["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"])
        key = self.pick(["a.id = b.id", "b.n = a.big", "a.s = b.s AND a.n + 1 = b.n", "a.n < b.n"])
        extra = self.expression("bool", self.pick([["a"], ["b"], ["a", "b"]]), 1)
        on = self.pick([key, f"{key} AND {extra}", "a.n IS NOT DISTINCT FROM b.n"])
        return f"t a {kind} JOIN u b ON {on}", ["a"] if kind in ("SEMI", "ANTI") else ["a", "b"]

    def select(self):
        source, tables = self._source()
        rest = f"FROM {source} WHERE {self.condition(tables)}"
        match self.pick(["plain", "plain", "grouped", "grouped", "window", "set", "nested"]):
            case "plain":
                items = ", ".join(self.values(tables, 3))
                query = f"SELECT {self.pick(['', 'DISTINCT'])} {items} {rest}"
                order = ", ".join(self._direction(n) for n in self.random.sample("123", 3))
                return query + self.pick(["", f" ORDER BY {order} LIMIT 5 OFFSET 1"])
            case "grouped":
                keys = [f"{tables[-1]}.flag", self.fill("(a.n % 3 + {int})", tables, 0)]
                keys = keys[: self.random.randint(0, 2)]
                calls = [self.fill(self.pick(_AGGREGATES), tables) for _ in range(3)]
                groups = f" GROUP BY {', '.join(keys)}" if keys else ""
                having = self.pick(["", " HAVING count(*) > 1", " HAVING min(a.n) < 3"])
                return f"SELECT {', '.join(keys + calls)} {rest}{groups}{having}"
            case "window":
                return f"SELECT a.id, {self._window()}, {self._window()} FROM t a"
            case "set":
                operation = self.pick(["UNION", "INTERSECT", "EXCEPT"]) + self.pick(["", " ALL"])
                return f"SELECT a.n, a.flag {rest} {operation} SELECT big, flag FROM u"
        inner = f"SELECT a.id AS k, {self.expression('int', tables)} AS v {rest}"
        scalar = f"(SELECT count(*) FROM u q WHERE {self._correlation(['e'])})"
        return f"WITH c AS ({inner}) SELECT c.v, {scalar} FROM c, t e WHERE c.k = e.id"

    def _direction(self, term):
        return f"{term} {self.pick(['ASC', 'DESC'])} NULLS {self.pick(['FIRST', 'LAST'])}"

    def _window(self):
        over = self.pick(["", "PARTITION BY a.flag", "PARTITION BY a.n % 2, a.flag"])
        over += f" ORDER BY {self._direction(self.pick(['a.big', 'a.s', 'a.x']))}"
        call = self.fill(self.pick([a for a in _AGGREGATES if "DISTINCT" not in a]), ["a"])
        by_row = self.pick(["row_number()", "lag(a.s)", "lead(a.n, 2, 0)", "ntile(3)"])
        return self.pick(
            [
                f"{self.pick([call, 'rank()', 'dense_rank()', 'cume_dist()'])} OVER ({over})",
                f"{call} OVER ({over}, a.id {self.pick(_FRAMES)})",
                f"{by_row} OVER ({over}, a.id)",
            ]
        )

    def _assignments(self, tables):
        names = self.random.sample(list(_STORED), 2)
        return ", ".join(f"{n} = {self.fill(_STORED[n], tables, self.pick([1, 3]))}" for n in names)

    def update(self):
        return f"UPDATE t SET {self._assignments(['t'])} WHERE {self.condition(['t'])}"

    def delete(self):
        return f"DELETE FROM t WHERE t.id % 3 = {self.pick('012')} AND ({self.condition(['t'])})"

    def merge(self):
        def clauses(kind, tables, actions):
            chosen = self.random.sample(actions, self.random.randint(0, len(actions)))
            tests = [f" AND {self.expression('bool', tables, 1)}" for _ in chosen]
            if tests and (kind != "NOT MATCHED BY SOURCE" and self.random.random() < 0.6):
                tests[-1] = ""
            return [f"WHEN {kind}{a} THEN {b}" for a, b in zip(tests, chosen, strict=True)]

        partial = self.fill("INSERT (id, s, x) VALUES (b.id, {text}, {double})", ["b"])
        whens = [
            *clauses(
                "MATCHED",
                ["a", "b"],
                ["DELETE", "UPDATE SET *", f"UPDATE SET {self._assignments(['a', 'b'])}"],
            ),
            *clauses("NOT MATCHED", ["b"], ["INSERT *", partial]),
            *clauses(
                "NOT MATCHED BY SOURCE", ["a"], ["DELETE", f"UPDATE SET {self._assignments(['a'])}"]
            ),
        ]
        # A source row whose key is stored must match, or DuckDB would keep that key twice.
        inserts = any("INSERT" in when for when in whens)
        extra = "" if inserts else f" AND {self.expression('bool', ['a', 'b'], 1)}"
        source = self.pick(["u", f"(SELECT * FROM u WHERE {self.condition(['u'])})"])
        whens = whens or ["WHEN MATCHED THEN DELETE"]
        return f"MERGE INTO t a USING {source} b ON a.id = b.id{extra} {' '.join(whens)}"

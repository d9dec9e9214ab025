"""What simulated actors do. Each step is a call on a table, and its meaning in the model."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

SCHEMA = {"id": pl.Int64, "part": pl.Int64, "ts": pl.Int64, "v": pl.Int64}
KEYS = range(6)
PARTS = range(2)


@dataclass(frozen=True)
class Step:
    act: Callable  # Takes a table.
    effect: Callable | None = None  # Changes a model, or returns another.
    answer: Callable | None = None  # What `act` returns on a model.
    version: int | None = None  # A past version that it needs, which may have been cleaned.
    detail: object = ""


def rows_of(frame):
    return sorted(frame.lazy().collect().to_dicts(), key=lambda row: row["id"])


def _each(rows, apply):
    def effect(model):
        for row in rows:
            apply(model, row)

    return effect


class Steps:
    """Every written value is unique, so a row tells which write it came from."""

    def __init__(self, random, versions, partitionings):
        self._random, self._versions, self._partitionings = random, versions, partitionings
        self._serial = itertools.count(1)

    def _keys(self, most=3):
        return self._random.sample(KEYS, self._random.randint(1, most))

    def _rows(self, keys=None, **fixed):
        pick = self._random.choice
        times = range(now := len(self._versions) // 2, now + 3)  # Most rows win; some tie or lose.
        return [
            {"id": key, "part": pick(PARTS), "ts": pick(times), "v": 100 * next(self._serial)}
            | fixed
            for key in keys or self._keys()
        ]

    def _part(self):
        part = self._random.choice(PARTS)

        def matching(model):
            return [row for row in model.rows.values() if row["part"] == part]

        return part, pl.col("part") == part, matching

    def _recent(self):
        return max(len(self._versions) - self._random.randint(1, 4), 0)

    def _upsert(self, rows):
        effect = _each(rows, lambda model, row: model.upsert(row))
        return Step(lambda table: table.upsert(rows), effect, detail=rows)

    def load(self):
        return self._upsert(self._rows(self._random.sample(KEYS, 4)))

    def upsert(self):
        return self._upsert(self._rows())

    def partial_upsert(self):
        left_out = self._random.choice(["part", "ts"])
        rows = self._rows()
        return self._upsert([{c: v for c, v in row.items() if c != left_out} for row in rows])

    def batch(self):
        rows, number = self._rows(), self._random.randint(0, 2)

        def effect(model):
            for row in rows if number > model.batch else ():
                model.upsert(row)
            model.batch = max(model.batch, number)

        return Step(lambda t: t.upsert(rows, batch_id=("feed", number)), effect, detail=rows)

    def apply_changes(self):
        feed = [row | {"op": self._random.choice("udd")} for row in self._rows()]
        effect = _each(feed, lambda m, r: (m.ordered_delete if r["op"] == "d" else m.upsert)(r))
        return Step(lambda table: table.apply_changes(feed), effect, detail=feed)

    def delete(self):
        keys = self._keys(2)
        effect = _each(keys, lambda model, key: model.delete({"id": key}))
        return Step(lambda table: table.delete(keys), effect, detail=keys)

    def insert(self):
        rows = self._rows(self._keys(1))
        effect = _each(rows, lambda model, row: model.insert(row))
        return Step(lambda table: table.insert(rows), effect, detail=rows)

    def insert_ignore(self):
        rows = self._rows()
        effect = _each(rows, lambda model, row: row["id"] in model.rows or model.insert(row))
        return Step(lambda table: table.insert(rows, "ignore"), effect, detail=rows)

    def update(self):
        rows = [{"id": row["id"], "ts": row["ts"]} for row in self._rows(self._keys(2))]
        effect = _each(rows, lambda model, row: model.update(row))
        return Step(lambda table: table.update(rows), effect, detail=rows)

    def set_value(self):
        rows = [{"id": row["id"], "v": row["v"]} for row in self._rows(self._keys(2))]
        effect = _each(rows, lambda model, row: row["id"] in model.rows and model.update(row))
        return Step(lambda table: table.update(rows, "ignore"), effect, detail=rows)

    def delete_large(self):
        """Its condition is on the column that patches change."""
        limit = 100 * next(self._serial) - 250

        def effect(model):
            for row in [row for row in model.rows.values() if row["v"] > limit]:
                model.delete(row)

        return Step(lambda table: table.delete_where(pl.col("v") > limit), effect, detail=limit)

    def increment(self):
        part, where, matching = self._part()

        def effect(model):
            for row in matching(model):
                model.put({"id": row["id"], "v": row["v"] + 1})

        return Step(lambda t: t.update_where(where, {"v": pl.col("v") + 1}), effect, detail=part)

    def copy_value(self):
        """Reads one key and writes another: two of these can make a write skew."""
        source, target = self._random.sample(KEYS, 2)

        def plan(rows):
            return [{"id": target, "v": rows.collect()["v"].sum() + 1}], None

        def effect(model):
            model.put({"id": target, "v": model.rows.get(source, {"v": 0})["v"] + 1})

        return Step(lambda table: table.modify(plan, [source]), effect, detail=(source, target))

    def delete_where(self):
        part, where, matching = self._part()

        def effect(model):
            for row in matching(model):
                model.delete(row)

        return Step(lambda table: table.delete_where(where), effect, detail=part)

    def overwrite(self):
        part, where, matching = self._part()
        rows, whole = self._rows(part=part), self._random.random() < 0.3

        def effect(model):
            for row in [{"id": key} for key in KEYS] if whole else matching(model):
                model.delete(row)
            for row in model.winners(rows):
                model.put(row)

        return Step(lambda t: t.overwrite(rows, None if whole else where), effect, detail=rows)

    def drop_range(self):
        def act(table):
            with table.alter() as change:
                change.drop_range(1, 2)

        def effect(model):
            for row in [row for row in model.rows.values() if row["part"] == 1]:
                model.delete(row)

        return Step(act, effect)

    def add_column(self):
        name = f"x{next(self._serial)}"

        def act(table):
            with table.alter() as change:
                change.add_column(name, pl.Int64, 7)

        def effect(model):
            model.names[name] = name
            model.defaults[name] = model.initials[name] = 7
            for row in model.rows.values():
                row[name] = 7

        return Step(act, effect)

    def repartition(self):
        spec = self._random.choice(self._partitionings)
        return Step(lambda table: table.repartition(spec), lambda model: None, detail=spec)

    def restore(self):
        version = self._recent()
        return Step(lambda t: t.restore(version), lambda _: self._versions[version], None, version)

    def savepoint(self):
        version, name = self._recent(), f"s{next(self._serial)}"
        return Step(lambda table: table.savepoint(name, version), version=version)

    def compact(self):
        return Step(lambda table: table.compact(full=True))

    def expire_tombstones(self):
        return Step(lambda table: table.compact(expire_tombstones=timedelta(0)))

    def clean(self):
        return Step(lambda table: table.clean(timedelta(0)))

    def verify(self):
        return Step(lambda table: table.verify().problems, answer=lambda model: ())

    def scan(self):
        return Step(lambda table: rows_of(table.scan()), answer=lambda model: model.table())

    def get(self):
        keys = sorted(self._keys())
        return Step(
            lambda table: table.get(keys).to_dicts(),
            answer=lambda model: [row for row in model.table() if row["id"] in keys],
        )

    def time_travel(self):
        version = self._recent()
        rows = self._versions[version].table()
        return Step(lambda table: rows_of(table.scan(version)), None, lambda _: rows, version)

    def changes(self):
        since = self._recent()
        return Step(
            lambda table: table.changes(since).collect().sort("id", "_change_type").to_dicts(),
            answer=lambda model: model.changes_since(self._versions[since]),
            version=since,
        )

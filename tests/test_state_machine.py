"""Any sequence of operations, on any kind of table, gives the model's rows at every version."""

import os
import shutil
import tempfile
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run

import lakehouse as lh
from lakehouse.format import cutting, fileset, masks
from lakehouse.read import settle
from lakehouse.services import compaction, planning
from lakehouse.write import inputs
from tests.model import Model, Refused

SCHEMA = {"id": pl.Int32, "part": pl.Int32, "ts": pl.Int64, "seq": pl.Int64, "v": pl.Int32}
PARTITIONINGS = {
    "none": None,
    "value": "part",
    "bucket": lh.Bucket("id", 2),
    "every": lh.Range("part", every=2),
    "splits": [lh.Range("part", splits=[2]), lh.Bucket(["id", "part"], 2)],
    "levels": [lh.Range("id", splits=[2, 4]), "part", lh.Bucket("id", 2)],
}
KEYS = st.integers(0, 4)
VALUES = st.none() | st.integers(0, 3)
CELLS = dict.fromkeys(["part", "ts", "seq", "v", "x0", "x1", "x2"], VALUES)
WHOLE = st.fixed_dictionaries({"id": KEYS, **CELLS})
ROW = WHOLE | st.fixed_dictionaries({"id": KEYS}, optional=CELLS)
NARROW = st.sampled_from([["v"], ["x0"], ["v", "seq"]]).flatmap(
    lambda names: st.lists(
        st.fixed_dictionaries({"id": KEYS, **dict.fromkeys(names, VALUES)}), min_size=1, max_size=2
    )
)
ROWS = st.lists(WHOLE, min_size=1, max_size=5) | st.lists(ROW, min_size=1, max_size=5) | NARROW
SHAPES = st.sampled_from(["dicts", "frame", "stream"])
PICK = st.integers(0, 1000)


class Tables(RuleBasedStateMachine):
    table_type = partitioning = None

    def __init__(self):
        super().__init__()
        self.folder, self.patch = tempfile.mkdtemp(), pytest.MonkeyPatch()
        self.added, self.oldest, self.saved = 0, 0, {}

    def teardown(self):
        try:
            if hasattr(self, "table"):
                assert self.table.verify().problems == ()
        finally:
            self.patch.undo()
            shutil.rmtree(self.folder)

    @initialize(
        precombine=st.sampled_from([("ts",), ("ts", "seq"), ()]),
        strict=st.booleans(),
        tiny=st.booleans(),
        settles=st.booleans(),
        auto_compact=st.booleans(),
    )
    def create(self, precombine, strict, tiny, settles, auto_compact):
        self.patch.setattr(inputs, "CHUNK_BYTES", 1)
        self.patch.setattr(planning, "INLINE", planning.Policy(0.4, 2, 3))
        if not settles:
            self.patch.setattr(settle, "STORED_PER_PENDING", 0)
        if tiny:
            self.patch.setattr(cutting, "ROWS_FOR_OWN_FILE", 1)
            self.patch.setattr(fileset, "CHANGES_PER_CHECKPOINT", 2)
            self.patch.setattr(masks, "_ROWS_IN_COMMIT", 0)
            self.patch.setattr(compaction, "_SMALL_WRITES_PER_PLAN", 1)
            self.patch.setattr(settle, "ENTRIES_PER_STEP", 3)
            self.patch.setattr(compaction, "_ALWAYS_FULL_ROWS", 0)
        not_null = frozenset(["v"] * strict)
        defaults = {"ts": 1} if strict else {"v": 7}
        self.table = lh.create_table(
            self.folder,
            SCHEMA,
            "id",
            precombine=precombine,
            table_type=self.table_type,
            partition_by=PARTITIONINGS[self.partitioning],
            defaults=defaults,
            not_null=list(not_null),
            auto_compact=auto_compact,
            properties={"target_file_bytes": 40} if tiny else {},
        )
        self.model = Model({c: c for c in SCHEMA}, precombine, defaults, not_null=not_null)
        self.versions = [self.model]

    def known(self, rows):
        return [
            {c: v for c, v in row.items() if c in self.model.names or c == "op"} for row in rows
        ]

    def shaped(self, rows, shape):
        named = [self.model.named(row) for row in rows]
        if shape == "dicts" or any(row.keys() != named[0].keys() for row in named):
            return named
        frame = pl.DataFrame(named)
        return frame if shape == "frame" else frame.to_arrow().to_reader(max_chunksize=2)

    def attempt(self, expect, act):
        """Both accept and agree, or both refuse and nothing changes."""
        model = self.model.copy()
        try:
            expect(model)
        except Refused:
            with pytest.raises(lh.DataError):
                act()
            assert self.table.version == len(self.versions) - 1
            return None
        result = act()
        self.advance(model)
        return result

    def advance(self, model):
        self.model = model
        self.versions += [model] * (self.table.version + 1 - len(self.versions))
        assert self.table.scan().collect().sort("id").to_dicts() == model.table()

    def readable(self, pick):
        versions = sorted({*range(self.oldest, len(self.versions)), *self.saved.values()})
        return versions[pick % len(versions)]

    @rule(rows=ROWS, shape=SHAPES, batch=st.none() | st.integers(0, 3))
    def upsert(self, rows, shape, batch):
        rows, replay = self.known(rows), batch is not None and batch <= self.model.batch

        def expect(model):
            for row in [] if replay else rows:
                model.upsert(row)
            model.batch = max(model.batch, -1 if batch is None else batch)

        batch_id = None if batch is None else ("feed", batch)
        result = self.attempt(
            expect, lambda: self.table.upsert(self.shaped(rows, shape), batch_id=batch_id)
        )
        assert result is None or (result.replayed, result.rows) == (
            replay,
            0 if replay else len(rows),
        )

    @rule(rows=ROWS, ops=st.lists(st.sampled_from("uDdC"), min_size=5, max_size=5), shape=SHAPES)
    def apply_changes(self, rows, ops, shape):
        rows = self.known(rows)

        def expect(model):
            for row, op in zip(rows, ops, strict=False):
                (model.ordered_delete if op in "dD" else model.upsert)(row)

        feed = [{**row, "op": op} for row, op in zip(rows, ops, strict=False)]
        self.attempt(expect, lambda: self.table.apply_changes(self.shaped(feed, shape)))

    @rule(rows=ROWS, shape=SHAPES, mode=st.sampled_from(["error", "ignore"]))
    def insert(self, rows, shape, mode):
        rows = self.known(rows)
        skipped = sum(row["id"] in self.model.rows for row in rows)

        def expect(model):
            for row in rows if mode == "error" else model.winners(rows):
                if mode == "error" or row["id"] not in model.rows:
                    model.insert(row)

        result = self.attempt(expect, lambda: self.table.insert(self.shaped(rows, shape), mode))
        assert result is None or result.skipped == skipped

    @rule(rows=ROWS, shape=SHAPES, mode=st.sampled_from(["error", "ignore"]))
    def update(self, rows, shape, mode):
        rows = self.known(rows)
        skipped = sum(row["id"] not in self.model.rows for row in rows)

        def expect(model):
            for row in rows:
                model.check_given(row)
                if mode == "error" or row["id"] in model.rows:
                    model.update(row)

        result = self.attempt(expect, lambda: self.table.update(self.shaped(rows, shape), mode))
        assert result is None or result.skipped == skipped

    @rule(keys=st.lists(KEYS, max_size=2), mode=st.sampled_from(["error", "ignore"]))
    def delete(self, keys, mode):
        def expect(model):
            if mode == "error" and not model.rows.keys() >= set(keys):
                raise Refused
            for key in keys:
                model.delete({"id": key})

        self.attempt(expect, lambda: self.table.delete(keys, mode))

    def matching(self, column, value):
        keys = [key for key, row in self.model.rows.items() if row[column] == value]
        return keys, pl.col(self.model.names[column]) == value

    @rule(column=st.sampled_from(["id", "part", "ts"]), value=st.integers(0, 3))
    def delete_where(self, column, value):
        keys, where = self.matching(column, value)
        result = self.attempt(
            lambda model: [model.delete({"id": key}) for key in keys],
            lambda: self.table.delete_where(where),
        )
        assert result.rows == len(keys)

    @rule(value=st.integers(0, 3), new=VALUES, column=st.sampled_from(["part", "ts", "v"]))
    def update_where(self, value, new, column):
        keys, where = self.matching("part", value)
        self.attempt(
            lambda model: [model.put({"id": key, column: new}) for key in keys],
            lambda: self.table.update_where(where, {self.model.names[column]: new}),
        )

    @rule(rows=ROWS, shape=SHAPES, part=VALUES, inside=st.booleans())
    def overwrite(self, rows, shape, part, inside):
        rows = [{**row, "part": part} if inside else row for row in self.known(rows)]
        keys, where = (None, None) if part is None else self.matching("part", part)

        def expect(model):
            if part is not None and any(row.get("part") != part for row in rows):
                raise Refused
            for key in range(5) if part is None else keys:
                model.delete({"id": key})
            for row in model.winners(rows):
                model.put(row)

        self.attempt(expect, lambda: self.table.overwrite(self.shaped(rows, shape), where))

    @rule(rows=ROWS, doomed=st.lists(KEYS, max_size=2))
    def modify(self, rows, doomed):
        rows = self.known(rows)

        def expect(model):
            for key in doomed:
                model.delete({"id": key})
            for row in rows:
                model.check_given(row)
                model.put(row)

        self.attempt(
            expect, lambda: self.table.modify(lambda _: (self.shaped(rows, "dicts"), doomed))
        )

    @rule(
        steps=st.lists(
            st.tuples(st.sampled_from(["upsert", "insert", "update", "delete"]), ROW), max_size=10
        )
    )
    def session(self, steps):
        model, refused = self.model.copy(), []
        with self.table.session(flush="manual") as session:
            for operation, row in steps:
                (row,) = self.known([row])
                getattr(session, operation)(model.named(row))
                try:
                    getattr(model, operation)(row)
                except Refused:
                    refused.append((operation, model.named(row)))
            session.flush()
            assert [(each.operation, each.row) for each in session.errors()] == refused
        self.advance(model)

    @precondition(lambda self: self.added < 3)
    @rule(default=VALUES, merge=st.booleans())
    def add_column(self, default, merge):
        model, column = self.model.copy(), f"x{self.added}"
        self.added += 1
        name = "extra" if "extra" not in model.names.values() else column
        model.names[column] = name
        model.defaults[column] = model.initials[column] = None if merge else default
        for row in model.rows.values():
            row[column] = model.initials[column]
        if merge:
            model.put({"id": 0, "v": 1, column: 1})
            self.table.upsert([model.named({"id": 0, "v": 1, column: 1})], schema_mode="merge")
        else:
            with self.table.alter() as change:
                change.add_column(name, pl.Int32, default)
        self.advance(model)

    @rule(pick=PICK, kind=st.sampled_from(["drop", "rename", "widen", "default"]))
    def alter(self, pick, kind):
        model = self.model.copy()
        columns = [c for c in model.names if c[0] == "x" or (kind != "drop" and c in ("v", "ts"))]
        if not columns:
            return
        column = columns[pick % len(columns)]
        name = model.names[column]
        with self.table.alter() as change:
            if kind == "drop":
                change.drop_column(model.names.pop(column))
                for row in model.rows.values():
                    del row[column]
            elif kind == "rename":
                model.names[column] = f"{name}_{column}"
                change.rename_column(name, model.names[column])
            elif kind == "widen":
                change.widen_column(name, pl.Int64)
            else:
                model.defaults[column] = pick % 4
                change.set_default(name, pick % 4)
        self.advance(model)

    @rule()
    def drop_a_range_and_add_it_again(self):
        level = next((each for each in self.table.partition_by if isinstance(each, lh.Range)), None)
        if level is None:
            return
        low, high = (2, 4) if level.every else level.bounds[1]
        with self.table.alter() as change:
            change.drop_range(low, high)
            if not level.every:
                change.add_range(low, high)
        model = self.model.copy()
        for row in self.model.rows.values():
            if low <= (row[level.columns[0]] or 0) < (high or 99):
                model.delete(row)
        self.advance(model)

    @rule(name=st.sampled_from(sorted(PARTITIONINGS)))
    def repartition(self, name):
        self.table.repartition(PARTITIONINGS[name])
        self.advance(self.model)

    @rule(full=st.booleans(), expire=st.booleans())
    def compact(self, full, expire):
        self.table.compact(full, timedelta(0) if expire else None)
        model = self.model.copy()
        if expire:
            model.tombstones.clear()
        files = self.table.files()
        assert not files["pending"].any()
        assert not full or (files["dead_rows"].sum(), (files["kind"] == "log").sum()) == (0, 0)
        # The commit that settles comes before the one that expires.
        history = self.table.history().filter(pl.col("version") >= len(self.versions))
        self.versions += [self.model] * (history["operation"] == "settle").sum()
        self.advance(model)

    @rule()
    def clean(self):
        self.oldest = self.table.clean(timedelta(0)).oldest_version
        self.advance(self.model)

    @rule(name=st.sampled_from("ab"))
    def toggle_savepoint(self, name):
        if self.saved.pop(name, None) is None:
            self.saved[name] = self.table.savepoint(name)
        else:
            self.table.delete_savepoint(name)
        self.advance(self.model)

    @rule(pick=PICK)
    def restore(self, pick):
        self.table.restore(version := self.readable(pick))
        self.advance(self.versions[version])

    @rule(pick=PICK, keys=st.lists(KEYS, max_size=3, unique=True), part=st.integers(0, 3))
    def read_the_past(self, pick, keys, part):
        self.table = lh.open_table(self.folder)
        version = self.readable(pick)
        rows = self.versions[version].table()
        by_key = {row["id"]: row for row in rows}
        assert self.table.get(keys, version).to_dicts() == [by_key[k] for k in keys if k in by_key]
        for column, values in (("id", keys), ("part", [part])):
            found = self.table.scan(version).filter(pl.col(column).is_in(values)).collect()
            assert found.sort("id").to_dicts() == [row for row in rows if row[column] in values]
        assert self.table.scan(version).select(pl.len()).collect().item() == len(rows)
        assert self.table.partitions()["rows"].sum() == len(self.model.rows)

    @rule()
    def read_optimized_gives_some_version(self):
        rows = self.table.scan(read_optimized=True).select("id", "part", "seq").collect()
        past = [[(r["id"], r["part"], r["seq"]) for r in each.table()] for each in self.versions]
        assert rows.sort("id").rows() in past

    @rule(one=PICK, other=PICK)
    def changes(self, one, other):
        since, until = sorted(map(self.readable, (one, other)))
        found = self.table.changes(since, until).collect().sort("id", "_change_type")
        assert found.to_dicts() == self.versions[until].changes_since(self.versions[since])


@pytest.mark.parametrize("partitioning", PARTITIONINGS)
@pytest.mark.parametrize("table_type", ["mor", "cow"])
def test_table_agrees_with_the_model(table_type, partitioning):
    examples = int(os.environ.get("LAKEHOUSE_EXAMPLES", 0))
    machine = type("Machine", (Tables,), {"table_type": table_type, "partitioning": partitioning})
    run(
        machine,
        settings=settings(
            max_examples=examples or 12,
            derandomize=not examples,
            stateful_step_count=30,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
            report_multiple_bugs=False,
        ),
    )

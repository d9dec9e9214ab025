"""Each kind of write: its input, plain Polars' answer, and each engine's fastest call for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from benchmarks.data import KEY, ORDERING, Feed, Layout, upserted
from benchmarks.results import DELTA, LANCE, OURS

_CUSTOMER, _PRIORITY = "o_custkey", "o_shippriority"
_ORDERS_PER_CUSTOMER = 10


@dataclass(frozen=True)
class Customers:
    """A predicate on a column that no engine has sorted."""

    low: int
    high: int

    @property
    def expression(self) -> pl.Expr:
        return pl.col(_CUSTOMER).is_between(self.low, self.high)

    @property
    def sql(self) -> str:
        return f"{_CUSTOMER} >= {self.low} AND {_CUSTOMER} <= {self.high}"


@dataclass(frozen=True)
class Inputs:
    """Makes inputs of about `size` rows that suit the table's current `rows`."""

    feed: Feed
    rows: pl.DataFrame
    size: int
    seed: int

    def new(self) -> pl.DataFrame:
        return self.feed.new_rows(self.size)

    def stored(self) -> pl.DataFrame:
        return self.rows.sample(self.size, seed=self.seed).with_columns(pl.col(_PRIORITY) + 1)

    def half_new(self) -> pl.DataFrame:
        return pl.concat([each[: self.size // 2] for each in (self.stored(), self.new())])

    def partial(self) -> pl.DataFrame:
        return self.stored().select(KEY, _PRIORITY)

    def keys(self) -> pl.DataFrame:
        return self.stored().select(KEY)

    def change_feed(self) -> pl.DataFrame:
        op = pl.when(pl.int_range(pl.len()) % 4 == 0).then(pl.lit("d")).otherwise(pl.lit("u"))
        return self.half_new().with_columns(pl.col(ORDERING) + 1, op=op)

    def customers(self) -> Customers:
        low = self.rows[_CUSTOMER].sample(seed=self.seed).item()
        width = max(self.size // _ORDERS_PER_CUSTOMER, 1)
        low = min(low, self.feed.loaded.height // _ORDERS_PER_CUSTOMER - width)
        return Customers(low, low + width - 1)

    def replacement(self) -> tuple[pl.DataFrame, Customers]:
        where = self.customers()
        return self.new().with_columns(pl.lit(where.low, pl.Int64).alias(_CUSTOMER)), where


@dataclass(frozen=True)
class Write:
    name: str
    make_input: Callable[[Inputs], Any]
    answer: Callable[[pl.DataFrame, Any], pl.DataFrame]
    calls: Mapping[str, Callable[[Any, Any], object]]  # Given the engine and the input.
    must: float | None = None  # Times the faster peer's speed, for an input of 1%.


def _delete_afresh(engine: Any, where: Customers) -> None:
    engine.handle = engine.open()  # A peer's earlier handle would not see this commit.
    engine.handle.delete(where.sql)


def _without(rows: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    return rows.join(keys, on=KEY, how="anti", maintain_order="left")


def _applied(rows: pl.DataFrame, feed: pl.DataFrame) -> pl.DataFrame:
    written = upserted(rows.lazy(), feed.drop("op"), Layout()).collect()
    return _without(written, feed.filter(op="d"))


def _delta_insert(engine: Any, rows: Any) -> object:
    return engine.merge(rows).when_not_matched_insert_all().execute()


WRITES = (
    Write(
        "strict insert",
        Inputs.new,
        pl.DataFrame.vstack,
        {
            OURS: lambda engine, rows: engine.handle.insert(rows),
            DELTA: _delta_insert,  # It cannot refuse a stored key, so it is let off that.
            LANCE: lambda engine, rows: (
                engine.merge().when_matched_fail().when_not_matched_insert_all().execute(rows)
            ),
        },
        must=2,
    ),
    Write(
        "partial update",
        Inputs.partial,
        lambda rows, given: rows.update(given, on=KEY),
        {
            OURS: lambda engine, rows: engine.handle.update(rows),
            DELTA: lambda engine, rows: (
                engine.merge(rows).when_matched_update({_PRIORITY: f"source.{_PRIORITY}"}).execute()
            ),
            # For one narrow column, about twice as fast as its default of rewriting rows.
            LANCE: lambda engine, rows: (
                engine.merge().when_matched_update_all().write_mode("rewrite_columns").execute(rows)
            ),
        },
        must=2,
    ),
    Write(
        "delete_where",
        Inputs.customers,
        lambda rows, where: rows.remove(where.expression),
        {
            OURS: lambda engine, where: engine.handle.delete_where(where.expression),
            DELTA: lambda engine, where: engine.handle.delete(where.sql),
            LANCE: lambda engine, where: engine.handle.delete(where.sql),
        },
        must=2,
    ),
    Write(
        "delete_where from a new handle",
        Inputs.customers,
        lambda rows, where: rows.remove(where.expression),
        {
            OURS: lambda engine, where: engine.open().delete_where(where.expression),
            DELTA: _delete_afresh,
            LANCE: _delete_afresh,
        },
    ),
    Write(
        "update_where",
        Inputs.customers,
        lambda rows, where: rows.with_columns(pl.col(_PRIORITY) + where.expression.cast(pl.Int32)),
        {
            OURS: lambda engine, where: engine.handle.update_where(
                where.expression, {_PRIORITY: pl.col(_PRIORITY) + 1}
            ),
            DELTA: lambda engine, where: engine.handle.update(
                updates={_PRIORITY: f"{_PRIORITY} + 1"}, predicate=where.sql
            ),
            LANCE: lambda engine, where: engine.handle.update(
                {_PRIORITY: f"{_PRIORITY} + 1"}, where.sql
            ),
        },
    ),
    Write(
        "insert or ignore",
        Inputs.half_new,
        lambda rows, given: rows.vstack(_without(given, rows)),
        {
            OURS: lambda engine, rows: engine.handle.insert(rows, on_conflict="ignore"),
            DELTA: _delta_insert,
            LANCE: lambda engine, rows: engine.merge().when_not_matched_insert_all().execute(rows),
        },
    ),
    Write(
        "delete by key",
        Inputs.keys,
        _without,
        {
            OURS: lambda engine, keys: engine.handle.delete(keys),
            DELTA: lambda engine, keys: engine.merge(keys).when_matched_delete().execute(),
            LANCE: lambda engine, keys: engine.merge().when_matched_delete().execute(keys),
        },
    ),
    Write(
        "apply_changes",
        Inputs.change_feed,
        _applied,
        {OURS: lambda engine, feed: engine.handle.apply_changes(feed)},
    ),
    Write(
        "overwrite where",
        Inputs.replacement,
        lambda rows, given: rows.remove(given[1].expression).vstack(given[0]),
        {OURS: lambda engine, given: engine.handle.overwrite(given[0], given[1].expression)},
    ),
)

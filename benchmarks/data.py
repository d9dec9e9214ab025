"""TPC-H orders in several shapes, batches of changes to them, and what they should add up to."""

import subprocess
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np
import polars as pl
import polars_hash

KEY, PRICE, ORDERING = "o_orderkey", "o_totalprice", "ts"
_ROWS_AT_SCALE_ONE = 1_500_000
_KEY_SPREAD = 4  # TPC-H uses 8 of every 32 order keys.
_NEW, _LATE = 0.20, 0.05
_RECENT = 0.05  # The share of the table, in order of arrival, that counts as recent.


def _cached(name: str, write: Callable[[Path], object]) -> pl.LazyFrame:
    cache = Path(gettempdir()) / "lakehouse-benchmark-data"
    if not (cache / name).exists():
        cache.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=cache) as folder:  # An interrupted run leaves no half file.
            write(draft := Path(folder, "orders.parquet"))
            draft.replace(cache / name)
    return pl.scan_parquet(cache / name)


def orders(rows: int) -> pl.LazyFrame:
    """In key order, with an ordering column."""

    def generate(path: Path) -> None:
        generator = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
        scale = f"{max((rows + 1) / _ROWS_AT_SCALE_ONE, 0.001):.9f}"
        options = ["--tables=orders", f"--scale-factor={scale}", f"--output-dir={path.parent}"]
        subprocess.run([generator, "parquet", "--quiet", *options], check=True)

    generated = _cached(f"orders-{rows}.parquet", generate)
    return generated.head(rows).with_columns(pl.lit(1, pl.Int64).alias(ORDERING))


@dataclass(frozen=True)
class Layout:
    key: tuple[str, ...] = (KEY,)
    partition: str | None = None


@dataclass(frozen=True)
class Shape:
    """`columns` are computed from each row of `orders`, so a key always turns out the same."""

    columns: tuple[pl.Expr, ...] = ()
    layout: Layout = Layout()

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(self.columns).rechunk()


RANDOM_KEY = polars_hash.concat_str(pl.col(KEY).cast(pl.String)).nchash.md5().alias(KEY)
KEY_KINDS = {"integer": Shape(), "random": Shape((RANDOM_KEY,))}


class Feed:
    """Rows to load, then batches: 75% updates, 20% new keys and 5% late rows that must lose."""

    def __init__(self, rows: int, shape: Shape, skew: float = 0.0, every: int = 1) -> None:
        """Only one row in `every` is held in memory, and can be updated."""
        self.shape, self._skew, self._rows = shape, skew, rows
        held = orders(rows).with_row_index().filter(pl.col("index") % every == 0).drop("index")
        self._orders = held.collect(engine="streaming").rechunk()
        self.one_percent = max(rows // 100, 20)
        self.restart()

    @cached_property
    def loaded(self) -> pl.DataFrame:
        return self.shape.apply(self._orders)

    def restart(self) -> None:
        """Forgets the batches, for engines that start again from the loaded rows."""
        self._random = np.random.default_rng(0)
        self._next_key = _KEY_SPREAD * self._rows + 32
        self.batches: list[pl.DataFrame] = []

    def batch(self, size: int, recent: bool = False) -> pl.DataFrame:
        new, late = int(size * _NEW), int(size * _LATE)
        time = len(self.batches) + 2
        position = pl.int_range(pl.len())
        rows = self._orders[self._positions(size, recent)].with_columns(
            pl.when(position < new).then(position + self._next_key).otherwise(KEY).alias(KEY),
            pl.when(position < size - late).then(time).otherwise(0).cast(pl.Int64).alias(ORDERING),
            (pl.col(PRICE) + time).cast(self._orders.schema[PRICE]),
        )
        self._next_key += new
        self.batches.append(self.shape.apply(rows[self._random.permutation(size)]))
        return self.batches[-1]

    def new_rows(self, size: int) -> pl.DataFrame:
        """Rows of unused keys. They do not count as a batch."""
        keys = pl.int_range(self._next_key, self._next_key + size).alias(KEY)
        self._next_key += size
        return self.shape.apply(self._orders[self._positions(size)].with_columns(keys))

    def expected(self, batches: int | None = None) -> pl.DataFrame:
        """The table after the first `batches` batches, or after all."""
        if not (applied := self.batches[:batches]):
            return self.loaded
        return upserted(self.loaded.lazy(), pl.concat(applied), self.shape.layout).collect()

    def _positions(self, size: int, recent: bool = False) -> np.ndarray:
        rows = self._orders.height
        among = min(max(int(rows * _RECENT), size), rows) if recent else rows
        weights = None
        if self._skew:
            weights = np.arange(1, among + 1, dtype=float) ** -self._skew
            weights /= weights.sum()
        return rows - 1 - self._random.choice(among, size, replace=False, p=weights)


class StreamedFeed:
    """A feed for tables that should not be in memory: its rows stay in a Parquet file."""

    def __init__(self, rows: int, kind: str, skew: float) -> None:
        self._feed = Feed(rows, KEY_KINDS[kind], skew, every=10)
        self.one_percent, self.batch = self._feed.one_percent, self._feed.batch
        self.source = orders(rows)
        if columns := self._feed.shape.columns:  # Stored, or a load would pay for making them.
            shaped = self.source.with_columns(columns)
            self.source = _cached(f"orders-{rows}-{kind}.parquet", shaped.sink_parquet)

    def expected(self) -> pl.LazyFrame:
        return upserted(self.source, pl.concat(self._feed.batches), Layout())


def upserted(stored: pl.LazyFrame, changes: pl.DataFrame, layout: Layout) -> pl.LazyFrame:
    """Plain Polars' upsert: of each key, the last row with the greatest ordering value."""
    key, incoming = list(layout.key), changes.lazy()
    contested = pl.concat([stored.join(incoming, on=key, how="semi"), incoming])
    ranked = contested.sort(ORDERING, maintain_order=True)
    # Collected now: one plan that read `stored` twice would buffer all of it.
    winners = ranked.unique(key, keep="last", maintain_order=True).collect(engine="streaming")
    untouched = stored.join(incoming, on=key, how="anti", maintain_order="left")
    return pl.concat([untouched, winners.lazy()])


Query = Callable[[pl.LazyFrame], pl.LazyFrame]


def group_by(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.group_by("o_orderpriority").agg(pl.len(), pl.col(PRICE).sum())


def one_month(rows: pl.LazyFrame) -> pl.LazyFrame:
    """About 1.3% of the rows, from all over the table."""
    return rows.filter(pl.col("o_orderdate").is_between(date(1995, 3, 1), date(1995, 3, 31)))


QUERIES: dict[str, Query] = {
    "full scan": pl.LazyFrame.lazy,
    "filter": one_month,
    "group-by": group_by,
}

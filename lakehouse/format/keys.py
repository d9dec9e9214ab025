"""Sorting, searching and ranging over frames of key columns."""

import os.path
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lakehouse.format.values import Text, from_text, physical, shown, texts_of

Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]
KeyText = tuple[Text, ...]

_SHORTCUTS_FROM_ROWS = 2048


def as_struct(keys: pl.DataFrame) -> pl.Series:
    """Polars searches a struct wrongly if it holds a narrow decimal, but not its integer."""
    decimals = [column.to_physical() for column in keys if column.dtype == pl.Decimal]
    return (keys.with_columns(decimals) if decimals else keys).to_struct()


def sort_order(keys: pl.DataFrame) -> pl.Series | None:
    """The positions that sort `keys`, equal keys staying in order. None: they are sorted."""
    lead = keys.to_series()
    if lead.is_sorted() and (keys.width == 1 or as_struct(keys).is_sorted()):
        return None
    is_long_text = len(lead) >= _SHORTCUTS_FROM_ROWS and lead.dtype in (pl.String, pl.Binary)
    # Polars's sort makes use of sorted runs, as when a base file is followed by its logs.
    if is_long_text and not lead[: len(lead) // 2].is_sorted():
        return _order_by_prefix(keys)
    return _order(keys)


def take(rows: pl.DataFrame, positions: pl.Series | Indices) -> pl.DataFrame:
    """For most of the rows. Gathering from many chunks takes five times as long."""
    return (
        gather(rows, positions) if rows.height < _SHORTCUTS_FROM_ROWS else rows.rechunk()[positions]
    )


def gather(rows: pl.DataFrame, positions: pl.Series | Indices) -> pl.DataFrame:
    """For few rows, which are not worth a trip to Polars' thread pool."""
    chosen = pl.Series(np.asarray(positions, dtype=np.uint32))
    return pl.DataFrame([column[chosen] for column in rows])


def copied(values: pl.Series) -> pl.Series:
    """In buffers of its own. A slice or sample of text would keep all of its source's alive."""
    if values.dtype in (pl.String, pl.Binary):
        return values + pl.Series([""]).cast(values.dtype)
    return values[:1].append(values).rechunk()[1:]


def numbers(keys: pl.DataFrame) -> NDArray[np.integer] | None:
    """A key of one integer or time column, for NumPy, whose calls cost far less."""
    lead = keys.to_series()
    if keys.width > 1 or lead.has_nulls() or lead.dtype in (pl.Int128, pl.UInt128):
        return None
    return (
        physical(lead).to_numpy() if lead.dtype.is_integer() or lead.dtype.is_temporal() else None
    )


def sort_by_key(rows: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    order = sort_order(rows[list(key)])
    return rows if order is None else take(rows, order)


def _order(keys: pl.DataFrame) -> pl.Series:
    if keys.height < _SHORTCUTS_FROM_ROWS and (values := numbers(keys)) is not None:
        return pl.Series(values.argsort(kind="stable").astype(np.uint32))
    return keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series()


def _order_by_prefix(keys: pl.DataFrame) -> pl.Series:
    """Sorts the first eight bytes that differ as an integer: many times faster than text."""
    lead = keys.to_series().cast(pl.Binary)
    ends: list[Any] = [lead.min(), lead.max()]
    head = lead.bin.slice(len(os.path.commonprefix(ends)), 8)  # noqa: RUF071
    if (head.bin.size() < 8).any():
        head = (head + pl.Series([bytes(8)])).bin.head(8)
    prefix = head.bin.reinterpret(dtype=pl.UInt64, endianness="big").rechunk()
    order = _order(prefix.to_frame()).to_numpy(writable=True)
    same = np.diff(prefix.to_numpy()[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    if 2 * len(tied) > len(lead):
        return _order(keys)
    if len(tied):
        order[tied] = order[tied][_order(keys[order[tied]]).to_numpy()]
    return pl.Series(order)


def starts_of_keys(sorted_keys: pl.DataFrame) -> Flags:
    """True at the first row of each key."""
    starts = np.zeros(sorted_keys.height, dtype=bool)
    starts[:1] = True
    for column in sorted_keys:
        starts[1:] |= (column[1:] != column[:-1]).to_numpy()
    return starts


def search(
    sorted_keys: pl.DataFrame, keys: pl.DataFrame, side: Literal["left", "right"]
) -> Indices:
    """Where each of `keys` belongs among `sorted_keys`. Null sorts lowest."""
    if (
        sorted_keys.n_chunks() == 1
        and (ours := numbers(sorted_keys)) is not None
        and (theirs := numbers(keys)) is not None
    ):
        return ours.searchsorted(theirs, side)
    if sorted_keys.width > 1:
        found = as_struct(sorted_keys).search_sorted(as_struct(keys), side)
    else:
        wanted = keys.to_series()
        found = sorted_keys.to_series().search_sorted(wanted, side)
        if wanted.has_nulls():
            found = found.set(wanted.is_null(), 0)
    return found.to_numpy().astype(np.int64)


def key_texts(keys: pl.DataFrame) -> list[KeyText]:
    return list(zip(*map(texts_of, keys), strict=True))


def key_frame(texts: Sequence[KeyText], types: dict[str, pl.DataType]) -> pl.DataFrame:
    columns = enumerate(types.items())
    return pl.DataFrame(
        {name: from_text([key[i] for key in texts], dtype) for i, (name, dtype) in columns}
    )


def describe_key(keys: pl.DataFrame, row: int) -> str:
    return ", ".join(f"{column.name}={shown(column[row : row + 1])}" for column in keys)


@dataclass(frozen=True)
class KeyRange:
    """The keys in [low, high). None is unbounded."""

    low: KeyText | None = None
    high: KeyText | None = None

    def filters(self, types: dict[str, pl.DataType]) -> list[pl.Expr]:
        def beyond(bound: KeyText, above: bool) -> pl.Expr:
            # Spelled out column by column, so that Parquet statistics can skip row groups.
            *leading, last = key_frame([bound], types)
            column, value = pl.col(last.name), _literal(last)
            result = column >= value if above else column < value
            for each in reversed(leading):
                column, value = pl.col(each.name), _literal(each)
                result = (column > value if above else column < value) | (
                    (column == value) & result
                )
            return result

        bounds = ((self.low, True), (self.high, False))
        return [beyond(bound, above) for bound, above in bounds if bound is not None]

    def cut(self, splits: Sequence[KeyText]) -> list["KeyRange"]:
        edges = [self.low, *splits, self.high]
        return [KeyRange(edges[i], edges[i + 1]) for i in range(len(edges) - 1)]


def _literal(value: pl.Series) -> pl.Expr:
    if value.dtype.is_temporal():
        return pl.lit(value.to_physical()[0], pl.Int64).cast(value.dtype)
    return pl.lit(value[0], value.dtype)

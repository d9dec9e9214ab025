"""The arithmetic of range partitions."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from lakehouse.errors import DataError, DefinitionError
from lakehouse.format.keys import KeyText, as_struct, key_frame, key_texts, search
from lakehouse.format.limits import MAX_RANGES
from lakehouse.format.pyvalues import from_python

Bounds = tuple[KeyText | None, KeyText | None]
Types = dict[str, pl.DataType]


def encode_bounds(pairs: Sequence[tuple[Any, Any]], types: Types) -> list[Bounds]:
    if len(pairs) > MAX_RANGES:
        raise DefinitionError(f"a table has at most {MAX_RANGES} ranges; `every` has no limit")
    edges = [edge if isinstance(edge, tuple | list) else (edge,) for pair in pairs for edge in pair]
    given = [edge for edge in edges if any(value is not None for value in edge)]
    for edge in given:
        if len(edge) != len(types):
            raise DefinitionError(f"the bound {edge!r} needs a value for each of {list(types)}")
    try:
        columns = enumerate(types.items())
        values = [from_python([e[i] for e in given], dtype, name) for i, (name, dtype) in columns]
    except DataError as error:
        raise DefinitionError(f"bad range bound: {error}") from None
    texts = iter(key_texts(pl.DataFrame(values)))
    flat = [next(texts) if any(value is not None for value in edge) else None for edge in edges]
    return list(zip(flat[::2], flat[1::2], strict=True))


def decode_bounds(bounds: Sequence[Bounds], types: Types) -> list[tuple[Any, Any]]:
    rows = iter(key_frame([edge for pair in bounds for edge in pair if edge], types).rows())

    def take(edge: KeyText | None) -> Any:
        return edge and (next(rows) if len(types) > 1 else next(rows)[0])

    return [(take(low), take(high)) for low, high in bounds]


def sorted_bounds(bounds: Sequence[Bounds], types: Types) -> tuple[Bounds, ...]:
    """In order. Refuses ranges that are empty or overlap."""
    if len(bounds) > MAX_RANGES:
        raise DefinitionError(f"a table has at most {MAX_RANGES} ranges; `every` has no limit")
    edges = list({edge for pair in bounds for edge in pair if edge})
    ranks = dict(zip(edges, as_struct(key_frame(edges, types)).rank("dense"), strict=True))
    ranked = sorted(
        (
            (ranks[low] if low else 0, ranks[high] if high else np.inf, (low, high))
            for low, high in bounds
        ),
        key=lambda each: each[:2],
    )
    reached = 0.0
    for low, high, pair in ranked:
        if low >= high or low < reached:
            fault = "is empty" if low >= high else "overlaps another"
            raise DefinitionError(f"the range {decode_bounds([pair], types)[0]} {fault}")
        reached = high
    return tuple(pair for _, _, pair in ranked)


def range_numbers(bounds: Sequence[Bounds], values: pl.DataFrame) -> pl.Series:
    """The index of each row's range, or null. Null values sort lowest."""
    types = dict(values.schema)
    lows, highs = ([pair[side] for pair in bounds] for side in (0, 1))
    begun = search(key_frame([low for low in lows if low], types), values, "right")
    begun += lows.count(None)
    ended = search(key_frame([high for high in highs if high], types), values, "right")
    return pl.Series(ended).set(pl.Series(begun == ended), None)


def interval_start(name: str, dtype: pl.DataType, every: int | str) -> pl.Expr:
    """Zoned times are cut by their wall clock."""
    if isinstance(every, int):
        return pl.col(name).cast(pl.Int128) // every * every
    return _wall_clock(name, dtype).dt.truncate(every)


def is_interval(bounds: Bounds, types: Types, every: int | str) -> bool:
    low, high = bounds
    if low is None or high is None:
        return False
    ((name, dtype),) = types.items()
    edges = key_frame([low, high], types).select(_wall_clock(name, dtype))
    start = interval_start(name, edges.dtypes[0], every)
    end = start + every if isinstance(every, int) else start.dt.offset_by(every)
    return bool(
        edges.select((start == pl.col(name)).first() & (end.first() == pl.col(name).last())).item()
    )


def _wall_clock(name: str, dtype: pl.DataType) -> pl.Expr:
    return pl.col(name).dt.replace_time_zone(None) if dtype == pl.Datetime else pl.col(name)


def require_interval(types: Types, every: Any) -> None:
    (name, dtype), *others = types.items()
    units = {pl.Date: "d|w|mo|q|y", pl.Datetime: "s|m|h|d|w|mo|q|y"}.get(type(dtype))
    if dtype.is_integer():
        valid = type(every) is int and 0 < every < 2**63 and dtype != pl.UInt128
    else:
        valid = bool(units and re.fullmatch(rf"[1-9]\d{{0,3}}({units})", str(every)))
    if others or not valid:
        raise DefinitionError(
            f"every={every!r} does not suit column {name!r} ({dtype}): it takes one column, with "
            "a positive number for integers, or a span such as '1d' or '1mo' for dates and times"
        )

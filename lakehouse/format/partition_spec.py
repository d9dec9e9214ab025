"""Partitioning as users write it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from lakehouse.errors import DefinitionError
from lakehouse.format.limits import MAX_BUCKETS


def column_names(names: str | Iterable[str] | None, role: str) -> tuple[str, ...]:
    if names is None:
        return ()
    listed = (
        tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    )
    if not all(isinstance(name, str) for name in listed) or len(set(listed)) < len(listed):
        raise DefinitionError(f"{role} takes one column name or several distinct ones: {names!r}")
    return listed


@dataclass(frozen=True, init=False)
class Bucket:
    """Spreads rows over `count` buckets by the hash of `columns`."""

    columns: tuple[str, ...]
    count: int

    def __init__(self, columns: str | Sequence[str], count: int) -> None:
        if type(count) is not int or not 1 <= count <= MAX_BUCKETS:
            raise DefinitionError(f"a bucket count is from 1 to {MAX_BUCKETS}, not {count!r}")
        object.__setattr__(self, "columns", column_names(columns, "Bucket"))
        object.__setattr__(self, "count", count)

    def __str__(self) -> str:
        return f"bucket({', '.join(self.columns)}; {self.count})"


@dataclass(frozen=True, init=False)
class Range:
    """Partitions by ranges `[lower, upper)` of `columns`. None is unbounded.

    Give one of: `bounds`, the ranges that exist; `splits`, the points that cut all values into
    ranges; `every`, a width (1000, "1d", "1mo"). Several columns take tuples.
    """

    columns: tuple[str, ...]
    bounds: tuple[tuple[Any, Any], ...] | None
    every: int | str | None

    def __init__(
        self,
        columns: str | Sequence[str],
        bounds: Iterable[tuple[Any, Any]] | None = None,
        splits: Iterable[Any] | None = None,
        every: int | str | None = None,
    ) -> None:
        if [bounds is None, splits is None, every is None].count(False) != 1:
            raise DefinitionError("Range takes exactly one of bounds, splits and every")
        try:
            if splits is not None:
                bounds = pairwise([None, *splits, None])
            pairs = None if bounds is None else tuple((low, high) for low, high in bounds)
        except (TypeError, ValueError):
            raise DefinitionError("bounds is a list of (lower, upper), splits of values") from None
        object.__setattr__(self, "columns", column_names(columns, "Range"))
        object.__setattr__(self, "bounds", pairs)
        object.__setattr__(self, "every", every)

    def __str__(self) -> str:
        ranges = (
            f"[{'min' if low is None else low}, {'max' if high is None else high})"
            for low, high in self.bounds or ()
        )
        shape = ", ".join(ranges) if self.every is None else f"every {self.every}"
        return f"range({', '.join(self.columns)}; {shape})"


PartitionBy = str | Range | Bucket | Sequence[str | Range | Bucket] | None

"""Typed expressions, and the rows on which they are computed.

Polars evaluates every branch of an expression on every row, and reorders filters. So no
expression built here may raise. One that fails in Spark (1 / 0, an overflow, a bad cast) gives
an arbitrary value and records a *fault*: the condition under which it fails. CASE, COALESCE, AND
and OR narrow the faults of their branches, and those that remain are checked where a value is used.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import polars as pl

from lakehouse.errors import DataError, DefinitionError
from lakehouse.sql.refusals import shorten

_IDS = itertools.count()
# Days from 1970 within which Python has a date.
_PYTHON_DAYS = range(-719_000, 2_932_000)


def new_id() -> str:
    """A column name for use inside plans. Users' names never reach Polars as names or patterns."""
    return f"#{next(_IDS)}"


@dataclass(frozen=True)
class Clock:
    """The session's time zone, and the instant at which the statement began."""

    zone: str
    now: datetime


@dataclass(frozen=True, eq=False)
class Value:
    expr: pl.Expr
    dtype: pl.DataType
    # An interval in days only: a date plus this is a date, and plus any other a timestamp.
    whole_days: bool = False

    @property
    def is_constant(self) -> bool:
        return is_constant(self.expr)

    def constant(self, construct: str) -> Any:
        if not self.is_constant:
            raise DefinitionError(f"{construct} must be a constant")
        return pl.select(self.expr).to_series().to_list()[0]

    def folded(self) -> "Value":
        """A constant as a plain literal, which a scan can prune by."""
        if self.expr.meta.is_literal() or not self.is_constant:
            return self
        series = pl.select(self.expr).to_series()
        dtype = self.dtype
        if dtype.is_nested():
            return replace(self, expr=pl.lit(series).first())
        if dtype.is_temporal() and not _python_holds(series):
            return replace(self, expr=pl.lit(series.to_physical().item(), pl.Int64).cast(dtype))
        return replace(self, expr=pl.lit(series.item(), dtype))


def _python_holds(times: pl.Series) -> bool:
    if getattr(times.dtype, "time_unit", "") != "us" and times.dtype != pl.Date:
        return False
    return times.dtype == pl.Duration or (times.cast(pl.Date).to_physical()[0] or 0) in _PYTHON_DAYS


def literal(value: object, dtype: pl.DataType) -> Value:
    return Value(pl.lit(None).cast(dtype) if value is None else pl.lit(value, dtype), dtype)


def is_constant(expr: pl.Expr) -> bool:
    return not expr.meta.root_names()


def batched(function: Callable[..., pl.Series], dtype: pl.DataType, *inputs: pl.Expr) -> pl.Expr:
    """Apply a row-wise function to batches of the inputs, given as Series of one length."""

    def apply(columns: Sequence[pl.Series]) -> pl.Series:
        # A constant arrives as one value.
        size = next((len(column) for column in columns if len(column) != 1), 1)
        return function(*(c if len(c) == size else c.new_from_index(0, size) for c in columns))

    return pl.map_batches(inputs, apply, dtype, is_elementwise=True)


@dataclass(frozen=True, eq=False)
class Fault:
    when: pl.Expr
    # `{}` stands for the value of `culprit` in the first row that fails.
    message: str
    culprit: pl.Expr | None


class _FaultError(DataError):
    def __init__(self, message: str) -> None:
        # Polars raises the error anew, with our expression in its own notation appended.
        super().__init__(message.partition("\n\nThis error occurred in")[0])


class Stage:
    """A frame that gains columns, and the faults of the expression now being built on it."""

    def __init__(self, frame: pl.LazyFrame, clock: Clock) -> None:
        self.clock = clock
        self.faults: list[Fault] = []
        # False while every expression built so far can be used on the original frame.
        self.extended = False
        # True where columns cannot be added, as in the condition of an outer join.
        self.inline = False
        self._frame = frame
        self._pending: dict[str, pl.Expr] = {}
        self._guards: list[pl.Expr] = []

    @property
    def frame(self) -> pl.LazyFrame:
        if self._pending:
            self._frame, self._pending = self._frame.with_columns(**self._pending), {}
        return self._frame

    @frame.setter
    def frame(self, frame: pl.LazyFrame) -> None:
        self._frame, self.extended = frame, True

    def add(self, expr: pl.Expr) -> str:
        """The name of a column that holds the expression."""
        if expr.meta.is_column():
            return expr.meta.output_name()
        if not self._pending.keys().isdisjoint(expr.meta.root_names()):
            self.frame = self.frame
        name = new_id()
        self._pending[name], self.extended = expr, True
        return name

    def bind(self, expr: pl.Expr) -> pl.Expr:
        """An expression that can be repeated without repeating its work."""
        return expr if self.inline or is_constant(expr) else pl.col(self.add(expr))

    def store(self, value: Value) -> str:
        return self.add(self.checked(value))

    def select(self, values: Mapping[str, Value]) -> pl.LazyFrame:
        """The values as the columns of a frame."""
        ids = {name: self.store(value) for name, value in values.items()}
        return self.frame.select(pl.col(stored).alias(name) for name, stored in ids.items())

    def keep(self, condition: Value) -> None:
        self.frame = self.frame.filter(self.predicate(condition))

    def fail(self, message: str, *conditions: pl.Expr, culprit: pl.Expr | None = None) -> None:
        """Record that rows which meet all the conditions are an error."""
        for condition in conditions:
            if is_constant(condition) and not pl.select(condition).item():
                return
        self.faults.append(Fault(pl.all_horizontal(*conditions, *self._guards), message, culprit))

    def guard(self) -> pl.Expr:
        """The rows on which Spark would evaluate the expression now being built."""
        return pl.all_horizontal(True, *self._guards)

    @contextmanager
    def only_where(self, condition: pl.Expr) -> Iterator[None]:
        self._guards.append(condition)
        try:
            yield
        finally:
            self._guards.pop()

    def attempt(self, build: Callable[[], Value]) -> Value:
        """The value, null where building it fails: Spark's `try_` functions."""
        known = len(self.faults)
        value = build()
        failures = [fault.when for fault in self.faults[known:]]
        del self.faults[known:]
        if not failures:
            return value
        failed = pl.any_horizontal(failures).fill_null(False)
        return replace(value, expr=pl.when(~failed).then(value.expr))

    def checked(self, value: Value) -> pl.Expr:
        """The value's expression, made to raise the faults recorded since the last check."""
        faults, self.faults = self.faults, []
        if not faults:
            return value.expr
        passed = pl.Series([True])  # `pl.repeat` would run a query for each row group.

        def check(*columns: pl.Series) -> pl.Series:
            for fault, failed, culprits in zip(faults, columns[::2], columns[1::2], strict=True):
                if failed.any():
                    culprit = shorten(str(culprits.filter(failed).head(1).cast(pl.String)[0]))
                    raise _FaultError(fault.message.replace("{}", culprit, 1))
            return passed.new_from_index(0, len(columns[0]))

        inputs = (
            expr
            for fault in faults
            for expr in (fault.when, pl.lit(None) if fault.culprit is None else fault.culprit)
        )
        return pl.when(batched(check, pl.Boolean(), *inputs)).then(value.expr)

    def predicate(self, condition: Value) -> pl.Expr:
        if not self.faults:
            return condition.expr
        # Polars keeps a strict cast above joins and earlier filters. Without one the check
        # could run on rows that the query never sees, deleted ones among them.
        return self.checked(condition).cast(pl.UInt8).cast(pl.Int8, strict=True) == 1

    def settle(self, value: Value, construct: str) -> Any:
        """The Python value of a constant, with its faults raised now."""
        return Value(self.checked(value), value.dtype).constant(construct)

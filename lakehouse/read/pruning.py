"""Which files can hold a row that passes a filter. In doubt, a file is kept."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce
from math import prod

import polars as pl

from lakehouse.errors import DataError
from lakehouse.format.casting import CONVERSION_ERRORS, cast_exactly
from lakehouse.format.keys import search
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.types import is_ordered, is_text
from lakehouse.read.unstable import Node

_NEGATED = {"Eq": "NotEq", "NotEq": "Eq", "Lt": "GtEq", "LtEq": "Gt", "Gt": "LtEq", "GtEq": "Lt"}
_MIRRORED = {"Eq": "Eq", "NotEq": "NotEq", "Lt": "Gt", "LtEq": "GtEq", "Gt": "Lt", "GtEq": "LtEq"}
_AND, _OR = ("And", "LogicalAnd"), ("Or", "LogicalOr")
_LOW, _HIGH = pl.col("low"), pl.col("high")
_MAY_COMPARE: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "Eq": lambda value: _LOW.le(value) & _HIGH.ge(value),
    "NotEq": lambda value: _LOW.ne(value) | _HIGH.ne(value),
    "Lt": _LOW.lt,
    "LtEq": _LOW.le,
    "Gt": _HIGH.gt,
    "GtEq": _HIGH.ge,
}
_MOST_COMBINATIONS = 100_000
_DEEPEST = 200


def prune(snapshot: Snapshot, filters: Sequence[pl.Expr]) -> tuple[pl.Series, pl.DataFrame | None]:
    """A flag for each file, and the only keys that can pass, if the filters list them.

    `filters` are as Polars pushes them down: typed, and row by row.
    """
    keep = snapshot.files.column("kind") != "deletes"
    nodes = [node for node in map(Node.of, filters) if node]
    if not nodes or keep.is_empty():
        return keep, None
    pruner, fixed = _Pruner(snapshot), _fixed_values(snapshot, nodes)
    for flags in (*map(pruner.may_pass, nodes), _in_buckets(snapshot, fixed)):
        keep &= flags.fill_null(True)
    return keep, _combinations(fixed, snapshot.definition.key)


def _combinations(fixed: dict[str, pl.Series], names: Sequence[str]) -> pl.DataFrame | None:
    if not fixed.keys() >= {*names} or prod(len(fixed[n]) for n in names) > _MOST_COMBINATIONS:
        return None
    frames = (fixed[name].to_frame() for name in names)
    return reduce(lambda left, right: left.join(right, how="cross"), frames)


def _fixed_values(snapshot: Snapshot, nodes: Sequence[Node]) -> dict[str, pl.Series]:
    """For the columns that the filters pin to listed values, those values."""
    fixed: dict[str, pl.Series] = {}
    for node in nodes:
        for name, values in _listed(node).items():
            try:
                fixed[name] = cast_exactly(values, snapshot.definition.schema[name].dtype, name)
            except DataError:
                continue
    return fixed


def _listed(node: Node, depth: int = 0) -> dict[str, pl.Series]:
    if node.kind in _AND + _OR and depth < _DEEPEST:
        left, right = (_listed(each, depth + 1) for each in node.inputs)
        if node.kind in _AND:
            return left | right
        shared = (name for name in left if name in right and left[name].dtype == right[name].dtype)
        return {name: pl.concat([left[name], right[name]]) for name in shared}
    if node.kind in ("Eq", "IsIn"):
        column, value = node.inputs
        if node.kind == "Eq" and value.kind == "Column":
            column, value = value, column
        if column.kind == "Column" and value.kind == "Literal":
            values = pl.select(value.expr).to_series()
            if node.kind == "IsIn" and len(values) == 1 and values.dtype.is_nested():
                return {column.options: values.explode(empty_as_null=False)}
            if node.kind == "Eq" and len(values) == 1:
                return {column.options: values}
    return {}


def _in_buckets(snapshot: Snapshot, fixed: dict[str, pl.Series]) -> pl.Series:
    definition = snapshot.definition
    keep = pl.Series([True])
    depths, buckets = definition.partitioning.buckets_within(fixed)
    for depth, level in zip(depths, buckets.levels, strict=True):
        if (rows := _combinations(fixed, level.columns)) is not None:
            folders = level.folders(level.assign(rows).unique(), definition.schema)
            tablets = snapshot.files.column("tablet")
            keep = tablets.str.split("/").list.get(depth).is_in(folders) & keep
    return keep


class _Pruner:
    """Answers are flags for each file, or one flag for all; null means "maybe"."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.schema = schema = snapshot.definition.schema
        self.rows = snapshot.files.column("rows")
        self.statistics = cache(lambda name: snapshot.statistics(schema[name]))

    def may_pass(self, node: Node, negated: bool = False, depth: int = 0) -> pl.Series:
        if depth > _DEEPEST:
            return pl.Series([True])
        if node.kind == "Not":
            return self.may_pass(node.inputs[0], not negated, depth + 1)
        if node.kind in _AND + _OR:
            combine = operator.and_ if (node.kind in _AND) != negated else operator.or_
            return reduce(
                combine, (self.may_pass(each, negated, depth + 1) for each in node.inputs)
            )
        try:
            flags = self._by_bounds(node, negated)
            return self._by_constants(node, negated) if flags is None else flags
        except (DataError, *CONVERSION_ERRORS):
            return pl.Series([True])

    def _by_bounds(self, node: Node, negated: bool) -> pl.Series | None:
        kind, inputs = node.kind, node.inputs
        if kind in _MIRRORED and inputs[0].kind == "Literal":
            kind, inputs = _MIRRORED[kind], inputs[::-1]
        if not inputs or not all(each.kind == "Literal" for each in inputs[1:]):
            return None
        subject, *values = inputs
        if kind in ("IsNull", "IsNotNull") and subject.kind == "Column":
            nulls = self.statistics(subject.options)[2]
            return nulls > 0 if (kind == "IsNull") != negated else nulls < self.rows
        if (bounds := self._bounds(subject)) is None:
            return None
        scalars = all(each.expr.meta.is_scalar() for each in values)
        if kind in _MAY_COMPARE and scalars:
            test = _MAY_COMPARE[_NEGATED[kind] if negated else kind](values[0].expr)
        elif kind == "IsBetween" and scalars:
            closed = node.options["closed"]
            above = "GtEq" if closed in ("Both", "Left") else "Gt"
            below = "LtEq" if closed in ("Both", "Right") else "Lt"
            left, right = (
                _MAY_COMPARE[_NEGATED[side] if negated else side](value.expr)
                for side, value in zip((above, below), values, strict=True)
            )
            test = left | right if negated else left & right
        elif kind == "StartsWith" and scalars and not negated:
            prefix = values[0].expr
            test = _HIGH.ge(prefix) & (_LOW.le(prefix) | _LOW.str.starts_with(prefix))
        elif kind == "IsIn" and not negated and (listed := _listed(node)):
            return self._holds_any(subject.options, listed[subject.options])
        else:
            return None
        name = subject.expr.meta.root_names()[0]
        return bounds.select(test).to_series() & (self.statistics(name)[2] < self.rows)

    def _bounds(self, node: Node) -> pl.DataFrame | None:
        """The lowest and highest value of a column, or of a function that keeps its order."""
        if node.kind == "Column":
            if not is_ordered(self.schema[node.options].dtype):
                return None
            low, high, _ = self.statistics(node.options)
            return pl.DataFrame({"low": low, "high": high})
        if node.kind not in ("Cast", "Year", "Date") or node.inputs[0].kind != "Column":
            return None
        name = node.inputs[0].options
        source = self.schema[name].dtype
        if not (source.is_numeric() or source in (pl.Date, pl.Datetime)):
            return None
        low, high = (
            each.to_frame().select(node.expr).to_series() for each in self.statistics(name)[:2]
        )
        target = low.dtype
        if node.options == "Overflowing" or getattr(source, "time_zone", None) not in (None, "UTC"):
            return None
        if source.is_numeric():
            keeps_order = target.is_numeric()
        else:
            keeps_order = node.kind == "Year" or target in (pl.Date, pl.Datetime)
        return pl.DataFrame({"low": low, "high": high}) if keeps_order else None

    def _holds_any(self, name: str, values: pl.Series) -> pl.Series | None:
        low, high, nulls = self.statistics(name)
        if is_text(low.dtype) and low.dtype != pl.String:
            return None
        listed = cast_exactly(values, low.dtype, name).drop_nulls().sort().to_frame()
        between = search(listed, high.to_frame(), "right") > search(listed, low.to_frame(), "left")
        unknown = (low.is_null() | high.is_null()) & (nulls < self.rows)
        return pl.Series(between) | unknown | ((nulls > 0) & values.has_nulls())

    def _by_constants(self, node: Node, negated: bool) -> pl.Series:
        """Runs any test on the files in which its columns have one value, as in a partition."""
        names = set(node.expr.meta.root_names())
        types = [self.schema[name].dtype for name in names]
        if not names or any(dtype.is_float() or not is_ordered(dtype) for dtype in types):
            return pl.Series([True])
        stats = [self.statistics(name) for name in names]
        flags = (
            ((low == high) & (nulls == 0)) | (nulls == self.rows) for low, high, nulls in stats
        )
        constant = reduce(operator.and_, flags).fill_null(False)
        values = pl.DataFrame([low for low, _, _ in stats]).filter(constant)
        passes = values.select(~node.expr if negated else node.expr).to_series().fill_null(False)
        if len(passes) != values.height:
            return pl.Series([True])
        return (~constant).scatter(constant.arg_true(), passes)

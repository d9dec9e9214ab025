"""Every use of a Polars feature that is marked unstable, under one contract test."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import polars as pl
from polars.io.plugins import register_io_source
from polars.lazyframe.resolver import FilterExpr, LazyFrameResolver, ResolvedLazyFrameProps

from lakehouse.read.exiting import awaited_at_exit
from lakehouse.read.pulling import pulled

Types = Mapping[str, pl.DataType]
# Given columns, filters and a row limit, returns those columns of the rows that pass.
Planner = Callable[[list[str], list[pl.Expr], int | None], pl.LazyFrame]

_HARMLESS = {
    *("Column", "Literal", "Cast", "And", "Or", "LogicalAnd", "LogicalOr", "Not"),
    *("Eq", "NotEq", "EqValidity", "NotEqValidity", "Lt", "LtEq", "Gt", "GtEq"),
    *("IsNull", "IsNotNull", "IsNan", "IsNotNan", "IsIn", "IsBetween"),
    *("StartsWith", "EndsWith", "Year", "Month", "Day", "Date"),
}


class _Resolver(LazyFrameResolver):
    def __init__(self, types: Types, planner: Planner) -> None:
        self._types = dict(types)
        self._planner = planner

    def schema(self) -> dict[str, pl.DataType]:
        return self._types

    def resolve_lazyframe(
        self,
        *,
        projection: list[str] | None,
        limit: int | None,
        filters: list[FilterExpr],
        **_: Any,
    ) -> tuple[pl.LazyFrame, ResolvedLazyFrameProps]:
        columns = list(self._types) if projection is None else projection
        applied = [] if limit is not None else [each.expr for each in filters]  # Limit comes first.
        plan = self._planner(columns, applied, limit)
        return plan, ResolvedLazyFrameProps(applied_filters=range(len(applied)))


def deferred(types: Types, planner: Planner) -> pl.LazyFrame:
    """A frame whose plan is made when Polars knows what the query needs of it."""
    return _Resolver(types, planner).lazy()


def pushed_filters(types: Types, predicate: pl.Expr) -> list[pl.Expr]:
    """The parts of `predicate` that Polars would hand to a scan, with types coerced."""
    seen: list[pl.Expr] = []

    def record(columns: list[str], filters: list[pl.Expr], limit: int | None) -> pl.LazyFrame:
        seen.extend(filters)
        return pl.LazyFrame(schema={name: types[name] for name in columns})

    def record_joined(_: object, joined: pl.Expr | None, *__: object) -> Iterator[pl.DataFrame]:
        seen.extend([] if joined is None else [joined])
        return iter(())

    if is_harmless(predicate):
        # Quicker: for a resolver, Polars also translates it for PyArrow, which imports pandas.
        register_io_source(record_joined, schema=dict(types)).filter(predicate).collect(
            engine="in-memory"
        )
    else:
        deferred(types, record).filter(predicate).collect()
    return seen


def from_frames(types: Types, frames: Callable[[], Iterator[pl.DataFrame]]) -> pl.LazyFrame:
    def source(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        with awaited_at_exit():  # Polars reads on for a while after a query has failed.
            for frame in frames():
                if limit is not None:
                    frame = frame.head(limit)
                    limit -= frame.height
                frame = frame if predicate is None else frame.filter(predicate)
                yield frame if columns is None else project(frame.lazy(), columns).collect()
                if limit == 0:
                    return

    return register_io_source(source, schema=dict(types))


def project(rows: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
    """`select`, except that no columns keeps the height, which is what Polars asks for then."""
    return rows.select(columns) if columns else rows.drop("*")


def batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Not `collect_batches`, which ends early and raises nothing if the query panics."""
    return pulled(lambda offer: rows.sink_batches(offer, engine="streaming"))


def depends_on_other_rows(types: Types, predicate: pl.Expr) -> bool:
    # Polars pushes no part of a predicate down if any part looks at other rows.
    if pushed_filters(types, predicate) or predicate.meta.is_literal():
        return False
    return not predicate.meta.is_row_separable(schema=pl.Schema(types))


def is_harmless(predicate: pl.Expr) -> bool:
    """Whether it may run on dead rows too: it cannot fail on a value, or show one to Python."""
    nodes = [Node.of(predicate)]
    while nodes:
        if (node := nodes.pop()) is None or node.kind not in _HARMLESS or node.options == "Strict":
            return False
        nodes += node.inputs
    return True


def at_rows(number: pl.Expr, wanted: pl.Series, types: Types) -> pl.Expr:
    """Polars skips pages only for a filter that mentions a stored column, which it reads whole."""
    small = (pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Date)
    cheapest = pl.col(min(types, key=lambda n: (types[n] not in small, not types[n].is_numeric())))
    return number.is_in(wanted.implode()) & (cheapest.is_null() | cheapest.is_not_null())


def shielded(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Later filters see only these rows. Polars fuses filters, but moves none past a limit."""
    return rows.head(2**32 - 1)


@dataclass(frozen=True)
class Node:
    """A node of an expression. `kind` is as Polars spells it: "Gt", "IsIn", "Column", ..."""

    expr: pl.Expr
    body: Any

    @classmethod
    def of(cls, expr: pl.Expr) -> "Node | None":
        """None: the expression runs Python code or draws random numbers."""
        try:
            text = expr.meta.serialize(format="json")
            if '"AnonymousFunction"' in text or '"Random"' in text:
                return None
            return cls(expr, orjson.loads(text))
        except (pl.exceptions.PolarsError, orjson.JSONDecodeError):
            return None

    @property
    def _parts(self) -> tuple[str, Any, list[Any]]:
        if isinstance(self.body, str):
            return self.body, None, []
        ((name, fields),) = self.body.items()
        if name == "BinaryExpr":
            return fields["op"], None, [fields["left"], fields["right"]]
        if name == "Cast":
            return name, fields["options"], [fields["expr"]]
        if name != "Function":
            return name, fields, []
        function = fields["function"]
        if isinstance(function, dict):
            (function,) = function.values()
        kind, options = (
            next(iter(function.items()))
            if isinstance(function, dict) and function
            else (function, None)
        )
        return str(kind), options, fields["input"]

    @property
    def kind(self) -> str:
        return self._parts[0]

    @property
    def options(self) -> Any:
        return self._parts[1]

    @property
    def inputs(self) -> list["Node"]:
        bodies = self._parts[2]
        exprs = self.expr.meta.pop()[::-1] if bodies else []
        return [Node(expr, body) for expr, body in zip(exprs, bodies, strict=True)]

"""Window functions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.calls import function_name
from lakehouse.sql.functions import Call
from lakehouse.sql.functions.aggregates import AGGREGATES
from lakehouse.sql.functions.registry import check_count
from lakehouse.sql.queries.grouping import bare_call, prepare_aggregate
from lakehouse.sql.queries.ordering import SortKey, sort, sort_key
from lakehouse.sql.refusals import allow_only, excerpt, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.arithmetic import calculate
from lakehouse.sql.values.stage import Value, literal

RANKINGS = ("row_number", "rank", "dense_rank", "percent_rank", "cume_dist")
WINDOW_FUNCTIONS = (*RANKINGS, "ntile", "lag", "lead", "nth_value")
# Further than any two rows or values of a frame's index lie apart.
_UNBOUNDED = 2**61


@dataclass(frozen=True, eq=False)
class _Layout:
    """Columns of the sorted frame. Peers are the rows of a partition that tie in the order."""

    row: pl.Expr
    partition: pl.Expr
    peers: pl.Expr
    order: list[SortKey]


def find_windows(root: exp.Expr) -> Iterator[exp.Window]:
    nodes = root.walk(prune=lambda node: isinstance(node, exp.Query | exp.Window))
    return (node for node in nodes if isinstance(node, exp.Window))


def window_value(
    compiler: Compiler, node: exp.Window, named: Mapping[str, exp.Window], outer: list[str]
) -> Value:
    """Compute the function into a column. `outer` columns also divide the partitions."""
    spec = _specification(node, named)
    partition = [SortKey(name, t.NULL) for name in outer]
    partition += [
        sort_key(compiler, compiler.value(n), n) for n in spec.args.get("partition_by") or []
    ]
    terms = spec.args["order"].expressions if spec.args.get("order") else []
    order = [sort_key(compiler, compiler.value(term.this), term) for term in terms]
    frame, name = spec.args.get("spec"), function_name(bare_call(node.this))
    if name in AGGREGATES:
        parts = prepare_aggregate(compiler, node.this)
        if order or frame:
            layout = _arrange(compiler, partition, order)
            reduced = [_in_frame(compiler, layout, frame, part) for part in parts.reductions]
        else:
            by = [key.id for key in partition]
            reduced = [part.over(set(by)) if by else part for part in parts.reductions]
        value = parts.finish(compiler, *(pl.col(compiler.add(part)) for part in reduced))
    elif name not in WINDOW_FUNCTIONS:
        raise unsupported(f"The window function {excerpt(node.this)}")
    elif not order:
        raise DefinitionError(f"The window of {name} needs ORDER BY")
    else:
        value = _positional(compiler, node.this, _arrange(compiler, partition, order), frame)
    return Value(pl.col(compiler.store(value)), value.dtype)


def _specification(node: exp.Window, named: Mapping[str, exp.Window]) -> exp.Window:
    allow_only(node, "this", "partition_by", "order", "spec", "over", "alias")
    if not node.alias:
        return node
    allow_only(node, "this", "over", "alias")
    others = dict(named)
    if (found := others.pop(node.alias.lower(), None)) is None:
        raise DefinitionError(f"There is no window {node.alias!r}")
    return _specification(found, others)


def _arrange(compiler: Compiler, partition: list[SortKey], order: list[SortKey]) -> _Layout:
    def run_number(keys: list[SortKey]) -> pl.Expr:
        runs = pl.struct(list({key.id: None for key in keys})).rle_id() if keys else pl.lit(0)
        return pl.col(compiler.add(runs.cast(t.BIGINT)))

    if partition or order:
        compiler.frame = sort(compiler.frame, partition + order)
    row = pl.col(compiler.add(pl.int_range(pl.len())))
    return _Layout(row, run_number(partition), run_number(partition + order), order)


def _positional(
    compiler: Compiler, node: exp.Expr, layout: _Layout, frame: exp.Expr | None
) -> Value:
    call = Call(function_name(bare_call(node)), compiler)
    values = [compiler.value(argument) for argument in bare_call(node).expressions]
    if node.find(exp.Filter) is node or (frame and call.name != "nth_value"):
        raise DefinitionError(f"{call.name} takes no FILTER and no window frame")
    skip_nulls = isinstance(node, exp.IgnoreNulls)
    if call.name in ("lag", "lead"):
        return _shifted(
            call, layout, skip_nulls, *call.arguments(values, [None, t.INT, None], 1, False)
        )
    if call.name == "nth_value":
        value, nth = call.arguments(values, [None, t.INT], 2, False)
        column = pl.col(compiler.store(value))
        pick = (column.drop_nulls() if skip_nulls else column).slice(_positive(call, nth) - 1, 1)
        return Value(_in_frame(compiler, layout, frame, pick.first()), value.dtype)

    start = layout.row.min().over(layout.partition)
    index, size = layout.row - start, pl.len().over(layout.partition).cast(t.BIGINT)
    if call.name == "ntile":
        tiles = _positive(call, *call.arguments(values, [t.INT], 1, False))
        # The first `size % tiles` tiles have one more row.
        small, larger = size // tiles, size % tiles
        tile = pl.max_horizontal(index // (small + 1), (index - larger) // small)
        return Value((tile + 1).cast(t.INT), t.INT)
    check_count(call.name, len(values), 0, 0)
    before = layout.row.min().over(layout.peers) - start
    if call.name in ("percent_rank", "cume_dist"):
        through = layout.row.max().over(layout.peers) - start + 1
        ratio = (through, size) if call.name == "cume_dist" else (before, (size - 1).clip(1))
        return calculate(
            compiler, "/", *(Value(compiler.bind(n + layout.row * 0), t.BIGINT) for n in ratio)
        )
    dense = layout.peers - layout.peers.min().over(layout.partition)
    rank = {"row_number": index, "rank": before, "dense_rank": dense}[call.name]
    return Value((rank + 1).cast(t.INT), t.INT)


def _positive(call: Call, value: Value) -> int:
    number: int = call.constant(value, "number")
    if number < 1:
        raise DefinitionError(f"The number of {call.name} must be 1 or more")
    return number


def _shifted(
    call: Call,
    layout: _Layout,
    skip_nulls: bool,
    value: Value,
    offset: Value | None = None,
    default: Value | None = None,
) -> Value:
    stage = call.stage
    if skip_nulls:
        raise unsupported(f"IGNORE NULLS with {call.name}")
    rows = call.constant(offset or literal(1, t.INT), "offset") * (1 if call.name == "lag" else -1)
    column = pl.col(stage.store(value))
    inside = pl.col(stage.add(layout.partition.shift(rows).eq_missing(layout.partition)))
    default = default or literal(None, t.NULL)
    dtype = default.dtype if value.dtype == t.NULL else value.dtype
    with stage.only_where(~inside):
        fallback = call.coerce(default, dtype)
    return Value(pl.when(inside).then(column.shift(rows)).otherwise(fallback.expr), dtype)


def _in_frame(
    compiler: Compiler, layout: _Layout, frame: exp.Expr | None, reduction: pl.Expr
) -> pl.Expr:
    """The reduction over each row's frame, which is a range of offsets along some index."""
    low, high, index = -_UNBOUNDED, 0, layout.peers
    if frame is not None:
        allow_only(frame, "kind", "start", "start_side", "end", "end_side")
        kind = frame.text("kind").upper()
        low, high = _bound(compiler, frame, "start"), _bound(compiler, frame, "end")
        if kind not in ("ROWS", "RANGE") or low > high or _UNBOUNDED in (low, -high):
            raise unsupported(f"The window frame {excerpt(frame)}")
        if kind == "ROWS":
            index = layout.row
        elif {abs(low), abs(high)} - {0, _UNBOUNDED}:
            index = _value_index(compiler, layout, max({abs(low), abs(high)} - {_UNBOUNDED}))
    if (low, high) == (-_UNBOUNDED, _UNBOUNDED):
        return reduction.over(layout.partition)
    rolling = reduction.rolling(index, period=f"{high - low + 1}i", offset=f"{low}i", closed="left")
    return rolling.over(layout.partition)


def _bound(compiler: Compiler, frame: exp.Expr, end: str) -> int:
    bound = frame.args.get(end) or "CURRENT ROW"
    if isinstance(bound, str):
        distance = 0 if bound.upper() == "CURRENT ROW" else _UNBOUNDED
    else:
        distance = compiler.constant(bound, "The bound of a window frame")
        if type(distance) is not int or not 0 <= distance < 2**31:
            raise unsupported(f"The window frame bound {excerpt(bound)}")
    return -distance if frame.text(f"{end}_side").upper() == "PRECEDING" else distance


def _value_index(compiler: Compiler, layout: _Layout, reach: int) -> pl.Expr:
    """An ascending index in which near values keep their distance, and null is near nothing."""
    key = layout.order[0] if len(layout.order) == 1 else None
    if key is None or not (key.dtype.is_integer() or key.dtype == t.DATE):
        raise unsupported("A RANGE frame with offsets, except by one integer or date,")
    gap = pl.col(key.id).to_physical().cast(pl.Int128).diff().abs().clip(0, reach + 1)
    step = pl.when(layout.peers.diff() == 0).then(0).otherwise(gap.fill_null(reach + 1))
    return pl.col(compiler.add(step.cast(t.BIGINT).cum_sum()))

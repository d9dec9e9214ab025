"""GROUP BY and aggregates."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, combinations, product

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.calls import function_name
from lakehouse.sql.expressions.scope import Relation, referenced, resolve
from lakehouse.sql.functions.aggregates import (
    AGGREGATES,
    EVERY_ROW,
    Aggregate,
    AggregateCall,
    aggregate,
)
from lakehouse.sql.queries.items import Item, position
from lakehouse.sql.refusals import MAX_GROUPING_SETS, allow_only, excerpt, too_large, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.stage import Value, new_id

_MODIFIERS = (exp.Filter, exp.IgnoreNulls, exp.RespectNulls)
GroupingSet = list[exp.Expr]


def bare_call(node: exp.Expr) -> exp.Expr:
    """The call inside FILTER and IGNORE NULLS."""
    while isinstance(node, _MODIFIERS):
        node = node.this
    return node


def find_aggregates(root: exp.Expr) -> Iterator[exp.Expr]:
    """The aggregate calls of this query. Those of subqueries and of OVER are not its own."""

    def is_aggregate(node: exp.Expr) -> bool:
        owner = node
        while isinstance(owner.parent, _MODIFIERS) and owner.arg_key == "this":
            owner = owner.parent
        windowed = isinstance(owner.parent, exp.Window) and owner.arg_key == "this"
        return function_name(bare_call(node)) in AGGREGATES and not windowed

    nodes = root.walk(prune=lambda node: isinstance(node, exp.Query) or is_aggregate(node))
    return filter(is_aggregate, nodes)


def prepare_aggregate(compiler: Compiler, node: exp.Expr) -> Aggregate:
    """Add the call's arguments to the frame, and say how to reduce them."""
    only, ignore_nulls = None, False
    while isinstance(node, _MODIFIERS):
        if isinstance(node, exp.Filter):
            only = pl.col(compiler.store(compiler.condition(node.expression.this)))
        ignore_nulls, node = ignore_nulls or isinstance(node, exp.IgnoreNulls), node.this
    name, arguments = function_name(node), node.expressions
    distinct = len(arguments) == 1 and isinstance(arguments[0], exp.Distinct)
    if distinct:
        arguments = arguments[0].expressions
    elif arguments and isinstance(arguments[0], exp.IgnoreNulls):
        ignore_nulls, arguments = True, [arguments[0].this, *arguments[1:]]
    with compiler.only_where(pl.lit(True) if only is None else only):
        if name == "count" and arguments == [exp.Star()] and not distinct:
            values = [EVERY_ROW]
        else:
            values = [compiler.value(argument) for argument in arguments]
        return aggregate(AggregateCall(name, compiler, distinct, ignore_nulls, only), values)


def group(
    compiler: Compiler,
    clause: exp.Group | None,
    items: Sequence[Item],
    roots: Sequence[exp.Expr],
    domain: Relation | None,
) -> None:
    """Reduce the compiler's frame to groups, on which it then compiles the `roots`."""
    sets = _grouping_sets(compiler, clause, items) if clause else [[]]
    keys: dict[Hashable, Value] = {}
    for node in (node for nodes in sets for node in nodes):
        if compiler.key(node) not in keys:
            value = compiler.stored_value(node)
            keys[compiler.key(node)] = Value(pl.col(compiler.store(value)), value.dtype)

    prepared: dict[Hashable, tuple[Aggregate, list[str]]] = {}
    size = new_id()
    reductions = {size: pl.len()}
    calls = [call for root in roots for call in find_aggregates(root)]
    for call in calls:
        if compiler.key(call) not in prepared:
            _refuse_outer_aggregate(compiler, call)
            parts = prepare_aggregate(compiler, call)
            names = [new_id() for _ in parts.reductions]
            reductions.update(zip(names, parts.reductions, strict=True))
            prepared[compiler.key(call)] = parts, names

    ids = {key: value.expr.meta.output_name() for key, value in keys.items()}
    absent = {key: new_id() for key in keys}
    rows, frames = compiler.frame, []
    for nodes in sets:
        present = {compiler.key(node) for node in nodes}
        by = list(dict.fromkeys(ids[key] for key in keys if key in present))
        flags = (pl.lit(key not in present, t.TINYINT).alias(absent[key]) for key in keys)
        groups = _reduce(rows, by, reductions, domain).with_columns(flags)
        # Spark gives the total of a ROLLUP only if there are rows.
        frames.append(groups.filter(pl.col(size) > 0) if keys and not by else groups)
    compiler.frame = frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal")
    compiler.grouped, compiler.before_subqueries = keys, None

    results = {}
    for key, (parts, names) in prepared.items():
        result = parts.finish(compiler, *map(pl.col, names))
        results[key] = Value(pl.col(compiler.store(result)), result.dtype)
    compiler.known.update({id(call): results[compiler.key(call)] for call in calls})
    for root in roots:
        _bind_grouping_calls(compiler, root, absent)


def _reduce(
    rows: pl.LazyFrame, by: list[str], reductions: dict[str, pl.Expr], domain: Relation | None
) -> pl.LazyFrame:
    if domain is None:
        return rows.group_by(by).agg(**reductions) if by else rows.select(**reductions)
    outer = [inner_id for _, inner_id in domain.links]
    groups = rows.group_by(list(dict.fromkeys([*outer, *by]))).agg(**reductions)
    if by:
        return groups
    # With no GROUP BY there is a row also for the outer values that match nothing.
    of_nothing = pl.DataFrame(schema=rows.collect_schema()).select(**reductions)
    filled = (pl.col(s.name).fill_null(pl.lit(s).first()) for s in of_nothing if not s.has_nulls())
    return domain.frame.join(groups, on=outer, how="left", nulls_equal=True).with_columns(filled)


def _refuse_outer_aggregate(compiler: Compiler, call: exp.Expr) -> None:
    columns = referenced(compiler.columns, call)
    if columns and all(column.distance > 0 for column in columns):
        raise unsupported(f"An aggregate of the outer query inside a subquery ({excerpt(call)})")


def _bind_grouping_calls(compiler: Compiler, root: exp.Expr, absent: dict[Hashable, str]) -> None:
    for node in root.walk(prune=lambda node: isinstance(node, exp.Query)):
        name = function_name(node)
        if name not in ("grouping", "grouping_id"):
            continue
        asked = [compiler.key(part) for part in node.expressions]
        asked = asked if asked or name == "grouping" else list(absent)
        if not asked or not absent.keys() >= set(asked) or (name == "grouping" and asked[1:]):
            raise DefinitionError(f"{excerpt(node)} needs columns of GROUP BY")
        bits = (pl.col(absent[key]).cast(t.BIGINT) * 2**i for i, key in enumerate(reversed(asked)))
        dtype = t.TINYINT if name == "grouping" else t.BIGINT
        compiler.known[id(node)] = Value(pl.sum_horizontal(bits).cast(dtype), dtype)


def _grouping_sets(
    compiler: Compiler, clause: exp.Group, items: Sequence[Item]
) -> list[GroupingSet]:
    allow_only(clause, "expressions", "rollup", "cube", "grouping_sets", "all")
    if clause.args.get("all"):
        return [[item.node for item in items if not any(find_aggregates(item.node))]]
    parts = list(clause.expressions)
    for suffix in (
        s for key in ("rollup", "cube", "grouping_sets") for s in clause.args.get(key) or []
    ):
        # `a, b WITH ROLLUP` and `a, b GROUPING SETS (...)` are about the columns before them.
        parts = [
            suffix if suffix.expressions else type(suffix)(expressions=[p.copy() for p in parts])
        ]
    if not parts:
        raise DefinitionError("GROUP BY needs an expression")
    sets: list[GroupingSet] = [[]]
    for part in parts:
        sets = [a + b for a, b in product(sets, _alternatives(part))]
        if len(sets) > MAX_GROUPING_SETS:
            raise too_large("grouping sets", MAX_GROUPING_SETS)
    return [[_meaning(compiler, node, items) for node in nodes] for nodes in sets]


def _alternatives(node: exp.Expr) -> list[GroupingSet]:
    if isinstance(node, exp.GroupingSets):
        return [nodes for part in node.expressions for nodes in _alternatives(part)]
    if not isinstance(node, exp.Rollup | exp.Cube):
        return [list(node.expressions) if isinstance(node, exp.Tuple) else [node]]
    units = [_alternatives(part)[0] for part in node.expressions]
    if (len(units) + 1 if isinstance(node, exp.Rollup) else 2 ** len(units)) > MAX_GROUPING_SETS:
        raise too_large("grouping sets", MAX_GROUPING_SETS)
    sizes = range(len(units), -1, -1)
    if isinstance(node, exp.Rollup):
        return [list(chain(*units[:size])) for size in sizes]
    return [list(chain(*chosen)) for size in sizes for chosen in combinations(units, size)]


def _meaning(compiler: Compiler, node: exp.Expr, items: Sequence[Item]) -> exp.Expr:
    """The select item that a position or an alias stands for, else the node itself."""
    if (index := position(node, len(items), "GROUP BY")) is not None:
        return items[index].node
    if isinstance(node, exp.Column) and not node.table:
        match = resolve(compiler.columns, node)
        if match is None or match[0].distance:
            name = node.name.lower()
            return next((i.node for i in items if i.aliases and i.name.lower() == name), node)
    return node

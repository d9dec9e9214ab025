"""INSERT INTO, which upserts, and INSERT OVERWRITE."""

from collections.abc import Sequence
from functools import partial

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.cells import Cells
from lakehouse.sql.expressions.compiler import row_filter
from lakehouse.sql.expressions.scope import Relation
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.inline import cell_columns
from lakehouse.sql.queries.ordering import ENDINGS
from lakehouse.sql.refusals import allow_only, shorten, unsupported
from lakehouse.sql.statements.target import PartitionSpec, Target, is_default, matching
from lakehouse.sql.values.stage import Stage
from lakehouse.write.committing import WriteResult


def insert(env: Environment, node: exp.Expr) -> WriteResult:
    allow_only(
        node, "this", "expression", "source", "overwrite", "by_name", "where", "with_", "hint"
    )
    listed = node.this.expressions if isinstance(node.this, exp.Schema) else []
    table_node = node.this.this if isinstance(node.this, exp.Schema) else node.this
    target = Target.of(env, table_node, "partition")
    spec = _partition_spec(table_node.args.get("partition"))
    fixed = target.partition_values(spec)
    if not all(isinstance(name, exp.Identifier) for name in listed):
        raise DefinitionError("The column list of INSERT takes only names")
    names = [name.name for name in listed] or [n for n in target.schema if n not in fixed]

    query = node.expression
    if whole_table := node.args.get("source"):
        query = exp.Select(expressions=[exp.Star()], from_=exp.From(this=whole_table))
    if query is None:
        raise DefinitionError("INSERT needs VALUES or a query")
    by_name = node.args.get("by_name")
    relation = None if _is_plain_values(query) and not by_name else env.query(query)
    if relation and by_name:
        names = [column.name for column in relation.columns]
    names = target.columns([*names, *fixed])[: len(names)]
    rows = _from_query(target, relation, names) if relation else _from_values(target, query, names)
    rows = rows.with_columns(value.expr.alias(name) for name, value in fixed.items())

    if condition := node.args.get("where"):
        return target.table.overwrite(rows, row_filter(condition, target.as_stored(), env.clock))
    if not node.args.get("overwrite"):
        return target.table.upsert(rows)
    mode = env.workspace.overwrite_mode or ("dynamic" if spec else "static")
    given = rows.collect_schema()
    named = [target.column(name) for name, _ in spec]
    levels = target.partition_columns if env.workspace.overwrite_mode else named
    if mode == "static" or fixed.keys() >= set(levels):
        return target.table.overwrite(rows, matching(fixed) if fixed else None)
    if missing := [name for name in levels if name not in given]:
        raise DefinitionError(f"INSERT OVERWRITE needs the partition column {missing[0]!r}")
    data = rows.collect()
    return target.table.overwrite(data, _within(data.select(levels).unique()))


def _partition_spec(clause: exp.Expr | None) -> PartitionSpec:
    spec = []
    for part in clause.expressions if clause else []:
        column, value = (part.this, part.expression) if isinstance(part, exp.EQ) else (part, None)
        if not isinstance(column, exp.Column):
            raise unsupported("A PARTITION clause other than (column = value, column)")
        spec.append((column.name, value))
    return spec


def _is_plain_values(query: exp.Expr) -> bool:
    return isinstance(query, exp.Values) and not any(query.args.get(key) for key in ENDINGS)


def _check_width(target: Target, names: Sequence[str], width: int) -> None:
    if width != len(names):
        raise DefinitionError(
            f"INSERT gives {width} values for {len(names)} columns of {target.name!r}: "
            + shorten(", ".join(names))
        )


def _from_query(target: Target, relation: Relation, names: Sequence[str]) -> pl.LazyFrame:
    _check_width(target, names, len(relation.columns))
    stage = Stage(relation.frame, target.env.clock)
    pairs = zip(names, relation.columns, strict=True)
    ids = {name: stage.store(target.stored(stage, column.value, name)) for name, column in pairs}
    return stage.frame.select(pl.col(stored).alias(name) for name, stored in ids.items())


def _from_values(target: Target, values: exp.Expr, names: Sequence[str]) -> pl.LazyFrame:
    """Each cell is cast straight to its column's type, so cells need no common type."""
    columns = cell_columns(values)
    _check_width(target, names, len(columns))
    return pl.LazyFrame({n: _column(target, n, c) for n, c in zip(names, columns, strict=True)})


def _column(target: Target, name: str, nodes: Sequence[exp.Expr]) -> pl.Series:
    env, store = target.env, partial(target.stored, column=name)
    defaulted = pl.Series(list(map(is_default, nodes)))
    given = [node for node, skip in zip(nodes, defaulted, strict=True) if not skip]
    parts = [Cells(given, env.clock, env.subquery).series(store)] if given else []
    if not defaulted.any():
        return parts[0]
    default = pl.select(target.default(name).expr).to_series()
    choices = pl.concat([default, *(part.cast(default.dtype) for part in parts)])
    return choices.gather((~defaulted).cum_sum() * ~defaulted)


def _within(partitions: pl.DataFrame) -> pl.Expr:
    """Whether a stored row lies in one of the partitions."""
    # The tests by column let the table prune.
    tests = [
        pl.col(s.name).is_in(pl.lit(s.unique()).implode(), nulls_equal=True) for s in partitions
    ]
    if partitions.width > 1:
        tests.append(pl.struct(partitions.columns).is_in(pl.lit(partitions.to_struct()).implode()))
    return pl.all_horizontal(tests)

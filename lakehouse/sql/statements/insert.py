"""INSERT INTO, which upserts, and INSERT OVERWRITE."""

from collections.abc import Collection, Sequence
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
from lakehouse.sql.refusals import allow_only, unsupported
from lakehouse.sql.statements.partition_clause import PartitionClause, given_values, matching
from lakehouse.sql.statements.target import Target, is_default
from lakehouse.sql.values.stage import Stage, Value
from lakehouse.write.committing import WriteResult


def insert(env: Environment, node: exp.Expr) -> WriteResult:
    allow_only(
        node, "this", "expression", "source", "overwrite", "by_name", "where", "with_", "hint"
    )
    listed = node.this.expressions if isinstance(node.this, exp.Schema) else []
    table_node = node.this.this if isinstance(node.this, exp.Schema) else node.this
    target = Target.of(env, table_node, "partition")
    clause = _partition_clause(table_node.args.get("partition"))
    fixed = given_values(target, clause)
    dynamic = [target.column(name) for name, value in clause if value is None]
    if not all(isinstance(name, exp.Identifier) for name in listed):
        raise DefinitionError("The column list of INSERT takes only names")

    query = node.expression
    if whole_table := node.args.get("source"):
        query = exp.Select(expressions=[exp.Star()], from_=exp.From(this=whole_table))
    if query is None:
        raise DefinitionError("INSERT needs VALUES or a query")
    by_name = node.args.get("by_name")
    relation = None if _is_plain_values(query) and not by_name else env.query(query)
    if relation and by_name:
        names = [column.name for column in relation.columns]
    else:
        names = [name.name for name in listed] or _by_position(target, fixed, dynamic)
    names = target.columns([*names, *fixed])[: len(names)]
    rows = _from_query(target, relation, names) if relation else _from_values(target, query, names)
    rows = rows.with_columns(value.expr.alias(name) for name, value in fixed.items())

    if condition := node.args.get("where"):
        return target.table.overwrite(rows, row_filter(condition, target.as_stored(), env.clock))
    if not node.args.get("overwrite"):
        return target.table.upsert(rows)
    if (env.workspace.overwrite_mode or ("dynamic" if dynamic else "static")) == "dynamic":
        return _overwrite_partitions(target, rows, fixed)
    return target.table.overwrite(rows, matching(fixed) if fixed else None)


def _partition_clause(node: exp.Expr | None) -> PartitionClause:
    clause = []
    for part in node.expressions if node else []:
        column, value = (part.this, part.expression) if isinstance(part, exp.EQ) else (part, None)
        if not isinstance(column, exp.Column):
            raise unsupported("A PARTITION clause other than (column = value, column)")
        clause.append((column.name, value))
    return clause


def _by_position(target: Target, fixed: Collection[str], dynamic: Sequence[str]) -> list[str]:
    names = [name for name in target.schema if name not in fixed]
    # Hudi, Hive and Impala take such columns last, whatever their place in the table.
    if dynamic and not {*names[min(map(names.index, dynamic)) :]} <= {*target.partition_columns}:
        raise DefinitionError(
            f"PARTITION ({', '.join(dynamic)}) needs a column list or BY NAME, since the "
            f"partition columns are not the last of {target.name!r}"
        )
    return names


def _is_plain_values(query: exp.Expr) -> bool:
    return isinstance(query, exp.Values) and not any(query.args.get(key) for key in ENDINGS)


def _from_query(target: Target, relation: Relation, names: Sequence[str]) -> pl.LazyFrame:
    target.check_width(names, len(relation.columns))
    stage = Stage(relation.frame, target.env.clock)
    pairs = zip(names, relation.columns, strict=True)
    return stage.select({name: target.stored(stage, c.value, name) for name, c in pairs})


def _from_values(target: Target, values: exp.Expr, names: Sequence[str]) -> pl.LazyFrame:
    """Each cell is cast straight to its column's type, so cells need no common type."""
    columns = cell_columns(values)
    target.check_width(names, len(columns))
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


def _overwrite_partitions(
    target: Target, rows: pl.LazyFrame, fixed: dict[str, Value]
) -> WriteResult:
    """Replace only the partitions that the rows lie in. A bucket is no partition."""
    if target.ranges:
        raise DefinitionError(
            f"A dynamic INSERT OVERWRITE is not supported on {target.name!r}, which has range "
            "partitions: use INSERT INTO ... REPLACE WHERE"
        )
    levels = target.partition_columns
    if fixed.keys() >= set(levels):
        return target.table.overwrite(rows, matching(fixed) if fixed else None)
    data = rows.collect()
    if missing := [name for name in levels if name not in data]:
        raise DefinitionError(f"INSERT OVERWRITE needs the partition column {missing[0]!r}")
    return target.table.overwrite(data, _within(data.select(levels).unique()))


def _within(partitions: pl.DataFrame) -> pl.Expr:
    """Whether a stored row lies in one of the partitions."""
    # The tests by column let the table prune.
    tests = list(map(_among, partitions))
    if partitions.width > 1:
        tests.append(pl.struct(partitions.columns).is_in(pl.lit(partitions.to_struct()).implode()))
    return pl.all_horizontal(tests)


def _among(values: pl.Series) -> pl.Expr:
    """With `nulls_equal`, Polars may panic in a scan of text that has no dictionary."""
    column = pl.col(values.name)
    listed = column.is_in(pl.lit(values.drop_nulls().unique()).implode())
    return listed | column.is_null() if values.has_nulls() else listed

"""Any query: WITH, set operations, brackets, VALUES and SELECT."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Column, Relation
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.inline import inline_table
from lakehouse.sql.queries.ordering import ENDINGS, finish
from lakehouse.sql.queries.select import plan_select
from lakehouse.sql.refusals import MAX_SOURCES, allow_only, excerpt, too_large, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast
from lakehouse.sql.values.stage import Stage, new_id
from lakehouse.sql.workspace import View

_SET_PARTS = ("this", "expression", "distinct")


def plan(env: Environment, node: exp.Expr, outer: Compiler | None) -> Relation:
    env = with_common_tables(env, node)
    if isinstance(node, exp.Select):
        return plan_select(env, node, outer)
    if isinstance(node, exp.Subquery):
        # An alias and joins belong to the FROM clause that holds the brackets.
        allow_only(node, "this", "alias", "joins", "with_", *ENDINGS)
        relation = env.query(node.this, outer)
    elif isinstance(node, exp.Values):
        allow_only(node, "expressions", "alias", "joins", *ENDINGS)
        relation = inline_table(env, node).aliased(node.alias, node.alias_column_names)
    elif isinstance(node, exp.SetOperation):
        allow_only(node, *_SET_PARTS, "with_", *ENDINGS)
        relation = _set_operation(env, node)
    else:
        raise unsupported(f"{excerpt(node)} as a query")
    linked = [inner_id for _, inner_id in relation.links]
    return replace(relation, frame=finish(env.compiler(relation), node, relation.columns, linked))


def with_common_tables(env: Environment, statement: exp.Expr) -> Environment:
    clause = statement.args.get("with_")
    if clause is None:
        return env
    allow_only(clause, "expressions")
    for table in clause.expressions:
        allow_only(table, "this", "alias")
        view = View(
            table.alias, table.this, tuple(table.alias_column_names), env.frames, env.clock.zone
        )
        env = replace(env, common_tables={**env.common_tables, view.name.lower(): (view, env)})
    return env


def _set_operation(env: Environment, node: exp.SetOperation) -> Relation:
    def continues(left: exp.Expr) -> bool:
        parts = {key for key, part in left.args.items() if part}
        same = left.args.get("distinct") == node.args.get("distinct")
        return type(left) is type(node) is exp.Union and same and parts <= set(_SET_PARTS)

    # A long chain of unions is planned as one.
    operands, left = [node.expression], node.this
    while continues(left):
        operands.append(left.expression)
        left = left.this
    if len(operands) >= MAX_SOURCES:
        raise too_large("tables and subqueries", MAX_SOURCES)
    relations = [env.query(operand) for operand in (left, *reversed(operands))]
    columns, frames = _aligned(env, relations, node.key.upper())
    ids, distinct = [column.id for column in columns], node.args.get("distinct")
    if isinstance(node, exp.Union):
        return Relation(pl.concat(frames).unique() if distinct else pl.concat(frames), columns)
    if distinct:
        first, second = frames[0].unique(), frames[1]
    else:
        # The nth copy of a row meets the other side's nth copy.
        copy = new_id()
        numbered = pl.int_range(pl.len()).over(ids).alias(copy)
        first, second = (frame.with_columns(numbered) for frame in frames)
        ids.append(copy)
    keep_matches = isinstance(node, exp.Intersect)
    return Relation(
        first.join(second, ids, "semi" if keep_matches else "anti", nulls_equal=True), columns
    )


def _aligned(
    env: Environment, relations: Sequence[Relation], operation: str
) -> tuple[tuple[Column, ...], list[pl.LazyFrame]]:
    """The relations with the first one's names and with common types."""
    if len({len(relation.columns) for relation in relations}) > 1:
        raise DefinitionError(f"The queries of {operation} differ in their number of columns")
    columns = tuple(
        Column(alike[0].name, new_id(), t.common_type((c.dtype for c in alike), operation))
        for alike in zip(*(relation.columns for relation in relations), strict=True)
    )
    frames = []
    for relation in relations:
        stage = Stage(relation.frame, env.clock)
        pairs = zip(relation.columns, columns, strict=True)
        frames.append(stage.select({b.id: cast(stage, a.value, b.dtype) for a, b in pairs}))
    return columns, frames

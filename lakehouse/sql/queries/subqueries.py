"""Scalar, EXISTS and IN subqueries, as joins.

A correlated subquery is planned once for all the distinct values of the outer columns that it
names, its *domain*, and its result is joined back on those columns.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Relation, referenced
from lakehouse.sql.refusals import excerpt, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast
from lakehouse.sql.values.comparisons import comparison_type
from lakehouse.sql.values.stage import Stage, Value, new_id

Links = Sequence[tuple[str, str]]


def domain_of(outer: Compiler, select: exp.Select, own: Relation, nested: bool) -> Relation | None:
    """The outer values that the subquery needs, or None if it is not correlated.

    With `nested`, also those that its ORDER BY and the subqueries inside it could mean.
    """
    visible = [replace(c, distance=c.distance + 2) for c in outer.columns if outer.holds(c)]
    columns = [*own.columns, *visible]

    def is_apart(node: exp.Expr) -> bool:
        # ORDER BY means the select list first, so its names are no sign of correlation.
        return not nested and node is not select and isinstance(node, exp.Query | exp.Order)

    names = (node for node in select.walk(prune=is_apart) if isinstance(node, exp.Column))
    needed = [column for name in names for column in referenced(columns, name) if column.distance]
    if not needed:
        return None
    ids = {column.id: new_id() for column in needed}
    source = outer.before_subqueries
    if source is None or not ids.keys() <= set(source.collect_schema()):
        source = outer.before_subqueries = outer.frame
    frame = source.select(pl.col(old).alias(new) for old, new in ids.items()).unique()
    copies = tuple(replace(c, id=ids[c.id]) for c in visible if c.id in ids)
    return Relation(frame, copies, tuple(ids.items()))


def subquery_value(outer: Compiler, node: exp.Expr, plan: Callable[[exp.Expr], Relation]) -> Value:
    if isinstance(node, exp.In):
        return _membership(outer, node, plan(node.args["query"]))
    inner = plan(node.this if isinstance(node, exp.Exists) else node)
    rows, value = new_id(), new_id()
    if isinstance(node, exp.Exists):
        _attach(outer, inner, {rows: pl.len()})
        return Value(pl.col(rows).fill_null(0) > 0, t.BOOLEAN)
    if len(inner.columns) != 1:
        raise DefinitionError(f"The subquery {excerpt(node)} must have one column")
    [column] = inner.columns
    _attach(outer, inner, {rows: pl.len(), value: pl.col(column.id).first()})
    outer.fail("A subquery that is used as a value gave more than one row", pl.col(rows) > 1)
    return Value(pl.col(value), column.dtype)


def _attach(outer: Compiler, inner: Relation, summaries: dict[str, pl.Expr]) -> None:
    """Give each outer row summaries of its rows in the subquery."""
    if inner.links:
        keys = [inner_id for _, inner_id in inner.links]
        _look_up(outer, inner.frame.group_by(keys).agg(**summaries), inner.links)
    else:
        outer.frame = outer.frame.join(inner.frame.select(**summaries), how="cross")


def _look_up(outer: Compiler, frame: pl.LazyFrame, links: Links) -> None:
    left_on, right_on = zip(*links, strict=True)
    outer.frame = outer.frame.join(
        frame, left_on=left_on, right_on=right_on, how="left", nulls_equal=True, coalesce=True
    )


def _membership(outer: Compiler, node: exp.In, inner: Relation) -> Value:
    parts = node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]
    if len(parts) != len(inner.columns):
        raise DefinitionError(f"The two sides of {excerpt(node)} differ in their number of columns")
    stage, links = Stage(inner.frame, outer.clock), []
    for part, column in zip(parts, inner.columns, strict=True):
        subject = outer.value(part)
        dtype = comparison_type([subject.dtype, column.dtype], "IN")
        subject_id = outer.add(cast(outer, subject, dtype).expr)
        links.append((subject_id, stage.store(cast(stage, column.value, dtype))))
    inner = replace(inner, frame=stage.frame)
    # Fresh names, since one column may stand on either side twice.
    keys = {new_id(): pair for pair in (*inner.links, *links)}
    outer.frame = outer.frame.with_columns(
        pl.col(left).alias(key) for key, (left, _) in keys.items()
    )
    present = inner.frame.drop_nulls([inner_id for _, inner_id in links])
    mark = new_id()
    marks = present.select(pl.col(right).alias(key) for key, (_, right) in keys.items()).unique()
    _look_up(outer, marks.with_columns(pl.lit(True).alias(mark)), [(key, key) for key in keys])
    found = pl.col(mark).is_not_null()
    if _only_truth_counts(node):
        return Value(found, t.BOOLEAN)
    if len(links) > 1:
        raise unsupported("IN of several columns with a subquery, under NOT or outside WHERE,")
    [(subject_id, inner_id)], rows, nulls = links, new_id(), new_id()
    _attach(outer, inner, {rows: pl.len(), nulls: pl.col(inner_id).null_count()})
    unknown = (pl.col(rows) > 0) & (pl.col(subject_id).is_null() | (pl.col(nulls) > 0))
    return Value(pl.when(found | unknown.ne_missing(True)).then(found), t.BOOLEAN)


def _only_truth_counts(node: exp.Expr) -> bool:
    """Whether null and false come to the same in the node's place."""
    parent = node.parent
    while isinstance(parent, exp.And | exp.Or | exp.Paren):
        parent = parent.parent
    return isinstance(parent, exp.Where | exp.Having)

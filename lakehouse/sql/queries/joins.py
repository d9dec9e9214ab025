"""Joins. Equalities between the sides become hash keys, and the rest of the condition a filter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.conditionals import connect, keep_where
from lakehouse.sql.expressions.scope import Column, Relation, referenced, resolve
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.values.casts import cast, unify
from lakehouse.sql.values.comparisons import comparison_type
from lakehouse.sql.values.stage import Value, new_id

How = Literal["inner", "left", "right", "full", "semi", "anti"]
Equality = tuple[exp.Expr, exp.Expr]


def equality(left: Relation, right: Relation, node: exp.Expr) -> Equality | None:
    """The left and right operand, if the node equates an expression of each side."""
    if not isinstance(node, exp.EQ | exp.NullSafeEQ) or node.find(exp.Query):
        return None
    for a, b in ((node.this, node.expression), (node.expression, node.this)):
        if _names_only(left, right, a) and _names_only(right, left, b):
            return a, b
    return None


def _names_only(side: Relation, other: Relation, node: exp.Expr) -> bool:
    both = (*side.columns, *other.columns)
    matches = [referenced(both, name) for name in node.find_all(exp.Column)]
    return bool(matches) and all(
        found and all(column in side.columns for column in found) for found in matches
    )


def join(
    env: Environment, left: Relation, right: Relation, how: How, conditions: Sequence[exp.Expr]
) -> Relation:
    """The join on the AND of the conditions."""
    equalities = [node for node in conditions if equality(left, right, node)]
    strict = [node for node in equalities if isinstance(node, exp.EQ)]
    keyed = {
        id(node): pair for node in strict or equalities if (pair := equality(left, right, node))
    }
    rest = [node for node in conditions if id(node) not in keyed]
    sides = env.compiler(left), env.compiler(right)
    if how in ("left", "right", "semi", "anti"):
        # A condition on the side that may go unmatched filters that side.
        index, own, other = (0, left, right) if how == "right" else (1, right, left)
        local = [node for node in rest if _names_only(own, other, node)]
        keep_where(sides[index], local)
        rest = [node for node in rest if not any(node is other for other in local)]

    left_on: list[str] = []
    right_on: list[str] = []
    for pair in keyed.values():
        values = [side.stored_value(node) for side, node in zip(sides, pair, strict=True)]
        dtype = comparison_type([value.dtype for value in values], "=")
        for side, value, keys in zip(sides, values, (left_on, right_on), strict=True):
            key = side.store(cast(side, value, dtype))
            # Polars wants each key once.
            keys.append(side.add(pl.col(key).alias("again")) if key in keys else key)

    both = Relation(pl.LazyFrame(), (*left.columns, *right.columns))
    columns = left.columns if how in ("semi", "anti") else both.columns
    a, b = sides[0].frame, sides[1].frame
    if how != "inner" and (rest or not keyed):
        equal = pl.Expr.eq if strict else pl.Expr.eq_missing
        tests = [equal(pl.col(x), pl.col(y)) for x, y in zip(left_on, right_on, strict=True)]
        compiler = env.compiler(both)
        compiler.inline = True
        with compiler.only_where(pl.all_horizontal(True, *tests)):
            residual = compiler.predicate(connect(compiler, rest or [exp.true()]))
        return Relation(_join_where(a, b, how, [*tests, residual]), columns)
    if keyed:
        frame = a.join(
            b, left_on=left_on, right_on=right_on, how=how, nulls_equal=not strict, coalesce=False
        )
    else:
        frame = a.join(b, how="cross")
    compiler = env.compiler(Relation(frame, columns))
    keep_where(compiler, rest)
    return Relation(compiler.frame, columns)


def _join_where(a: pl.LazyFrame, b: pl.LazyFrame, how: How, tests: list[pl.Expr]) -> pl.LazyFrame:
    if how != "semi" and how != "anti":
        return a.join_where(b, *tests, how=how)
    row, mark = new_id(), new_id()
    pairs = a.with_row_index(row).join_where(b.with_row_index(mark), *tests, how="left")
    if how == "anti":
        return pairs.filter(pl.col(mark).is_null())
    return pairs.filter(pl.col(mark).is_not_null()).unique(row)


def join_using(
    env: Environment, left: Relation, right: Relation, how: How, names: Sequence[str]
) -> Relation:
    """The join on equal columns, which then appear once and first."""
    pairs = [(_shared(left, name), _shared(right, name)) for name in names]
    joined = join(
        env, left, right, how, [exp.EQ(this=a.node(), expression=b.node()) for a, b in pairs]
    )
    compiler, merged = env.compiler(joined), []
    for a, b in pairs:
        column = b if how == "right" else a
        if how == "full":
            x, y = unify(compiler, [a.value, b.value], "USING")
            column = Column(
                a.name, compiler.store(Value(pl.coalesce(x.expr, y.expr), x.dtype)), x.dtype
            )
        merged.append(replace(column, table=""))
    used = {column for pair in pairs for column in pair}
    others = (replace(c, hidden=True) if c in used else c for c in joined.columns)
    return Relation(compiler.frame, (*merged, *others))


def _shared(side: Relation, name: str) -> Column:
    if match := resolve(side.columns, exp.column(name)):
        return match[0]
    raise DefinitionError(f"The column {name!r} of USING is not on both sides of the join")

"""UPDATE and DELETE.

A statement that is a plain expression over the row goes to `update_where` or `delete_where`,
which conflict only with writes that could match. Any other runs as a query inside `modify`.
"""

import polars as pl
from sqlglot import exp

from lakehouse.errors import DataError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.conditionals import connect, keep_where
from lakehouse.sql.expressions.scope import Relation
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.select import conditions
from lakehouse.sql.refusals import allow_only
from lakehouse.sql.statements.assignments import assignments, key_is_fixed
from lakehouse.sql.statements.target import Target
from lakehouse.sql.values.stage import Value
from lakehouse.write.committing import WriteResult


def update(env: Environment, node: exp.Expr) -> WriteResult:
    allow_only(node, "this", "expressions", "where", "with_", "hint")
    target = Target.of(env, node.this)

    def new_values(compiler: Compiler, relation: Relation) -> dict[str, Value]:
        values = assignments(target, compiler, relation.columns, node.expressions)
        for name in values.keys() & target.key:
            raise DataError(key_is_fixed(name))
        return values

    if plain := _plain_predicate(target, node):
        compiler, predicate = plain
        values = new_values(compiler, target.as_stored())
        if not compiler.extended:
            # Every value is written, so the first can raise the faults of all.
            exprs = {name: compiler.checked(value) for name, value in values.items()}
            return target.table.update_where(predicate, exprs)

    def plan(rows: pl.LazyFrame) -> tuple[pl.LazyFrame, None]:
        relation, compiler = _matching(target, node, rows)
        # Whole rows, since the table would look up the rest of partial ones by key.
        return compiler.select(relation.values() | new_values(compiler, relation)), None

    return target.table.modify(plan)


def delete(env: Environment, node: exp.Expr) -> WriteResult:
    allow_only(node, "this", "where", "with_", "hint")
    target = Target.of(env, node.this)
    if plain := _plain_predicate(target, node):
        return target.table.delete_where(plain[1])

    def plan(rows: pl.LazyFrame) -> tuple[None, pl.LazyFrame]:
        relation, compiler = _matching(target, node, rows)
        return None, compiler.select(target.key_values(relation))

    return target.table.modify(plan)


def _plain_predicate(target: Target, node: exp.Expr) -> tuple[Compiler, pl.Expr] | None:
    """The WHERE clause, if it needs no other rows and cannot fail."""
    if node.find(exp.Query):
        return None
    compiler = Compiler(target.as_stored(), target.env.clock)
    predicate = connect(compiler, conditions(node, "where") or [exp.true()])
    # The table also tries a predicate on rows that were replaced, where a fault must not count.
    return None if compiler.extended or compiler.faults else (compiler, predicate.expr)


def _matching(target: Target, node: exp.Expr, rows: pl.LazyFrame) -> tuple[Relation, Compiler]:
    relation = target.reading(rows)
    compiler = target.env.compiler(relation)
    keep_where(compiler, conditions(node, "where"))
    return relation, compiler

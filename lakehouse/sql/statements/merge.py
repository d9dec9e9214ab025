"""MERGE INTO, which reads as little of its target as it can: no rows, some keys' rows, or all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl
from sqlglot import exp

from lakehouse.errors import DataError
from lakehouse.read.lookup import distinct
from lakehouse.sql.expressions.conditionals import conjuncts
from lakehouse.sql.expressions.scope import Relation, referenced, resolve
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.joins import equality
from lakehouse.sql.queries.sources import source
from lakehouse.sql.refusals import allow_only
from lakehouse.sql.statements.merge_clauses import Clauses, Sides, clauses_of, is_star
from lakehouse.sql.statements.merge_join import changes
from lakehouse.sql.statements.target import Target
from lakehouse.sql.values.stage import Value
from lakehouse.write.committing import WriteResult


def merge(env: Environment, node: exp.Expr) -> WriteResult:
    allow_only(node, "this", "using", "on", "whens", "with_")
    target, clauses = Target.of(env, node.this), clauses_of(node)
    on, using = list(conjuncts(node.args["on"])), node.args["using"]

    def by_join(given: Relation | None, keys: pl.DataFrame | None = None) -> WriteResult:
        def plan(rows: pl.LazyFrame) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
            stored = target.reading(rows)
            return changes(Sides(target, stored, given or source(env, using)), on, clauses)

        return target.table.modify(plan, keys)

    given = source(env, using)
    if target.name.lower() in env.scans:
        # The source reads the target, so each attempt plans it on the rows that it depends on.
        return by_join(None)
    # Read once, so that the keys and the join see the same rows.
    given = replace(given, frame=given.frame.collect().lazy())
    has_subquery = any(node.args[part].find(exp.Query) for part in ("on", "whens"))
    if has_subquery or "NOT MATCHED BY SOURCE" in clauses:
        return by_join(given)
    sides = Sides(target, Relation.of(pl.LazyFrame(schema=target.schema), target.alias), given)
    if (keys := _keys(sides, on)) is None:
        return by_join(given)
    whole_keys = keys.drop_nulls()
    if (
        len(on) == keys.width
        and _ignores_stored_values(sides, clauses)
        and distinct(whole_keys).height == keys.height
    ):
        # A bad value counts only in a row that its clause applies to, which the join can tell.
        with suppress(DataError):
            return _without_reading(sides, keys, clauses)
    return by_join(given, whole_keys)


def _keys(sides: Sides, on: Sequence[exp.Expr]) -> pl.DataFrame | None:
    """The key that each source row can match, if ON equates each key column with the source."""
    target, stored = sides.target, sides.stored
    compiler, keys = target.env.compiler(sides.given), {}
    for pair in filter(None, (equality(stored, sides.given, node) for node in on)):
        match = resolve(stored.columns, pair[0]) if isinstance(pair[0], exp.Column) else None
        if match and match[0].name in target.key:
            value, dtype = compiler.value(pair[1]), match[0].dtype
            # Through any other cast, several stored keys could equal one given value.
            if value.dtype == dtype or (value.dtype.is_integer() and dtype.is_integer()):
                keys[match[0].name] = Value(value.expr.cast(dtype, strict=False), dtype)
    return compiler.select(keys).collect() if len(keys) == len(target.key) else None


def _ignores_stored_values(sides: Sides, clauses: Clauses) -> bool:
    """Whether the clauses are a plain upsert, or only set columns from the source."""
    whens = [when for whens in clauses.values() for when in whens]
    if "MATCHED" not in clauses or any(when.args.get("condition") for when in whens):
        return False
    actions, columns = [when.args["then"] for when in whens], sides.stored.columns

    def sets_from_source(node: exp.Expr) -> bool:
        match = resolve(columns, node.this) if isinstance(node.this, exp.Column) else None
        is_whole_column = isinstance(node, exp.EQ) and match is not None and not match[1]
        return is_whole_column and not referenced(columns, node.expression)

    return all(map(is_star, actions)) or (
        [type(action) for action in actions] == [exp.Update]
        and all(map(sets_from_source, actions[0].expressions))
    )


def _without_reading(sides: Sides, keys: pl.DataFrame, clauses: Clauses) -> WriteResult:
    """Write each source row as if it matched. `keys` are theirs, distinct and not null."""
    table, given = sides.target.table, sides.given
    frame = given.frame.with_columns(
        keys[column.name].alias(column.id) for column in sides.stored.columns if column.name in keys
    )
    compiler = sides.target.env.compiler(Relation(frame, (*sides.stored.columns, *given.columns)))
    [when] = clauses["MATCHED"]
    rows = compiler.select(sides.updated(compiler, when.args["then"])).collect()
    if "NOT MATCHED" in clauses:
        # Unlike `upsert`, this applies whatever the stored precombine values are.
        return table.modify(lambda _: (rows, None), keys=[])
    result = table.update(rows, missing="ignore")
    return replace(result, rows=result.rows - result.skipped, skipped=0)

"""Any MERGE: one join of source and target, then each row's first clause that holds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl
from sqlglot import exp

from lakehouse.errors import DataError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.scope import Relation
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.joins import How, join
from lakehouse.sql.refusals import shorten
from lakehouse.sql.statements.merge_clauses import Clauses, Kind, Sides
from lakehouse.sql.values.stage import Value, new_id

# Columns of the join that are null where that side has no row. The second is a position.
_STORED, _GIVEN = new_id(), new_id()


def changes(
    sides: Sides, on: Sequence[exp.Expr], clauses: Clauses
) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
    """The rows to write and the keys to delete."""
    target, stored, given = sides.target, sides.stored, sides.given
    hows: tuple[tuple[How, How], ...] = (("inner", "right"), ("left", "full"))
    joined = join(
        target.env,
        replace(stored, frame=stored.frame.with_columns(pl.lit(True).alias(_STORED))),
        replace(given, frame=given.frame.with_row_index(_GIVEN)),
        hows["NOT MATCHED BY SOURCE" in clauses]["NOT MATCHED" in clauses],
        on,
    ).frame.collect()

    position = {_GIVEN: Value(pl.col(_GIVEN), pl.UInt32())}
    puts, inserts, deletes = [], [], []
    for kind, whens in clauses.items():
        rows = _rows(sides, joined, kind, whens)
        for action, compiler in _rows_by_clause(target.env, rows, whens):
            if isinstance(action, exp.Insert):
                inserts.append(compiler.select(sides.inserted(compiler, action) | position))
            elif isinstance(action, exp.Update):
                puts.append(compiler.select(stored.values() | sides.updated(compiler, action)))
            else:
                deletes.append(compiler.select(sides.key))
    if inserts:
        # Of new rows with one key the last is kept, so the greatest precombine value goes last.
        order = [*target.table.precombine, _GIVEN]
        puts.append(pl.concat(inserts, how="vertical_relaxed").sort(order).drop(_GIVEN))
    put, delete = (
        pl.concat(f, how="vertical_relaxed").collect() if f else None for f in (puts, deletes)
    )
    return put, delete


def _rows(sides: Sides, joined: pl.DataFrame, kind: Kind, whens: Sequence[exp.When]) -> Relation:
    not_stored, not_given = pl.col(_STORED).is_null(), pl.col(_GIVEN).is_null()
    if kind == "NOT MATCHED":
        return Relation(joined.lazy().filter(not_stored), sides.given.columns)
    if kind == "NOT MATCHED BY SOURCE":
        return Relation(joined.lazy().filter(not_given), sides.stored.columns)
    rows = _matched_once(sides, joined.remove(not_stored | not_given), whens[0])
    return Relation(rows.lazy(), (*sides.stored.columns, *sides.given.columns))


def _matched_once(sides: Sides, rows: pl.DataFrame, first: exp.When) -> pl.DataFrame:
    keys = rows.select(value.expr for value in sides.key.values())
    if keys.n_unique() == keys.height:
        return rows
    if not isinstance(first.args["then"], exp.Update) and not first.args.get("condition"):
        return rows.unique(keys.columns)
    twice = keys.filter(keys.is_duplicated()).row(0)
    raise DataError(
        f"MERGE matched the row of {sides.target.name!r} with the key "
        f"{shorten(', '.join(map(repr, twice)))} to more than one source row"
    )


def _rows_by_clause(
    env: Environment, rows: Relation, whens: Sequence[exp.When]
) -> Iterator[tuple[exp.Expr, Compiler]]:
    """Each clause's action, with the rows that meet its condition and no earlier one."""
    for when in whens:
        chosen = rows
        if condition := when.args.get("condition"):
            compiler = env.compiler(rows)
            holds = pl.col(compiler.store(compiler.condition(condition)))
            chosen = replace(rows, frame=compiler.frame.filter(holds))
            rows = replace(rows, frame=compiler.frame.remove(holds))
        yield when.args["then"], env.compiler(chosen)

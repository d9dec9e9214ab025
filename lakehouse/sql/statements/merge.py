"""MERGE INTO: one join of source and target, then each row's first clause that holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl
from sqlglot import exp

from lakehouse.errors import DataError, DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.conditionals import conjuncts
from lakehouse.sql.expressions.scope import Column, Relation, resolve
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.joins import How, equality, join
from lakehouse.sql.queries.sources import source
from lakehouse.sql.refusals import allow_only, excerpt, shorten, unsupported
from lakehouse.sql.statements.target import Target
from lakehouse.sql.values.stage import Value, new_id
from lakehouse.write.committing import WriteResult

Kind = Literal["MATCHED", "NOT MATCHED", "NOT MATCHED BY SOURCE"]


@dataclass(frozen=True)
class _Sides:
    target: Target
    stored: Relation
    given: Relation


def merge(env: Environment, node: exp.Expr) -> WriteResult:
    allow_only(node, "this", "using", "on", "whens", "with_")
    target = Target.of(env, node.this)
    clauses = _clauses(node)
    on = list(conjuncts(node.args["on"]))
    given = source(env, node.args["using"])
    reads_target = target.name.lower() in env.scans
    keys = None
    if not reads_target:
        # Read once, so that the keys and the join see the same rows.
        given = replace(given, frame=given.frame.collect().lazy())
        in_subquery = any(part.find(exp.Query) for part in (node.args["on"], node.args["whens"]))
        if "NOT MATCHED BY SOURCE" not in clauses and not in_subquery:
            keys = _keys(target, given, on)

    def plan(rows: pl.LazyFrame) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
        current = target.reading(rows)
        fresh = source(current, node.args["using"]) if reads_target else given
        return _changes(_Sides(target, target.relation(rows), fresh), on, clauses)

    return target.table.modify(plan, keys)


def _clauses(node: exp.Expr) -> dict[Kind, list[exp.When]]:
    whens = node.args.get("whens")
    if not (node.args.get("on") and whens and whens.expressions):
        raise DefinitionError("MERGE needs ON and at least one WHEN clause")
    clauses: dict[Kind, list[exp.When]] = {}
    for when in whens.expressions:
        kind: Kind = "MATCHED" if when.args.get("matched") else "NOT MATCHED"
        kind = "NOT MATCHED BY SOURCE" if when.args.get("source") else kind
        action = when.args["then"]
        changes = isinstance(action, exp.Update) or action.name.upper() == "DELETE"
        if not (isinstance(action, exp.Insert) if kind == "NOT MATCHED" else changes):
            raise unsupported(f"WHEN {kind} THEN {excerpt(action)}")
        earlier = clauses.setdefault(kind, [])
        if earlier and not earlier[-1].args.get("condition"):
            raise DefinitionError(f"Only the last WHEN {kind} clause may have no condition")
        earlier.append(when)
    return clauses


def _keys(target: Target, given: Relation, on: Sequence[exp.Expr]) -> pl.DataFrame | None:
    """The keys that can match, if ON equates each key column with the source."""
    stored = target.relation(pl.LazyFrame(schema=target.schema))
    compiler, keys = target.env.compiler(given), {}
    for pair in filter(None, (equality(stored, given, node) for node in on)):
        match = resolve(stored.columns, pair[0]) if isinstance(pair[0], exp.Column) else None
        if match and match[0].name in target.table.primary_key:
            value, dtype = compiler.value(pair[1]), match[0].dtype
            # Through any other cast, several stored keys could equal one given value.
            if value.dtype == dtype or (value.dtype.is_integer() and dtype.is_integer()):
                keys[match[0].name] = pl.col(compiler.store(value)).cast(dtype, strict=False)
    if len(keys) < len(target.table.primary_key):
        return None
    return (
        compiler.frame.select(key.alias(name) for name, key in keys.items()).drop_nulls().collect()
    )


def _changes(
    sides: _Sides, on: Sequence[exp.Expr], clauses: dict[Kind, list[exp.When]]
) -> tuple[pl.DataFrame | None, pl.DataFrame | None]:
    """The rows to write and the keys to delete."""
    target, stored, given = sides.target, sides.stored, sides.given
    stored_row, given_row = new_id(), new_id()
    hows: tuple[tuple[How, How], ...] = (("inner", "right"), ("left", "full"))
    joined = join(
        target.env,
        replace(stored, frame=stored.frame.with_columns(pl.lit(True).alias(stored_row))),
        replace(given, frame=given.frame.with_row_index(given_row)),
        hows["NOT MATCHED BY SOURCE" in clauses]["NOT MATCHED" in clauses],
        on,
    ).frame.collect()
    is_stored, is_given = pl.col(stored_row).is_not_null(), pl.col(given_row).is_not_null()
    key = [column for column in stored.columns if column.name in target.table.primary_key]

    puts, deletes = [], []
    for kind, whens in clauses.items():
        if kind == "MATCHED":
            rows = _matched_once(joined.filter(is_stored & is_given), key, whens, target)
            relation = Relation(rows.lazy(), (*stored.columns, *given.columns))
        elif kind == "NOT MATCHED":
            relation = Relation(joined.lazy().filter(~is_stored), given.columns)
        else:
            relation = Relation(joined.lazy().filter(~is_given), stored.columns)
        inserts = []
        for when, compiler in zip(whens, _rows_by_clause(target.env, relation, whens), strict=True):
            action = when.args["then"]
            if isinstance(action, exp.Insert):
                inserts.append(_whole_rows(compiler, _inserted(sides, compiler, action), given_row))
            elif isinstance(action, exp.Update):
                puts.append(_whole_rows(compiler, _updated(sides, compiler, action, key), None))
            else:
                deletes.append(compiler.frame.select(pl.col(c.id).alias(c.name) for c in key))
        if inserts:
            # Of new rows with one key the last is kept, so the greatest precombine value goes last.
            order = [*target.table.precombine, given_row]
            puts.append(pl.concat(inserts, how="vertical_relaxed").sort(order).drop(given_row))
    put, delete = (
        pl.concat(f, how="vertical_relaxed").collect() if f else None for f in (puts, deletes)
    )
    return put, delete


def _matched_once(
    rows: pl.DataFrame, key: Sequence[Column], whens: Sequence[exp.When], target: Target
) -> pl.DataFrame:
    keys = rows.select(column.id for column in key)
    if keys.n_unique() == keys.height:
        return rows
    [first, *_] = whens
    if not isinstance(first.args["then"], exp.Update) and not first.args.get("condition"):
        return rows.unique(keys.columns)
    twice = keys.filter(keys.is_duplicated()).row(0)
    raise DataError(
        f"MERGE matched the row of {target.name!r} with the key "
        f"{shorten(', '.join(map(repr, twice)))} to more than one source row"
    )


def _rows_by_clause(
    env: Environment, relation: Relation, whens: Sequence[exp.When]
) -> list[Compiler]:
    """For each clause, the rows that meet its condition and no earlier one."""
    compiler, compilers = env.compiler(relation), []
    for when in whens:
        condition = when.args.get("condition") or exp.true()
        holds = pl.col(compiler.store(compiler.condition(condition))).fill_null(False)
        compilers.append(env.compiler(replace(relation, frame=compiler.frame.filter(holds))))
        compiler = env.compiler(replace(relation, frame=compiler.frame.filter(~holds)))
    return compilers


def _whole_rows(compiler: Compiler, values: dict[str, Value], extra: str | None) -> pl.LazyFrame:
    ids = {name: compiler.store(value) for name, value in values.items()}
    columns = [pl.col(stored).alias(name) for name, stored in ids.items()]
    return compiler.frame.select(*columns, *([extra] if extra else []))


def _from_source(sides: _Sides, compiler: Compiler) -> dict[str, Value]:
    """`*`: each column from the source column of its name."""
    values = {}
    for name in sides.target.schema:
        match = resolve(sides.given.columns, exp.column(name))
        if match is None or match[0] not in compiler.columns:
            raise DefinitionError(f"MERGE with * needs the column {name!r} from the source")
        values[name] = sides.target.stored(compiler, match[0].value, name)
    return values


def _updated(
    sides: _Sides, compiler: Compiler, action: exp.Update, key: Sequence[Column]
) -> dict[str, Value]:
    allow_only(action, "expressions")
    if action.expressions == [exp.Star()]:
        values = _from_source(sides, compiler)
    else:
        values = sides.target.assignments(compiler, sides.stored.columns, action.expressions)
    for column in key:
        if new := values.pop(column.name, None):
            message = f"The key column {column.name!r} cannot be updated: delete and insert the row"
            compiler.fail(message, new.expr.ne_missing(pl.col(column.id)))
    return {c.name: values.get(c.name, c.value) for c in sides.stored.columns}


def _inserted(sides: _Sides, compiler: Compiler, action: exp.Insert) -> dict[str, Value]:
    allow_only(action, "this", "expression")
    target = sides.target
    if action.this == exp.Star():
        return _from_source(sides, compiler)
    listed = [column.name for column in action.this.expressions] if action.this else []
    names = target.columns(listed) or list(target.schema)
    nodes = action.expression.expressions if action.expression else []
    if len(nodes) != len(names):
        raise DefinitionError(f"INSERT in MERGE gives {len(nodes)} values for {len(names)} columns")
    values = {n: target.value(compiler, node, n) for n, node in zip(names, nodes, strict=True)}
    return {name: values.get(name) or target.default(name) for name in target.schema}

"""The FROM clause."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.calls import function_name
from lakehouse.sql.expressions.conditionals import conjuncts
from lakehouse.sql.expressions.scope import Relation, path_of
from lakehouse.sql.functions.registry import check_count
from lakehouse.sql.queries import versions
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.generators import generate
from lakehouse.sql.queries.joins import How, equality, join, join_using
from lakehouse.sql.refusals import MAX_SOURCES, allow_only, excerpt, too_large, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.workspace import View, table_name

_HOW: dict[str, How] = {
    **dict.fromkeys(("", "INNER", "CROSS"), "inner"),
    **dict.fromkeys(("LEFT", "LEFT OUTER"), "left"),
    **dict.fromkeys(("RIGHT", "RIGHT OUTER"), "right"),
    **dict.fromkeys(("FULL", "FULL OUTER"), "full"),
    **dict.fromkeys(("SEMI", "LEFT SEMI"), "semi"),
    **dict.fromkeys(("ANTI", "LEFT ANTI"), "anti"),
}


def from_clause(env: Environment, select: exp.Select, where: Sequence[exp.Expr]) -> Relation:
    """The rows before WHERE, whose equalities only serve as keys for joins that have none."""
    clause = select.args.get("from_")
    relation = source(env, clause.this) if clause else Relation.one_row()
    relation = _join_all(env, relation, select.args.get("joins") or [], where)
    for lateral in select.args.get("laterals") or []:
        relation = _lateral(env, relation, lateral)
    return relation


def source(env: Environment, node: exp.Expr) -> Relation:
    """A table, view, frame, table function, VALUES list or query, under its alias."""
    if next(env.sources_read) > MAX_SOURCES:
        raise too_large("tables and subqueries", MAX_SOURCES)
    name = ""
    if isinstance(node, exp.Table):
        allow_only(node, "this", "db", "catalog", "alias", "version", "joins")
        relation = (
            _table(env, node)
            if isinstance(node.this, exp.Identifier)
            else _function(env, node.this)
        )
        name = node.name
    elif isinstance(node, exp.Subquery) and _is_bracketed_join(node):
        allow_only(node, "this", "alias", "joins")
        relation = source(env, node.this)
        if node.alias:
            relation = replace(relation, columns=tuple(c for c in relation.columns if not c.hidden))
    elif isinstance(node, exp.Subquery | exp.Values):
        relation = env.query(node)
    else:
        raise unsupported(f"{excerpt(node)} in FROM")
    if node.args.get("alias") or name:
        relation = relation.aliased(node.alias or name, node.alias_column_names)
    return _join_all(env, relation, node.args.get("joins") or [], [])


def _is_bracketed_join(node: exp.Subquery) -> bool:
    inner = node.this
    if isinstance(inner, exp.Subquery | exp.Values):
        return bool(inner.args.get("joins") or inner.alias) or (
            isinstance(inner, exp.Subquery) and _is_bracketed_join(inner)
        )
    return isinstance(inner, exp.Table)


def _table(env: Environment, node: exp.Table) -> Relation:
    name = table_name(path_of(node))
    key = name.lower()
    local = env.is_view(path_of(node))
    if version := node.args.get("version"):
        if local:
            raise unsupported(f"Time travel on {name!r}, which is not a table,")
        return Relation.of(env.workspace.table(name).scan(as_of=versions.as_of(env, version)))
    if not local:
        if key not in env.scans:
            env.scans[key] = env.workspace.table(name).scan()
        return Relation.of(env.scans[key])
    if key in env.common_tables:
        return expand(*env.common_tables[key])
    if key in env.frames:
        return Relation.of(env.frames[key].rows)
    return expand(env.workspace.views[key], replace(env, common_tables={}))


def expand(view: View, env: Environment) -> Relation:
    own = replace(env, frames=view.frames, clock=replace(env.clock, zone=view.zone))
    return own.query(view.query).aliased(view.name, view.columns)


def _function(env: Environment, call: exp.Expr) -> Relation:
    name, arguments = function_name(call), call.expressions
    if name == "hudi_table_changes":
        return Relation.of(versions.table_changes(env, arguments))
    if name == "hudi_query":
        return Relation.of(versions.query_view(env, arguments))
    if name == "range":
        check_count(name, len(arguments), 1, 3)
        bounds = [env.constant(node, "An argument of range", t.BIGINT) for node in arguments]
        if None in bounds or bounds[2:] == [0]:
            raise DefinitionError("range needs numbers, and a step other than 0")
        numbers = range(*bounds)
        ids = pl.int_range(numbers.start, numbers.stop, numbers.step)
        return Relation.of(pl.LazyFrame().select(id=ids))
    compiler = env.compiler(Relation.one_row())
    columns = generate(compiler, call, "", ())
    return Relation(compiler.frame, columns)


def _lateral(env: Environment, relation: Relation, node: exp.Lateral) -> Relation:
    allow_only(node, "this", "view", "outer", "alias")
    if isinstance(node.this, exp.Query):
        raise unsupported("A LATERAL subquery")
    compiler = env.compiler(relation)
    outer = bool(node.args.get("outer"))
    columns = generate(compiler, node.this, node.alias, node.alias_column_names, outer)
    return Relation(compiler.frame, (*relation.columns, *columns))


def _join_all(
    env: Environment, left: Relation, joins: Sequence[exp.Join], where: Sequence[exp.Expr]
) -> Relation:
    if any(node.side in ("RIGHT", "FULL") for node in joins):
        # Filtering early would turn matched rows into unmatched ones.
        where = []
    for node in joins:
        allow_only(node, "this", "on", "using", "side", "kind", "method")
        kind = f"{node.side} {node.kind}".strip()
        if kind not in _HOW or node.method not in ("", "NATURAL"):
            raise unsupported(f"{node.method} {kind} JOIN".strip())
        how, on = _HOW[kind], [c for c in conjuncts(node.args.get("on")) if c != exp.true()]
        if isinstance(node.this, exp.Lateral) and how == "inner" and not on:
            left = _lateral(env, left, node.this)
            continue
        right = source(env, node.this)
        names = [name.name for name in node.args.get("using") or []]
        if node.method:
            shared = {column.name.lower() for column in right.columns if not column.hidden}
            names = [c.name for c in left.columns if not c.hidden and c.name.lower() in shared]
        if names:
            left = join_using(env, left, right, how, names)
        else:
            keys = [c for c in where if equality(left, right, c)] if how == "inner" else []
            left = join(env, left, right, how, [*on, *keys])
    return left

"""One SELECT, clause by clause in the order in which they apply."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions import Compiler
from lakehouse.sql.expressions.calls import function_name
from lakehouse.sql.expressions.conditionals import conjuncts, keep_where
from lakehouse.sql.expressions.scope import Column, Relation, UnknownColumnError, referenced
from lakehouse.sql.queries import ordering
from lakehouse.sql.queries.environment import Environment
from lakehouse.sql.queries.generators import GENERATORS, generate
from lakehouse.sql.queries.grouping import find_aggregates, group
from lakehouse.sql.queries.items import Item, select_items
from lakehouse.sql.queries.joins import equality, join
from lakehouse.sql.queries.sources import from_clause
from lakehouse.sql.queries.subqueries import domain_of
from lakehouse.sql.queries.windows import find_windows, window_value
from lakehouse.sql.refusals import allow_only

_CLAUSES = (
    *("with_", "hint", "distinct", "expressions", "from_", "joins", "laterals", "where"),
    *("group", "having", "windows", "qualify", *ordering.ENDINGS),
)


def plan_select(env: Environment, select: exp.Select, outer: Compiler | None) -> Relation:
    allow_only(select, *_CLAUSES)
    try:
        return _plan(env, select, outer, nested=False)
    except UnknownColumnError as error:
        # A needless correlation is costly, so deeper names count only once one proves to be outer.
        if outer is None or not referenced(outer.columns, error.node):
            raise
    return _plan(env, select, outer, nested=True)


def _plan(env: Environment, select: exp.Select, outer: Compiler | None, nested: bool) -> Relation:
    where, having, qualify = (conditions(select, key) for key in ("where", "having", "qualify"))
    relation = from_clause(env, select, where)
    domain = None if outer is None else domain_of(outer, select, relation, nested)
    if domain is not None:
        keys = [node for node in where if equality(relation, domain, node)]
        relation = join(env, relation, domain, "inner", keys)
    links = domain.links if domain else ()
    linked = [inner_id for _, inner_id in links]
    compiler = env.compiler(relation)
    keep_where(compiler, where)

    items = select_items(select, relation.columns)
    aliases = {item.name.lower(): item.node for item in items if item.aliases}
    named = {window.name.lower(): window for window in select.args.get("windows") or []}
    late = [*(item.node for item in items), *qualify, *ordering.order_terms(select)]
    roots = [*late, *having, *named.values()]
    if select.args.get("group") or having or any(any(find_aggregates(root)) for root in roots):
        group(compiler, select.args.get("group"), items, roots, domain)
    compiler.aliases = dict(aliases)
    keep_where(compiler, having)
    compiler.aliases = {}
    for window in (window for root in late for window in find_windows(root)):
        compiler.known[id(window)] = window_value(compiler, window, named, linked)

    outputs = _project(compiler, items)
    keep_where(compiler, qualify)
    if distinct := select.args.get("distinct"):
        allow_only(distinct)
        compiler.frame = compiler.frame.unique(list({*linked, *(c.id for c in outputs)}))
        stored = (item.node for item in items if id(item.node) in compiler.known)
        compiler.grouped = {compiler.key(node): compiler.known[id(node)] for node in stored}
    frame = ordering.finish(compiler, select, outputs, linked)
    ids = dict.fromkeys([*(column.id for column in outputs), *linked])
    return Relation(frame.select(list(ids)), tuple(outputs), links)


def conditions(statement: exp.Expr, clause: str) -> list[exp.Expr]:
    """The operands of the AND in a WHERE, HAVING or QUALIFY clause."""
    node = statement.args.get(clause)
    return list(conjuncts(node.this if node else None))


def _project(compiler: Compiler, items: Sequence[Item]) -> list[Column]:
    """Compute the items in order. Each may name the aliases before it."""
    outputs: list[Column] = []
    for item in items:
        if function_name(item.node) in GENERATORS:
            outputs += generate(compiler, item.node, "", item.aliases)
            continue
        if len(item.aliases) > 1:
            raise DefinitionError(f"One value cannot have the names {', '.join(item.aliases)}")
        value = compiler.stored_value(item.node)
        outputs.append(Column(item.name, compiler.store(value), value.dtype))
        compiler.known[id(item.node)] = replace(value, expr=pl.col(outputs[-1].id))
        if item.aliases:
            compiler.aliases[item.name.lower()] = item.node
    return outputs

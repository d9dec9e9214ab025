"""The walk over an expression's syntax tree, and the meaning of the names in it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.literals import read_literal
from lakehouse.sql.expressions.scope import Column, Relation, UnknownColumnError, path_of, resolve
from lakehouse.sql.functions import FUNCTIONS, Call
from lakehouse.sql.functions.collections import field
from lakehouse.sql.refusals import (
    MAX_EXPRESSION_DEPTH,
    MAX_EXPRESSION_PARTS,
    excerpt,
    too_large,
    unsupported,
)
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast, coerce
from lakehouse.sql.values.stage import Clock, Stage, Value, literal

Handler = TypeVar("Handler", bound=Callable[..., Value])
Subqueries = Callable[["Compiler", exp.Expr], Value]

_HANDLERS: dict[type[exp.Expr], Callable[..., Value]] = {}
# Most operations repeat their operands, so an expression would grow exponentially with its
# height. Past this height it becomes a column. These operations use each operand once.
_MAX_HEIGHT = 2
_MAX_INLINE_HEIGHT = 6
_LINEAR = (
    *(exp.Paren, exp.And, exp.Or, exp.Not, exp.Is),
    *(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE),
)


def handles(*kinds: type[exp.Expr]) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class Compiler(Stage):
    """Compiles expressions over the rows of a relation."""

    def __init__(
        self, relation: Relation, clock: Clock, subqueries: Subqueries | None = None
    ) -> None:
        super().__init__(relation.frame, clock)
        self.columns = relation.columns
        self.subqueries = subqueries
        # Values that were computed beforehand, such as aggregates, by the `id` of their node.
        self.known: dict[int, Value] = {}
        # The select list's aliases, which are tried after the columns.
        self.aliases: dict[str, exp.Expr] = {}
        # After GROUP BY or DISTINCT: the expressions that still exist, by their `key`.
        self.grouped: dict[Hashable, Value] | None = None
        # The frame before subqueries were joined to it. Starting each from it keeps the plan small.
        self.before_subqueries: pl.LazyFrame | None = None
        self._depth = self._height = self._parts = 0

    @classmethod
    def without_columns(cls, clock: Clock) -> "Compiler":
        return cls(Relation.one_row(), clock)

    def value(self, node: exp.Expr) -> Value:
        """The value in one of Spark's types."""
        value = self.stored_value(node)
        return cast(self, value, t.computable(value.dtype))

    def stored_value(self, node: exp.Expr) -> Value:
        """The value, which for a bare column keeps that column's own type."""
        if known := self.known.get(id(node)):
            return known
        if constant := read_literal(node):
            return literal(*constant)
        if self.grouped and (grouped := self.grouped.get(self.key(node))):
            return grouped
        if (handler := _HANDLERS.get(type(node))) is None:
            raise unsupported(f"The expression {excerpt(node)} ({type(node).__name__})")
        self._depth, self._parts = self._depth + 1, self._parts + 1
        if self._depth > MAX_EXPRESSION_DEPTH:
            raise too_large("levels of operators", MAX_EXPRESSION_DEPTH)
        if self._parts > MAX_EXPRESSION_PARTS:
            raise too_large("parts of expressions", MAX_EXPRESSION_PARTS)
        siblings, self._height = self._height, 0
        value = handler(self, node).folded()
        height = self._height + (not isinstance(node, _LINEAR))
        if value.is_constant or value.expr.meta.is_column():
            height = 0
        elif height > _MAX_HEIGHT and not self.inline:
            value, height = replace(value, expr=self.bind(value.expr)), 0
        elif height > _MAX_INLINE_HEIGHT:
            raise too_large("levels of operators in this condition", _MAX_INLINE_HEIGHT)
        self._depth, self._height = self._depth - 1, max(siblings, height)
        return value

    def condition(self, node: exp.Expr) -> Value:
        value = self.value(node)
        if value.dtype not in (t.BOOLEAN, t.NULL, t.STRING):
            raise DefinitionError(f"{excerpt(node)} is {t.type_name(value.dtype)}, not a condition")
        return cast(self, value, t.BOOLEAN)

    def constant(self, node: exp.Expr, construct: str, dtype: pl.DataType | None = None) -> Any:
        value = self.value(node)
        return self.settle(
            value if dtype is None else coerce(self, value, dtype, construct), construct
        )

    def call(self, name: str, values: Sequence[Value]) -> Value:
        return FUNCTIONS[name](Call(name, self), values)

    def keep(self, condition: Value) -> None:
        super().keep(condition)
        self.before_subqueries = None

    def key(self, node: object) -> Hashable:
        """Equal for expressions that differ only in brackets, letter case or qualifiers."""
        if isinstance(node, list):
            return tuple(map(self.key, node))
        if not isinstance(node, exp.Expr):
            return node
        if isinstance(node, exp.Paren):
            return self.key(node.this)
        if isinstance(node, exp.Column) and (match := resolve(self.columns, node)):
            return (match[0].id, *(name.lower() for name in match[1]))
        if isinstance(node, exp.Identifier | exp.Anonymous):
            return node.key, node.name.lower(), self.key(node.expressions)
        if isinstance(node, exp.Query):
            return id(node)
        return node.key, *((name, self.key(part)) for name, part in node.args.items() if part)

    def holds(self, column: Column) -> bool:
        """Whether the column is still in the frame."""
        return self.grouped is None or column.distance != 0 or (column.id,) in self.grouped


def row_filter(condition: exp.Expr, relation: Relation, clock: Clock) -> pl.Expr:
    """The condition as one expression, which needs no added columns."""
    compiler = Compiler(relation, clock)
    compiler.inline = True
    return compiler.predicate(compiler.condition(condition))


@handles(exp.Column)
def _column(compiler: Compiler, node: exp.Column) -> Value:
    if node.is_star:
        raise unsupported(f"{excerpt(node)} inside an expression")
    path = path_of(node)
    match = resolve(compiler.columns, node)
    alias = path[0].lower()
    if (not match or not compiler.holds(match[0])) and alias in compiler.aliases:
        # While it is compiled, an alias cannot name itself.
        aliased = compiler.aliases.pop(alias)
        value = compiler.stored_value(aliased)
        compiler.aliases[alias] = aliased
        return reduce(field, path[1:], value)
    if not match:
        names = dict.fromkeys(column.name for column in compiler.columns)
        known = f"; there are {', '.join(list(names)[:20])}" if names else ""
        error = UnknownColumnError(f"There is no column {'.'.join(path)!r} here{known}")
        error.node = node
        raise error
    column, fields = match
    if not compiler.holds(column):
        raise DefinitionError(
            f"The column {column.name!r} must be in GROUP BY or inside an aggregate "
            "(with DISTINCT: in the select list)"
        )
    return reduce(field, fields, (compiler.grouped or {}).get((column.id,), column.value))

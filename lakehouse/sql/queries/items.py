"""The select list: stars spelled out, and a name for each item."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from sqlglot import ErrorLevel, exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.operators import ARITHMETIC, COMPARISONS
from lakehouse.sql.expressions.scope import Column, resolve
from lakehouse.sql.refusals import allow_only, excerpt
from lakehouse.sql.values import types as t

_SYMBOLS: dict[type[exp.Expr], str] = {**ARITHMETIC, **COMPARISONS, exp.And: "AND", exp.Or: "OR"}
# An unnamed item is named by its text, unless it has more parts than this.
_MAX_NAMED_PARTS = 100


@dataclass(frozen=True, eq=False)
class Item:
    node: exp.Expr
    name: str
    # The names given with AS. A generator takes several.
    aliases: tuple[str, ...] = ()


def select_items(select: exp.Select, columns: Sequence[Column]) -> list[Item]:
    items: list[Item] = []
    for node in select.expressions:
        if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
            items += _star(node, [column for column in columns if column.distance == 0])
        elif isinstance(node, exp.Alias):
            items.append(Item(node.this, node.alias, (node.alias,)))
        elif isinstance(node, exp.Aliases):
            items.append(Item(node.this, "", tuple(alias.name for alias in node.expressions)))
        elif sum(1 for _ in node.walk()) > _MAX_NAMED_PARTS:
            items.append(Item(node, f"col{len(items) + 1}"))
        else:
            items.append(Item(node, _name(node)))
    if not items:
        raise DefinitionError("The select list has no columns")
    return items


def _star(node: exp.Expr, columns: Sequence[Column]) -> list[Item]:
    star = node if isinstance(node, exp.Star) else node.this
    allow_only(star, "except_")
    owner = node.text("table")
    chosen = [c for c in columns if (c.table.lower() == owner.lower() if owner else not c.hidden)]
    # As in Spark, the columns of USING come first.
    chosen.sort(key=lambda column: not column.hidden)
    if owner and not chosen:
        return _struct_star(node, columns)
    for name in star.args.get("except_") or []:
        match = resolve(chosen, name) if isinstance(name, exp.Column) else None
        if match is None or match[1]:
            raise DefinitionError(f"{excerpt(name)} in EXCEPT is not one of the columns")
        chosen.remove(match[0])
    return [Item(column.node(), column.name) for column in chosen]


def _struct_star(node: exp.Expr, columns: Sequence[Column]) -> list[Item]:
    allow_only(node.this)
    match = resolve(columns, exp.column(node.text("table"), table=node.text("db") or None))
    if match is None or match[1] or not isinstance(match[0].dtype, pl.Struct):
        raise DefinitionError(f"{excerpt(node)} names no table and no struct column")
    return [
        Item(exp.Dot(this=match[0].node(), expression=exp.to_identifier(name)), name)
        for name in t.fields_of(match[0].dtype)
    ]


def _name(node: exp.Expr) -> str:
    """Spark's name for columns, literals, operators and plain calls; else the item's text."""
    if isinstance(node, exp.Paren | exp.Alias):
        return _name(node.this)
    if isinstance(node, exp.Column | exp.Dot | exp.Literal):
        return node.name
    if isinstance(node, exp.Cast) and isinstance(node.this, exp.Column):
        return node.this.name
    if isinstance(node, exp.Star):
        return "1"
    if isinstance(node, exp.Anonymous):
        return f"{node.name.lower()}({', '.join(map(_name, node.expressions))})"
    if symbol := _SYMBOLS.get(type(node)):
        return f"({_name(node.this)} {symbol} {_name(node.expression)})"
    return node.sql("spark", unsupported_level=ErrorLevel.IGNORE, comments=False)


def position(node: exp.Expr, width: int, clause: str) -> int | None:
    """The index of the item that a whole number in GROUP BY or ORDER BY stands for."""
    if not node.is_int:
        return None
    number = int(node.to_py())
    if not 1 <= number <= width:
        raise DefinitionError(f"{clause} {number} is outside the select list of {width} columns")
    return number - 1

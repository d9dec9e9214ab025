"""Function calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.expressions.compiler import Compiler, Handler, handles
from lakehouse.sql.functions import FUNCTIONS
from lakehouse.sql.functions.aggregates import AGGREGATES
from lakehouse.sql.functions.collections import struct
from lakehouse.sql.functions.registry import check_count
from lakehouse.sql.refusals import allow_only, excerpt, shorten, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast
from lakehouse.sql.values.stage import Value, literal

_CASTS = {
    t.type_name(dtype): dtype
    for dtype in (
        *(t.BOOLEAN, t.STRING, t.BINARY, t.DATE, t.TIMESTAMP),
        *(t.TINYINT, t.SMALLINT, t.INT, t.BIGINT, t.FLOAT, t.DOUBLE),
    )
}


@dataclass(frozen=True)
class _Special:
    """A function that is given the syntax of its arguments, not their values."""

    body: Callable[..., Value]
    least: int
    most: int | None


_SPECIAL: dict[str, _Special] = {}


def special(names: str, least: int, most: int | None) -> Callable[[Handler], Handler]:
    def register(body: Handler) -> Handler:
        _SPECIAL.update(dict.fromkeys(names.split(), _Special(body, least, most)))
        return body

    return register


def function_name(node: exp.Expr) -> str:
    """The lower-case name of the function that the node calls, or an empty string."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def function_names() -> set[str]:
    return {name for name in (*FUNCTIONS, *_SPECIAL, *_CASTS, *AGGREGATES) if name.isidentifier()}


@handles(exp.Anonymous)
def _call(compiler: Compiler, node: exp.Anonymous) -> Value:
    name, arguments = function_name(node), node.expressions
    if form := _SPECIAL.get(name):
        check_count(name, len(arguments), form.least, form.most)
        return form.body(compiler, *arguments)
    if name in _CASTS:
        check_count(name, len(arguments), 1, 1)
        return cast(compiler, compiler.value(arguments[0]), _CASTS[name])
    if name in AGGREGATES:
        raise DefinitionError(f"The aggregate {excerpt(node)} is not allowed in this place")
    if name not in FUNCTIONS or not name.isidentifier():
        raise unsupported(f"The function {shorten(name)}, at least in this place,")
    return _invoke(compiler, name, arguments)


def _invoke(compiler: Compiler, name: str, arguments: Sequence[exp.Expr | None]) -> Value:
    return compiler.call(name, [compiler.value(node) for node in arguments if node is not None])


@handles(exp.Window)
def _window(compiler: Compiler, node: exp.Window) -> Value:
    raise DefinitionError(f"The window function {excerpt(node)} is not allowed in this place")


@handles(exp.Substring)
def _substring(compiler: Compiler, node: exp.Substring) -> Value:
    return _invoke(
        compiler, "substring", [node.args.get(key) for key in ("this", "start", "length")]
    )


@handles(exp.StrPosition)
def _position(compiler: Compiler, node: exp.StrPosition) -> Value:
    return _invoke(
        compiler, "position", [node.args.get(key) for key in ("substr", "this", "position")]
    )


@handles(exp.Trim)
def _trim(compiler: Compiler, node: exp.Trim) -> Value:
    allow_only(node, "this", "expression", "position")
    side = node.args.get("position") or "BOTH"
    name = "trim" if side == "BOTH" else f"trim:{side.lower()}"
    return _invoke(compiler, name, [node.this, node.expression])


@handles(exp.Extract)
def _extract(compiler: Compiler, node: exp.Extract) -> Value:
    return compiler.call(
        "date_part", [literal(node.name, t.STRING), compiler.value(node.expression)]
    )


@handles(exp.CurrentDate, exp.CurrentTimestamp)
def _current(compiler: Compiler, node: exp.Expr) -> Value:
    return compiler.call("current_date" if isinstance(node, exp.CurrentDate) else "now", [])


@handles(exp.Tuple)
def _tuple(compiler: Compiler, node: exp.Tuple) -> Value:
    check_count("struct", len(node.expressions), 1, None)
    return _struct(compiler, *node.expressions)


@special("struct", 1, None)
def _struct(compiler: Compiler, *nodes: exp.Expr) -> Value:
    def name(index: int, node: exp.Expr) -> str:
        named = isinstance(node, exp.Alias | exp.Column | exp.Dot)
        return node.output_name if named else f"col{index}"

    return struct(
        [(name(i, node), compiler.value(node.unalias())) for i, node in enumerate(nodes, 1)]
    )


@special("typeof", 1, 1)
def _typeof(compiler: Compiler, node: exp.Expr) -> Value:
    with compiler.only_where(literal(False, t.BOOLEAN).expr):
        return literal(t.type_name(compiler.stored_value(node).dtype), t.STRING)

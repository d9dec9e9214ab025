"""The type and value of a literal."""

import re
from decimal import Decimal
from functools import cache

import polars as pl
from sqlglot import exp

from lakehouse.errors import DefinitionError
from lakehouse.sql.refusals import shorten
from lakehouse.sql.values import types as t

Literal = tuple[object, pl.DataType]


def read_literal(node: exp.Expr) -> Literal | None:
    """None for a node that is not a literal."""
    if isinstance(node, exp.Literal):
        return (node.this, t.STRING) if node.args["is_string"] else _number(node.this)
    if isinstance(node, exp.Null):
        return None, t.NULL
    if isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal) and not node.this.is_string:
        return _number("-" + node.this.this)
    if isinstance(node, exp.Boolean):
        return node.this, t.BOOLEAN
    if isinstance(node, exp.RawString):
        return node.this, t.STRING
    if isinstance(node, exp.HexString):
        digits = node.this
        return bytes.fromhex(digits.zfill(len(digits) + len(digits) % 2)), t.BINARY
    return None


def _number(text: str) -> Literal:
    if len(text) < 10 and text.isdecimal():
        return int(text), t.INT
    if re.fullmatch(r"-?[0-9]*\.?[0-9]*[eE][+-]?[0-9]+", text) and abs(float(text)) < float("inf"):
        return float(text), t.DOUBLE
    whole, point, fraction = text.removeprefix("-").partition(".")
    precision = max(len(whole.lstrip("0")) + len(fraction), 1)
    if not (whole + fraction).isdecimal() or precision > t.MAX_PRECISION:
        raise DefinitionError(f"The number {shorten(text)} is malformed or out of range")
    number = Decimal(text)
    if not point and -(2**63) <= number < 2**63:
        return int(number), t.INT if -(2**31) <= number < 2**31 else t.BIGINT
    return number, _decimal_type(precision, len(fraction))


_decimal_type = cache(pl.Decimal)

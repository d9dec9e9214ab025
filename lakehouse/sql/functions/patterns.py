"""LIKE and regular expressions."""

import re

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.functions.registry import Call, function
from lakehouse.sql.refusals import shorten, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.stage import Value, batched, literal

S = t.STRING
# Java's classes are ASCII only, and those of Polars are Unicode.
_ASCII_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r" \t\n\x0B\f\r"}
_POSIX_CLASS = "Alpha|Alnum|Blank|Cntrl|Digit|Graph|Lower|Print|Punct|Space|Upper|XDigit"


def _regex(call: Call, pattern: Value) -> str:
    java: str = call.constant(pattern, "pattern")

    def translate(escape: re.Match[str]) -> str:
        letter, posix = escape[0][1], escape[1]
        if members := f"[:{posix.lower()}:]" if posix else _ASCII_CLASSES.get(letter.lower()):
            return f"[{'^' if letter.isupper() else ''}{members}]"
        return letter if letter in "<>" else escape[0]

    # With the flag R, as in Java, a carriage return also ends a line.
    regex = "(?R)" + re.sub(rf"\\(?:[pP]\{{({_POSIX_CLASS})\}}|.)", translate, java)
    # Polars would read a possessive quantifier as a repeated repeat, and [:alpha:] as a class.
    possessive = re.search(r"[*+?}]\+", re.sub(r"\\[pP]\{\w+\}|\\.|\[[^]]*]", "_", java))
    misread = possessive or re.search(r"\[:\^?[a-z]+:]", java)
    if misread or pl.select(pl.lit("").str.contains(regex, strict=False)).item() is None:
        raise unsupported(f"The regular expression {shorten(java)!r}")
    return regex


def _like_regex(pattern: str, escape: str) -> str:
    def translate(match: re.Match[str]) -> str:
        piece = match[0]
        if piece[0] != escape:
            return {"%": ".*", "_": "."}.get(piece) or pl.escape_regex(piece)
        if piece[1:] not in ("%", "_", escape):
            raise DefinitionError(
                f"In the LIKE pattern {shorten(pattern)!r}, {escape} must precede %, _ or itself"
            )
        return pl.escape_regex(piece[1])

    return "(?s)^" + re.sub(f"(?s){re.escape(escape)}.?|.", translate, pattern) + "$"


@function("like ilike", S, S, S, optional=1)
def _like(call: Call, text: Value, pattern: Value, escape: Value | None = None) -> Value:
    mark = call.constant(escape or literal("\\", S), "escape character")
    if len(mark) != 1:
        raise DefinitionError("The escape of LIKE must be one character")
    subject, shape = text.expr, pattern.expr
    if call.name == "ilike":
        subject, shape = subject.str.to_lowercase(), shape.str.to_lowercase()
    if not pattern.is_constant:

        def regexes(patterns: pl.Series) -> pl.Series:
            known = {p: _like_regex(p, mark) for p in patterns.drop_nulls().unique()}
            return patterns.replace(known)

        return Value(subject.str.contains(batched(regexes, S, shape)), t.BOOLEAN)
    written = pl.select(shape).item()
    if written is None:
        return literal(None, t.BOOLEAN)
    if mark not in written and (plain := re.fullmatch(r"([^%_]*)%", written)):
        return Value(subject.str.starts_with(plain[1]), t.BOOLEAN)
    return Value(subject.str.contains(_like_regex(written, mark)), t.BOOLEAN)


@function("rlike regexp regexp_like", S, S)
def _rlike(call: Call, text: Value, pattern: Value) -> Value:
    return Value(text.expr.str.contains(_regex(call, pattern)), t.BOOLEAN)


@function("regexp_extract", S, S, t.INT, optional=1)
def _regexp_extract(call: Call, text: Value, pattern: Value, group: Value | None = None) -> Value:
    regex, index = _regex(call, pattern), call.constant(group or literal(1, t.INT), "group")
    groups = pl.select(pl.lit("").str.extract_groups(f"({regex})")).to_series().struct.fields
    if not 0 <= index < len(groups):
        raise DefinitionError(f"The pattern of regexp_extract has no group {index}")
    found = text.expr.str.extract(regex, index).fill_null("")
    return Value(pl.when(text.expr.is_not_null()).then(found), S)


@function("regexp_replace", S, S, S)
def _regexp_replace(call: Call, text: Value, pattern: Value, replacement: Value) -> Value:
    def translate(match: re.Match[str]) -> str:
        return f"${{{match[2]}}}" if match[2] else match[1].replace("$", "$$")

    written = call.constant(replacement, "replacement")
    # An empty match changes nothing if all that replaces it is its own groups.
    regex = (_never_empty if re.sub(r"\$\d", "", written) else _regex)(call, pattern)
    template = re.sub(r"\\(.)|\$(\d)", translate, written)
    # The group keeps Polars from taking a plain pattern, and with it the template, literally.
    return Value(text.expr.str.replace_all(f"(?:{regex})", template), S)


@function("split", S, S)
def _split(call: Call, text: Value, pattern: Value) -> Value:
    if call.constant(pattern, "pattern") == "":
        parts = text.expr.str.extract_all("(?s).|^$")
    else:
        parts = text.expr.str.split(_never_empty(call, pattern), literal=False)
    return Value(parts, pl.List(S))


def _never_empty(call: Call, pattern: Value) -> str:
    """Java finds an empty match right after another match, and Polars does not."""
    regex = _regex(call, pattern)
    after_a_character = pl.Series(["a", " "]).str.contains(f"^.(?:{regex})$").any()
    if after_a_character and call.constant(pattern, "pattern") != "$":
        raise unsupported(f"{call.name} with a pattern that matches the empty string")
    return regex

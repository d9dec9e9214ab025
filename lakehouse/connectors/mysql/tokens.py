"""Splits the SQL text of the binlog into tokens.

sqlglot is of no use here: it gives up on much of the DDL that the servers accept, and drops
executable comments. Only the few clauses that change rows or columns need to be understood.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntFlag
from functools import cache


class SqlMode(IntFlag):
    """The bits of `sql_mode` that bear on DDL. MySQL and MariaDB agree on those below 2**32."""

    REAL_AS_FLOAT = 1
    ANSI_QUOTES = 1 << 2
    ORACLE = 1 << 9
    MAXDB = 1 << 12
    NO_BACKSLASH_ESCAPES = 1 << 20
    STRICT_TRANS_TABLES = 1 << 21
    STRICT_ALL_TABLES = 1 << 22


class UnknownSyntaxError(Exception):
    """The statement is not of a form whose effect on the rows is known."""


@dataclass(frozen=True)
class Token:
    kind: str  # word, name (a quoted identifier), string, number or symbol
    text: str

    @property
    def keyword(self) -> str | None:
        return self.text.upper() if self.kind in ("word", "symbol") else None


_ESCAPES = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a"}
_ESCAPES |= {"%": "\\%", "_": "\\_"}
_LETTER = r"[\w$\x80-\U0010ffff]"


@cache
def _pattern(mode: SqlMode) -> re.Pattern[str]:
    def quoted(mark: str, escapes: bool) -> str:
        inner = rf"[^{mark}\\]++|\\." if escapes else f"[^{mark}]++"
        return f"{mark}(?:{inner}|{mark}{mark})*+{mark}"

    escapes = SqlMode.NO_BACKSLASH_ESCAPES not in mode
    names, strings = [quoted("`", False)], [quoted("'", escapes)]
    if SqlMode.ANSI_QUOTES in mode:
        names.append(quoted('"', False))
    else:
        strings.append(quoted('"', escapes))
    # The server blanks the `!` of an executable comment that it did not run, so the rest ran.
    return re.compile(
        r"\s+|/\*M?!\d*|\*/|/\*.*?\*/|(?:--\s|#)[^\n]*"
        rf"|(?P<name>{'|'.join(names)})|(?P<string>{'|'.join(strings)})"
        rf"|(?P<number>\d++(?:\.\d*+)?+(?:[eE][-+]?\d+)?+(?!{_LETTER}))"
        rf"|(?P<word>{_LETTER}+)|(?P<symbol>.)",
        re.DOTALL | re.ASCII,
    )


def tokenize(sql: str, mode: SqlMode | None = None) -> Iterator[Token]:
    mode = mode or SqlMode(0)
    for match in _pattern(mode).finditer(sql):
        kind, text = match.lastgroup, match[0]
        if kind in ("name", "string"):
            escapes = kind == "string" and SqlMode.NO_BACKSLASH_ESCAPES not in mode
            text = _unquote(text, escapes)
        if kind:
            yield Token(kind, text)


def _unquote(text: str, escapes: bool) -> str:
    mark, body = text[0], text[1:-1]
    if not escapes:
        return body.replace(mark * 2, mark)
    return re.sub(
        rf"(?s)\\(.)|{mark * 2}", lambda m: _ESCAPES.get(m[1], m[1]) if m[1] else mark, body
    )


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class Tokens:
    """A cursor over tokens. A phrase is keywords in capitals, separated by spaces."""

    def __init__(self, tokens: Iterable[Token]) -> None:
        self._tokens = list(tokens)
        self._at = 0

    def __bool__(self) -> bool:
        return self._at < len(self._tokens)

    def peek(self) -> Token | None:
        return self._tokens[self._at] if self else None

    def next(self) -> Token:
        if not self:
            raise UnknownSyntaxError
        self._at += 1
        return self._tokens[self._at - 1]

    def at(self, *phrases: str) -> str | None:
        """The first of the phrases that stands at the cursor."""
        for phrase in phrases:
            words = phrase.split()
            if [t.keyword for t in self._tokens[self._at : self._at + len(words)]] == words:
                return phrase
        return None

    def take(self, *phrases: str) -> str | None:
        """As `at`, and move past the phrase."""
        if phrase := self.at(*phrases):
            self._at += len(phrase.split())
        return phrase

    def seek(self, *phrases: str) -> bool:
        """Move past the next place where one of the phrases stands, or to the end."""
        while self:
            if self.take(*phrases):
                return True
            self.next()
        return False

    def name(self) -> str:
        token = self.next()
        if token.kind not in ("word", "name"):
            raise UnknownSyntaxError
        return token.text

    def group(self) -> list[Tokens]:
        """The items of the parenthesised list at the cursor; none if there is no list."""
        return self.items() if self.take("(") else []

    def items(self) -> list[Tokens]:
        """Split at commas, up to the end or an unmatched closing parenthesis."""
        items: list[list[Token]] = [[]]
        depth = 0
        while self:
            token = self.next()
            depth += (token.keyword == "(") - (token.keyword == ")")
            if depth < 0 or token.keyword == ";":
                break
            if token.keyword == "," and depth == 0:
                items.append([])
            else:
                items[-1].append(token)
        return [Tokens(item) for item in items if item]

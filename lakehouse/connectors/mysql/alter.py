"""What the clauses of an ALTER TABLE do to the columns and to the rows already stored.

The binlog holds no row events for DDL. A clause is followed in place only when its effect on
every row is known from its text. Any other raises `UnknownSyntaxError`, and the table is copied.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from lakehouse.connectors.mysql.columns import INTEGERS, TEXTS, Column, ColumnType
from lakehouse.connectors.mysql.tokens import SqlMode, Token, Tokens, UnknownSyntaxError

_INDEXES = ("INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "CHECK")
_NOT_COLUMNS = ("PRIMARY", "FOREIGN", "PARTITION", "SYSTEM VERSIONING", "PERIOD FOR")
_OPTIONS = (
    *("ALGORITHM", "LOCK", "FORCE", "COMMENT", "AUTO_INCREMENT", "ROW_FORMAT", "KEY_BLOCK_SIZE"),
    *("STATS_PERSISTENT", "STATS_AUTO_RECALC", "STATS_SAMPLE_PAGES", "COLLATE", "CHARSET"),
    *("CHARACTER SET", "ENABLE KEYS", "DISABLE KEYS"),
)


@dataclass(frozen=True)
class Alteration:
    """All names on the left are those from before the statement, as in the server."""

    dropped: tuple[str, ...] = ()
    changed: dict[str, Column] = field(default_factory=dict)
    added: dict[Column, object] = field(default_factory=dict)  # with the value of the old rows
    rewrites: bool = False  # a change of type may have changed values

    def apply(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        kept = (self.changed.get(c.name, c) for c in columns if c.name not in self.dropped)
        return (*kept, *self.added)


@dataclass(frozen=True)
class _Definition:
    column: Column
    nullable: bool | None  # None if the definition does not say
    default: Token | None
    computed: bool  # the server works out the values of the rows that it holds
    counter: bool


def parse_alteration(tokens: Tokens, columns: Sequence[Column], mode: SqlMode) -> Alteration:
    """Read the clauses that follow the table's name."""
    if mode & (SqlMode.ORACLE | SqlMode.MAXDB | SqlMode.REAL_AS_FLOAT):
        raise UnknownSyntaxError  # these modes give type names other meanings
    parser = _Parser(columns, mode)
    for clause in tokens.items():
        parser.read(clause)
    result = Alteration(tuple(parser.dropped), parser.changed, parser.added, parser.rewrites)
    names = [column.name.lower() for column in result.apply(columns)]
    # A default that is set beside an ADD may be the added column's.
    if len(set(names)) < len(names) or (parser.sets_default and parser.added):
        raise UnknownSyntaxError
    return result


class _Parser:
    def __init__(self, columns: Sequence[Column], mode: SqlMode) -> None:
        self._columns = {column.name.lower(): column for column in columns}
        self._strict = bool(mode & (SqlMode.STRICT_TRANS_TABLES | SqlMode.STRICT_ALL_TABLES))
        self.dropped: list[str] = []
        self.changed: dict[str, Column] = {}
        self.added: dict[Column, object] = {}
        self.rewrites = False
        self.sets_default = False

    def read(self, clause: Tokens) -> None:
        if clause.take("ADD"):
            self._add(clause)
        elif clause.take("DROP"):
            self._drop(clause)
        elif verb := clause.take("MODIFY", "CHANGE", "RENAME COLUMN"):
            self._change(clause, verb)
        elif clause.take("ALTER"):
            self.sets_default |= clause.seek("DEFAULT")
        elif not clause.take("RENAME INDEX", "RENAME KEY"):
            _skip_options(clause)

    def _add(self, clause: Tokens) -> None:
        if clause.take("CONSTRAINT", "FOREIGN KEY", *_INDEXES):
            if clause.seek("PRIMARY", "CASCADE", "SET NULL", "SET DEFAULT"):
                raise UnknownSyntaxError
            return
        clause.take("COLUMN")
        optional = clause.take("IF NOT EXISTS")
        for item in clause.group() or [clause]:
            if item.at(*_NOT_COLUMNS, *_INDEXES, "CONSTRAINT"):
                raise UnknownSyntaxError
            definition = _parse_definition(item.name(), item)
            if optional and (existing := self._columns.get(definition.column.name.lower())):
                if existing.name in (*self.dropped, *self.changed):
                    raise UnknownSyntaxError
            else:
                self.added[definition.column] = _first_value(definition)

    def _drop(self, clause: Tokens) -> None:
        if clause.take("CONSTRAINT", "FOREIGN KEY", "INDEX", "KEY", "CHECK"):
            clause.take("IF EXISTS")
            if clause.name().upper() == "PRIMARY":
                raise UnknownSyntaxError
        elif clause.at(*_NOT_COLUMNS):
            raise UnknownSyntaxError
        elif column := self._existing(clause)[0]:
            self.dropped.append(column.name)

    def _change(self, clause: Tokens, verb: str) -> None:
        old, spelling = self._existing(clause)
        if not old:
            return
        if verb == "RENAME COLUMN":
            clause.take("TO")
            self.changed[old.name] = Column(clause.name(), old.type)
            return
        # MODIFY also gives the column the spelling that it names it by.
        new = _parse_definition(clause.name() if verb == "CHANGE" else spelling, clause)
        self.changed[old.name] = new.column
        self.rewrites |= (
            not self._strict
            or new.computed
            or new.counter  # numbers the zeros
            or not old.type.survives(new.column.type)
            or (new.column.type.name == "timestamp" and not new.nullable)  # fills nulls with now
        )

    def _existing(self, clause: Tokens) -> tuple[Column | None, str]:
        """The column that the clause names, and how it spells it."""
        clause.take("COLUMN")
        optional = clause.take("IF EXISTS")
        spelling = clause.name()
        column = self._columns.get(spelling.lower())
        if column is None:
            if optional and not self.added and not self.changed:
                return None, spelling
            raise UnknownSyntaxError
        if column.name in (*self.dropped, *self.changed):
            raise UnknownSyntaxError
        return column, spelling


def _skip_options(clause: Tokens) -> None:
    while clause:
        clause.take("DEFAULT")
        if clause.take("ENGINE = INNODB", "ENGINE INNODB"):
            continue
        option = clause.take(*_OPTIONS)
        if option is None:
            raise UnknownSyntaxError
        if option != "FORCE" and not option.endswith("KEYS"):
            clause.take("=")
            clause.next()


def _parse_definition(name: str, tokens: Tokens) -> _Definition:
    column = Column(name, ColumnType.parse(tokens))
    nullable, default, computed, counter = None, None, False, False
    while tokens:
        if word := tokens.take("NOT NULL", "NULL"):
            nullable = word == "NULL"
        elif tokens.take("DEFAULT"):
            default = _parse_literal(tokens)
            computed |= default is None
        elif tokens.take("CHARACTER SET", "CHARSET", "COLLATE"):
            if tokens.next().text.lower() == "binary":
                raise UnknownSyntaxError  # turns a text type into a binary one
        elif tokens.take("COMMENT", "AFTER", "ON UPDATE"):
            tokens.next()
            tokens.group()
        elif tokens.take("CHECK"):
            tokens.group()
        elif tokens.take("AUTO_INCREMENT"):
            counter = True
        elif not tokens.take("FIRST", "UNIQUE KEY", "UNIQUE", "INVISIBLE", "VISIBLE", "BINARY"):
            raise UnknownSyntaxError
    return _Definition(column, nullable, default, computed, counter)


def _parse_literal(tokens: Tokens) -> Token | None:
    """Move past a default. None if it is an expression."""
    if word := tokens.take("TRUE", "FALSE"):
        return Token("number", str(int(word == "TRUE")))
    if tokens.group():
        return None
    sign = tokens.take("-") or ""
    token = tokens.next()
    if token.kind == "number":
        return Token("number", sign + token.text)
    if not sign and (token.kind == "string" or token.keyword == "NULL"):
        return token
    tokens.group()
    return None


def _first_value(definition: _Definition) -> object:
    """What an added column holds in the rows that were there."""
    kind, default = definition.column.type, definition.default
    if definition.computed or definition.counter:
        raise UnknownSyntaxError
    if default is None and kind.name == "timestamp" and not definition.nullable:
        raise UnknownSyntaxError  # depends on explicit_defaults_for_timestamp
    if default.keyword == "NULL" if default else definition.nullable is not False:
        return None
    if default is None:
        zero = Token("number", "0") if kind.dtype.is_numeric() else None
        default = zero or Token("string", kind.labels[0] if kind.name == "enum" else "")
    if not _is_stored_as_written(kind, default):
        raise UnknownSyntaxError
    return kind.from_text(pl.Series([default.text])).item()


def _is_stored_as_written(kind: ColumnType, literal: Token) -> bool:
    text = literal.text
    if kind.name in INTEGERS:
        pattern = r"0|-?[1-9]\d*"
    elif isinstance(kind.dtype, pl.Decimal):
        pattern = rf"-?\d+(\.\d{{0,{kind.sizes[1]}}})?"
    elif kind.dtype.is_float() and not kind.sizes:
        pattern = r"0|(?!-0(\.0*)?$)-?\d{1,7}(\.\d{1,7})?"
    elif literal.kind != "string":
        return False
    elif kind.name == "enum":
        return text in kind.labels
    elif kind.name in ("char", "varchar", *TEXTS):
        # Bytes that were not valid text reach here as U+FFFD.
        return not text.endswith(" ") and "\ufffd" not in text
    elif kind.name in ("date", "datetime"):
        pattern = r"[1-9]\d{3}-\d\d-\d\d" + r" \d\d:\d\d:\d\d" * (kind.name == "datetime")
    else:
        return False
    return re.fullmatch(pattern, text, re.ASCII) is not None

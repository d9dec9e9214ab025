"""Columns, and what they were called in older files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from lakehouse.errors import DataError, DefinitionError
from lakehouse.format.limits import MAX_COLUMNS, MAX_NAME_LENGTH
from lakehouse.format.pyvalues import from_python
from lakehouse.format.records import from_fields
from lakehouse.format.types import decode_type, encode_type, storable_type, widens
from lakehouse.format.values import Text, decode_value, encode_value

PRIVATE = "__lh_"  # Starts the name of every column that is ours.
CHANGE_TYPE = "_change_type"


@dataclass(frozen=True)
class Stored:
    """A column's name and type in the files whose layout is `since` or later."""

    since: int
    name: str
    dtype: pl.DataType


@dataclass(frozen=True)
class Column:
    id: int
    history: tuple[Stored, ...]
    not_null: bool = False
    default: Text = None
    initial: Text = None  # What the files from before the column read.

    @property
    def name(self) -> str:
        return self.history[-1].name

    @property
    def dtype(self) -> pl.DataType:
        return self.history[-1].dtype

    def stored_in(self, layout: int) -> Stored | None:
        return next((each for each in reversed(self.history) if each.since <= layout), None)

    def constant(self, text: Text) -> pl.Expr:
        return pl.lit(decode_value(text, self.dtype)).first().alias(self.name)

    def with_default(self, value: Any) -> "Column":
        try:
            return replace(self, default=encode_value(from_python([value], self.dtype, self.name)))
        except DataError as error:
            raise DefinitionError(f"bad default: {error}") from None


@dataclass(frozen=True)
class Schema:
    """`layout` rises with each change that makes new files look different."""

    columns: tuple[Column, ...] = ()
    layout: int = 0
    next_id: int = 1

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Column:
        if not isinstance(name, str) or name not in self._by_name:
            raise DefinitionError(f"there is no column {name!r}")
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def types(self) -> dict[str, pl.DataType]:
        return {column.name: column.dtype for column in self.columns}

    def add(self, types: dict[str, Any]) -> "Schema":
        if len(self.columns) + len(types) > MAX_COLUMNS:
            raise DefinitionError(f"a table has at most {MAX_COLUMNS} columns")
        layout, added = self.layout + 1, list[Column]()
        for name, dtype in types.items():
            self._require_free(name)
            try:
                stored = Stored(layout, name, storable_type(dtype))
            except DefinitionError as error:
                raise DefinitionError(f"column {name!r}: {error}") from None
            added.append(Column(self.next_id + len(added), (stored,)))
        return Schema((*self.columns, *added), layout, self.next_id + len(added))

    def drop(self, name: str) -> "Schema":
        dropped = self[name]
        kept = tuple(column for column in self.columns if column is not dropped)
        return Schema(kept, self.layout + 1, self.next_id)

    def rename(self, name: str, new_name: str) -> "Schema":
        self._require_free(new_name)
        return self._restyle(self[name], new_name, self[name].dtype)

    def widen(self, name: str, dtype: Any) -> "Schema":
        old, new = self[name].dtype, storable_type(dtype)
        if not widens(old, new):
            raise DefinitionError(f"column {name!r}: {new} does not hold every value of {old}")
        return self._restyle(self[name], name, new)

    def put(self, *changed: Column) -> "Schema":
        by_id = {column.id: column for column in changed}
        return replace(self, columns=tuple(by_id.get(each.id, each) for each in self.columns))

    def _restyle(self, column: Column, name: str, dtype: pl.DataType) -> "Schema":
        history = (*column.history, Stored(self.layout + 1, name, dtype))
        return replace(self.put(replace(column, history=history)), layout=self.layout + 1)

    def _require_free(self, name: str) -> None:
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH or "\0" in name:
            shown = repr(name)[:80]
            raise DefinitionError(f"{shown} is no column name of 1 to {MAX_NAME_LENGTH} characters")
        if name in self:
            raise DefinitionError(f"there is already a column {name!r}")
        if name.startswith(PRIVATE) or name == CHANGE_TYPE:
            raise DefinitionError(f"the column name {name!r} is reserved")
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            raise DefinitionError(f"Polars would read the column name {name!r} as a pattern")

    def to_json(self) -> dict[str, Any]:
        def encode(column: Column) -> dict[str, Any]:
            history = [[each.since, each.name, encode_type(each.dtype)] for each in column.history]
            optional = {name: getattr(column, name) for name in ("not_null", "default", "initial")}
            given = {name: value for name, value in optional.items() if value not in (None, False)}
            return {"id": column.id, "history": history, **given}

        columns = [encode(column) for column in self.columns]
        return {"columns": columns, "layout": self.layout, "next_id": self.next_id}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "Schema":
        def decode(column: dict[str, Any]) -> Column:
            history = tuple(
                Stored(at, name, decode_type(kind)) for at, name, kind in column["history"]
            )
            return from_fields(Column, column, history=history)

        return cls(tuple(map(decode, body["columns"])), body["layout"], body["next_id"])

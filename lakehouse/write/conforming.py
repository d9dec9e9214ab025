"""Brings a chunk to the table's schema, noting which rows leave which columns out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from lakehouse.errors import DataError, DefinitionError
from lakehouse.format.casting import cast_exactly
from lakehouse.format.definition import Definition
from lakehouse.format.keys import Flags, Indices, take
from lakehouse.format.limits import MAX_KEY_BYTES
from lakehouse.format.pyvalues import from_python
from lakehouse.format.values import decode_value
from lakehouse.write.inputs import Cells, Chunk, Dicts, Input, Partial, keys_as_rows

_WRITES = ("c", "r", "i", "u", "insert", "update", "upsert")
_DELETES = ("d", "delete")


@dataclass(frozen=True)
class Rows:
    """Has every column. Where one was left out, it holds its default."""

    frame: pl.DataFrame
    left_out: dict[str, Flags]  # Only the columns that some row leaves out.

    def take(self, positions: Indices) -> "Rows":
        flags = {name: flags[positions] for name, flags in self.left_out.items()}
        return Rows(take(self.frame, positions), flags)

    def followed_by(self, later: "Rows") -> "Rows":
        parts = (self, later)
        flags = {
            name: np.concatenate(
                [each.left_out.get(name, np.zeros(each.frame.height, bool)) for each in parts]
            )
            for name in self.left_out | later.left_out
        }
        return Rows(pl.concat([self.frame, later.frame]), flags)


def columns_of(chunk: Chunk) -> list[str]:
    if isinstance(chunk, pl.DataFrame):
        return chunk.columns
    if isinstance(chunk, Partial):
        return chunk.frame.columns
    if isinstance(chunk, Cells):
        return chunk.names
    first = list(chunk[0]) if chunk else []
    return first if len(set().union(*chunk)) == len(first) else list(dict.fromkeys(chain(*chunk)))


def read_column(
    chunk: Chunk, name: str, dtype: pl.DataType | None
) -> tuple[pl.Series, Flags | None]:
    """A column that some row has, and the rows that leave it out, if any do."""
    if isinstance(chunk, pl.DataFrame):
        values = chunk.get_column(name)
        if values.dtype == pl.Object:
            return from_python(values.to_list(), dtype, name), None
        return values if dtype is None else cast_exactly(values, dtype, name), None
    if isinstance(chunk, Partial):
        return read_column(chunk.frame, name, dtype)[0], chunk.left_out.get(name)
    if isinstance(chunk, Cells):
        return from_python(chunk.column(name), dtype, name), None
    return _from_dicts(chunk, name, dtype)


def _from_dicts(
    rows: Dicts, name: str, dtype: pl.DataType | None
) -> tuple[pl.Series, Flags | None]:
    try:
        values, absent = list(map(itemgetter(name), rows)), None
    except KeyError:
        values = [row.get(name) for row in rows]
        absent = np.array([name not in row for row in rows])
    return from_python(values, dtype, name), absent


def merged_schema(definition: Definition, chunk: Chunk, extra: Collection[str]) -> Definition:
    """With the chunk's new columns added, and a type for those that held only nulls so far."""
    schema, added = definition.schema, {}
    try:
        for name in columns_of(chunk):
            if name not in extra and (name not in schema or schema[name].dtype == pl.Null):
                dtype = read_column(chunk, name, None)[0].dtype
                if name not in schema:
                    added[name] = dtype
                elif dtype != pl.Null:
                    schema = schema.widen(name, dtype)
        schema = schema.add(added) if added else schema
    except DefinitionError as error:
        raise DataError(str(error)) from None
    return definition if schema is definition.schema else replace(definition, schema=schema)


def conform(definition: Definition, chunk: Chunk, extra: Collection[str] = ()) -> Rows:
    """`extra` names columns of the chunk that are not for the table."""
    given, height = _known_columns(definition, chunk, extra), len(chunk)
    columns, left_out = [], {}
    for column in definition.schema:
        if column.name in given:
            values, absent = read_column(chunk, column.name, column.dtype)
            if absent is not None and column.default is not None:
                default = decode_value(column.default, column.dtype)
                values = values.zip_with(pl.Series(~absent), default.new_from_index(0, height))
        else:
            values = decode_value(column.default, column.dtype).new_from_index(0, height)
            absent = np.ones(height, dtype=bool)
        if absent is not None:
            left_out[column.name] = absent
        columns.append(values.alias(column.name))
    frame = pl.DataFrame(columns)
    _check_keys(frame, definition.key, given)
    for name in definition.ordering:
        if frame[name].dtype.is_float() and frame[name].is_nan().any():
            raise DataError(f"the precombine column {name!r} holds NaN, which has no order")
    return Rows(frame, left_out)


def conform_keys(definition: Definition, chunk: Chunk, extra: Collection[str] = ()) -> pl.DataFrame:
    """The key columns alone. The table's other columns may be there, and are ignored."""
    given = _known_columns(definition, chunk, extra)
    keys = pl.DataFrame(
        [
            read_column(chunk, name, dtype)[0]
            if name in given
            else pl.Series(name, dtype=dtype).clear(len(chunk))
            for name, dtype in definition.key_types.items()
        ]
    )
    _check_keys(keys, definition.key, given)
    return keys


def read_keys(definition: Definition, keys: Any) -> pl.DataFrame:
    chunks = Input(keys_as_rows(keys, definition.key)).chunks()
    return pl.concat([conform_keys(definition, chunk) for chunk, _ in chunks])


def delete_flags(chunk: Chunk, op_column: str) -> Flags:
    if not len(chunk):
        return np.zeros(0, dtype=bool)
    if op_column not in columns_of(chunk):
        raise DataError(f"the rows lack the operation column {op_column!r}")
    given = read_column(chunk, op_column, pl.String())[0]
    spellings = given.unique().to_list()
    for each in spellings:
        if each is None or each.lower() not in _WRITES + _DELETES:
            known = ", ".join(_WRITES + _DELETES)
            raise DataError(f"column {op_column!r}: {each!r:.80} is not an operation ({known})")
    return given.is_in([each for each in spellings if each.lower() in _DELETES]).to_numpy()


def _known_columns(definition: Definition, chunk: Chunk, extra: Collection[str]) -> set[str]:
    names = columns_of(chunk)
    if unknown := [name for name in names if name not in definition.schema and name not in extra]:
        raise DataError(
            f"unknown column {', '.join(map(repr, unknown[:10]))}: "
            "add it with alter, or pass schema_mode='merge'"
        )
    return set(names)


def _check_keys(frame: pl.DataFrame, key: Sequence[str], given: set[str]) -> None:
    for name in key if frame.height else ():
        values = frame.get_column(name)
        if name not in given:
            raise DataError(f"the key column {name!r} is missing")
        if values.has_nulls():
            raise DataError(f"the key column {name!r} is null in row {values.is_null().arg_max()}")
        if values.dtype in (pl.String, pl.Binary):
            longest: Any = values.cast(pl.Binary).bin.size().max()
            if longest > MAX_KEY_BYTES:
                raise DataError(
                    f"the key column {name!r} has a value of {longest} bytes; "
                    f"the limit is {MAX_KEY_BYTES}"
                )

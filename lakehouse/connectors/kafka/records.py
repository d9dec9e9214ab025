"""JSON objects as rows of a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl

from lakehouse.connectors.kafka.fields import BadValueError, Field, field_for, record_type
from lakehouse.errors import DefinitionError
from lakehouse.extras import needs_extra

with needs_extra("kafka"):
    import msgspec
    from msgspec import UNSET

OP = " operation "  # spaced, so that no column or field has this name
_UPSERT = pl.Series(["u"])
DELETES = ("d", "delete")
# msgspec raises the last two for bytes that are not UTF-8 and for nesting without end.
UNREADABLE = (msgspec.DecodeError, BadValueError, UnicodeDecodeError, RecursionError)


@dataclass(frozen=True)
class Layout:
    """The table that messages are read for, and how."""

    schema: pl.Schema
    primary_key: tuple[str, ...]
    encodings: Mapping[str, str]
    ignore_unknown: bool
    op_field: str | None = None


@dataclass(frozen=True)
class Changes:
    """Rows with an OP column. `absent` marks, for some columns, the rows that left them out."""

    rows: pl.DataFrame
    absent: pl.DataFrame


class Records:
    """Decodes objects to records, and a list of records to columns."""

    def __init__(self, layout: Layout) -> None:
        if unknown := layout.encodings.keys() - layout.schema.keys():
            raise DefinitionError(f"--encoding names {min(unknown)!r}, which is not a column")
        if layout.op_field in layout.schema:
            raise DefinitionError(f"--op-field names {layout.op_field!r}, which is a column")
        self._layout = layout
        strict = not layout.ignore_unknown
        self._fields = {
            name: field_for(dtype, layout.encodings.get(name), strict)
            for name, dtype in layout.schema.items()
        }
        self._fields[layout.op_field or OP] = Field(str, _operations)
        self._nulls = {name: field.read([None]) for name, field in self._fields.items()}
        self._attributes = {name: f"f{index}" for index, name in enumerate(self._fields)}
        self._op = self._attributes[layout.op_field or OP]
        self._type = record_type(self._fields, strict, UNSET)
        self.decode = msgspec.json.Decoder(self._type).decode
        key_fields = {name: self._fields[name] for name in layout.primary_key}
        self._decode_key = msgspec.json.Decoder(record_type(key_fields, False, None)).decode

    def deletion(self, data: bytes | msgspec.Raw) -> Any:
        """A record that deletes the key in the object, whatever else the object holds."""
        key = msgspec.structs.astuple(self._decode_key(data))
        attributes = (self._attributes[name] for name in self._layout.primary_key)
        return self._type(**dict(zip(attributes, key, strict=True)), **{self._op: "d"})

    def changes(self, records: Sequence[Any]) -> Changes:
        columns, absent = {}, {}
        for name, field in self._fields.items():
            values = list(map(attrgetter(self._attributes[name]), records))
            if values[0] is UNSET and values.count(UNSET) == len(values):
                absent[name] = pl.Series(np.ones(len(values), bool))
                columns[name] = self._nulls[name].clear(len(values))
                continue
            if UNSET in values:
                absent[name] = pl.Series([value is UNSET for value in values])
                values = [None if value is UNSET else value for value in values]
            try:
                columns[name] = field.read(values)
            except (BadValueError, OverflowError, TypeError, pl.exceptions.PolarsError) as error:
                reason = str(error).partition("\n")[0]
                raise BadValueError(f"field {name!r}: {reason}") from None
        op_field = self._layout.op_field
        if op_field and columns[op_field].has_nulls():
            raise BadValueError(f"field {op_field!r} is missing")
        for name in self._layout.primary_key:
            if columns[name].has_nulls():
                raise BadValueError(f"the key field {name!r} is missing or null")
        absent.pop(op_field or OP, None)
        operations = columns.pop(op_field or OP)
        if operations.null_count() == len(operations):
            operations = _UPSERT.new_from_index(0, len(operations))
        else:
            operations = operations.fill_null("u")
        return Changes(pl.DataFrame({**columns, OP: operations}), pl.DataFrame(absent))


def _operations(values: list[str | None]) -> pl.Series:
    return pl.Series(values, dtype=pl.String).str.to_lowercase()

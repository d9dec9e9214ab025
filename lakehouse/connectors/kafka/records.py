"""JSON objects as rows of a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from lakehouse.connectors.kafka.fields import encoded_field, field_for, record_type
from lakehouse.errors import DataError, DefinitionError
from lakehouse.extras import needs_extra
from lakehouse.format.keys import Flags
from lakehouse.format.schema import PRIVATE
from lakehouse.write.inputs import Partial

with needs_extra("kafka"):
    import msgspec
    from msgspec import UNSET

OP = f"{PRIVATE}op"


@dataclass(frozen=True)
class Layout:
    """The table that messages are read for, and how."""

    schema: pl.Schema
    primary_key: tuple[str, ...]
    encodings: Mapping[str, str]
    ignore_unknown: bool
    op_field: str | None = None
    # By column, values that count as left out.
    placeholders: Mapping[str, Sequence[object]] = field(default_factory=dict)


class Records:
    """Decodes objects to records of `type`, which `changes_of` turns into columns."""

    def __init__(self, layout: Layout) -> None:
        if unknown := layout.encodings.keys() - layout.schema.keys():
            raise DefinitionError(f"--encoding names {min(unknown)!r}, which is not a column")
        if layout.op_field in layout.schema:
            raise DefinitionError(f"--op-field names {layout.op_field!r}, which is a column")
        self._layout, self._op = layout, layout.op_field or OP
        strict = not layout.ignore_unknown
        self._fields = {
            name: encoded_field(name, dtype, layout.encodings[name])
            if name in layout.encodings
            else field_for(name, dtype, strict)
            for name, dtype in {**layout.schema, self._op: pl.String()}.items()
        }
        if not layout.op_field:  # only `deletion` may set it, and no message
            self._fields[OP] = replace(self._fields[OP], annotation=NoneType)
        self.type = record_type(self._fields, strict, UNSET, owner=self)
        self.decode = msgspec.json.Decoder(self.type).decode
        self._attributes = dict(zip(self._fields, self.type.__struct_fields__, strict=True))
        key_fields = {name: self._fields[name] for name in layout.primary_key}
        self._decode_key = msgspec.json.Decoder(record_type(key_fields, False, None)).decode
        self._of_deletion = [self._attributes[name] for name in (*key_fields, self._op)]

    def deletion(self, data: bytes | msgspec.Raw) -> Any:
        """A record that deletes the key in the object, whatever else the object holds."""
        values = (*msgspec.structs.astuple(self._decode_key(data)), "d")
        return self.type(**dict(zip(self._of_deletion, values, strict=True)))

    def changes(self, records: Sequence[Any]) -> Partial:
        columns, absent = {}, {}
        for name in self._fields:
            columns[name], left_out = self._column(name, records)
            if left_out is not None and name != self._op:
                absent[name] = left_out
        for name in self._layout.primary_key:
            if columns[name].has_nulls():
                raise DataError(f"the key field {name!r} is missing or null")
        operations = columns.pop(self._op)
        if self._layout.op_field and operations.has_nulls():
            raise DataError(f"field {self._op!r} is missing")
        return Partial(pl.DataFrame({**columns, OP: operations.fill_null("u")}), absent)

    def _column(self, name: str, records: Sequence[Any]) -> tuple[pl.Series, Flags | None]:
        """Its values, and the rows that leave it out, if any do."""
        read = self._fields[name].read
        values = list(map(attrgetter(self._attributes[name]), records))
        if values[0] is UNSET and values.count(UNSET) == len(values):
            return read([]).clear(len(values)), np.ones(len(values), bool)
        for placeholder in self._layout.placeholders.get(name, ()):
            if placeholder in values:
                values = [UNSET if value == placeholder else value for value in values]
        if UNSET not in values:
            return read(values), None
        given = [None if value is UNSET else value for value in values]
        return read(given), np.array([value is UNSET for value in values])


def changes_of(lots: Iterable[Iterable[Any]]) -> Partial:
    """The records in order, as rows with an OP column. Each is read by what decoded it."""
    runs: Iterable[Any] = (each for lot in lots for each in groupby(lot, type))
    parts = [kind.owner.changes(list(run)) for kind, run in runs]
    left_out = {
        name: np.concatenate([part.left_out.get(name, np.zeros(len(part), bool)) for part in parts])
        for name in {name for part in parts for name in part.left_out}
    }
    return Partial(pl.concat([part.frame for part in parts] or [pl.DataFrame()]), left_out)

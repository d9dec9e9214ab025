"""Debezium's change events, as Kafka Connect's JSON converter writes them."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, Generic, TypeVar

import polars as pl

from lakehouse.connectors.kafka.batch import Batch
from lakehouse.connectors.kafka.records import Layout, Records
from lakehouse.errors import DataError, DefinitionError
from lakehouse.extras import needs_extra

with needs_extra("kafka"):
    import msgspec

Row = TypeVar("Row")

_NULL = msgspec.Raw(b"null")
_PUTS = {"c", "r", "u"}
# Kafka Connect's and Debezium's names for numbers that count time.
_UNITS = {
    "Date": "days",
    **dict.fromkeys(("Time", "Timestamp"), "ms"),
    **dict.fromkeys(("MicroTime", "MicroTimestamp", "MicroDuration"), "us"),
    **dict.fromkeys(("NanoTime", "NanoTimestamp", "NanoDuration"), "ns"),
}
# What stands for a large PostgreSQL value that an update did not touch.
_UNAVAILABLE = "__debezium_unavailable_value"


class _Event(msgspec.Struct, Generic[Row], gc=False):
    op: str | None = None
    before: msgspec.Raw = _NULL
    after: Row | None = None
    # With `schemas.enable`, the event is wrapped in these two.
    schema: msgspec.Raw = _NULL
    payload: msgspec.Raw = msgspec.Raw()


class _Schema(msgspec.Struct):
    field: str = ""
    name: str | None = None
    type: str = ""
    parameters: dict[str, str] = {}
    fields: list[_Schema] = []


class _Reader:
    """Reads the events of one set of encodings."""

    def __init__(self, layout: Layout) -> None:
        self._records = Records(layout)
        kind: Any = _Event
        self.decode = msgspec.json.Decoder(kind[self._records.type]).decode

    def record(self, event: _Event[Any]) -> Any:
        if event.op in _PUTS:
            if event.after is None:
                raise DataError(f"its op is {event.op!r}, but it has no row in `after`")
            return event.after
        if event.op == "d":
            return self._records.deletion(event.before)
        if event.op == "m":
            return None  # a PostgreSQL message, which is about no table
        if event.op == "t":
            raise DataError("it is a truncate, which has no order among a topic's partitions")
        raise DataError(f"it is not a Debezium change event: its op is {event.op!r:.40}")


class DebeziumEvents:
    def __init__(self, layout: Layout) -> None:
        if layout.op_field:
            raise DefinitionError("--op-field is for JSON rows: Debezium events have their own")
        columns = layout.schema.items()
        # With no schema in the message, only dates have a unit that is the same in every mode.
        dates = {name: "days" for name, dtype in columns if dtype == pl.Date}
        self._layout = replace(
            layout,
            encodings={**dates, **layout.encodings},
            placeholders={name: _placeholders(dtype) for name, dtype in columns},
        )
        self._plain = _Reader(self._layout)
        self._reader_for = lru_cache(maxsize=64)(self._read_schema)

    def records(self, batch: Batch) -> Iterable[Any]:
        # A message with no value is the tombstone that follows each delete.
        events = map(self._plain.decode, [value for value in batch.values if value is not None])
        # The commonest event makes no Python call, which would cost as much as decoding it.
        found = [(event.op in _PUTS and event.after) or self._record(event) for event in events]
        return filter(None, found)

    def _record(self, event: _Event[Any]) -> Any:
        if not event.payload:
            return self._plain.record(event)
        if event.payload == _NULL:
            return None  # a tombstone, wrapped
        reader = self._plain if event.schema == _NULL else self._reader_for(bytes(event.schema))
        return reader.record(reader.decode(event.payload))

    def _read_schema(self, text: bytes) -> _Reader:
        """With the encodings that a message's own schema states."""
        envelope, layout = msgspec.json.decode(text, type=_Schema), self._layout
        row = next((part for part in envelope.fields if part.field == "after"), envelope)
        encodings = {}
        for column in row.fields:
            dtype, kind = layout.schema.get(column.field), (column.name or "").split(".")[-1]
            if dtype is None or column.type == "string":
                continue
            if kind in _UNITS and dtype.is_temporal():
                encodings[column.field] = _UNITS[kind]
            elif kind == "Decimal":
                encodings[column.field] = f"base64:{column.parameters.get('scale')}"
            elif kind == "Bits" and dtype.is_integer():
                encodings[column.field] = "bits"
            elif column.field in layout.encodings:
                encodings[column.field] = layout.encodings[column.field]
        try:
            return _Reader(replace(layout, encodings=encodings))
        except DefinitionError as error:
            raise DataError(f"its schema does not match the table: {error}") from None


def _placeholders(dtype: pl.DataType) -> list[object]:
    """The forms that the unavailable value takes in a column of this type."""
    text, data = _UNAVAILABLE, _UNAVAILABLE.encode()
    match dtype:
        case pl.String() | pl.Categorical() | pl.Enum():
            return [text, f'{{"{text}":"{text}"}}']  # the second is an hstore
        case pl.Binary():
            return [data]
        case pl.Map():
            return [{text: text}]
        case pl.List() | pl.Array():
            as_uuid = uuid.UUID(bytes=hashlib.md5(data, usedforsecurity=False).digest(), version=3)
            return [[text], [data], list(data), [str(as_uuid)]]
    return []

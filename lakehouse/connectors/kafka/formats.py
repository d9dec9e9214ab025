"""The two formats of messages: JSON rows, and Debezium's change events."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from lakehouse.connectors.kafka.batch import Batch
from lakehouse.connectors.kafka.fields import BadValueError
from lakehouse.connectors.kafka.records import UNREADABLE, Changes, Layout, Records
from lakehouse.errors import DefinitionError
from lakehouse.extras import needs_extra

with needs_extra("kafka"):
    import msgspec

_NULL = msgspec.Raw(b"null")
# Kafka Connect's and Debezium's names for numbers that count time.
_UNITS = {
    "Date": "days",
    **dict.fromkeys(("Time", "Timestamp"), "ms"),
    **dict.fromkeys(("MicroTime", "MicroTimestamp", "MicroDuration"), "us"),
    **dict.fromkeys(("NanoTime", "NanoTimestamp", "NanoDuration"), "ns"),
}
# What Debezium puts for a large PostgreSQL value that an update did not touch; also in base64.
_UNAVAILABLE = ("__debezium_unavailable_value", b"__debezium_unavailable_value")

# A record, and what decoded it.
Entry = tuple[Records, Any]
Reject = Callable[[Batch, str], None]  # a batch of one, and why


class Format(ABC):
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._records = Records(layout)

    def decode(self, batch: Batch, reject: Reject) -> list[Changes]:
        """The changes in order. `reject` is told of each message that is not well formed.

        A value that is well formed but does not fit its column raises BadValueError.
        """
        entries: list[Entry] = []
        for index, (key, value) in enumerate(zip(batch.keys, batch.values, strict=True)):
            try:
                if entry := self._read(key, value):
                    entries.append(entry)
            except UNREADABLE as error:
                reject(batch[index : index + 1], str(error))
        runs = groupby(entries, itemgetter(0))
        return [records.changes(list(map(itemgetter(1), run))) for records, run in runs]

    @abstractmethod
    def _read(self, key: bytes | None, value: bytes | None) -> Entry | None:
        """The change that a message holds, if any."""


class JsonRows(Format):
    """An object a row. A message with no value deletes the row that its key names."""

    def decode(self, batch: Batch, reject: Reject) -> list[Changes]:
        records = None
        with suppress(TypeError, *UNREADABLE):  # a message with no value gives the first
            values: Any = batch.values
            records = list(map(self._records.decode, values))
        return [self._records.changes(records)] if records else super().decode(batch, reject)

    def _read(self, key: bytes | None, value: bytes | None) -> Entry | None:
        records = self._records
        if value is not None:
            return records, records.decode(value)
        if key is None or not key.lstrip().startswith(b"{"):
            raise BadValueError("it has no value, and its key is not a JSON object to delete by")
        return records, records.deletion(key)


class _Event(msgspec.Struct, gc=False):
    op: str | None = None
    before: msgspec.Raw = _NULL
    after: msgspec.Raw = _NULL
    # With `schemas.enable`, the event is wrapped in these two.
    schema: msgspec.Raw = _NULL
    payload: _Event | msgspec.UnsetType | None = msgspec.UNSET


class _Schema(msgspec.Struct):
    field: str = ""
    name: str | None = None
    type: str = ""
    parameters: dict[str, str] = {}
    fields: list[_Schema] = []


class DebeziumEvents(Format):
    def __init__(self, layout: Layout) -> None:
        if layout.op_field:
            raise DefinitionError("--op-field is for JSON rows: Debezium events have their own")
        # With no schema in the message, only dates have a unit that is the same in every mode.
        dates = {name: "days" for name, dtype in layout.schema.items() if dtype == pl.Date}
        super().__init__(replace(layout, encodings={**dates, **layout.encodings}))
        self._decode = msgspec.json.Decoder(_Event).decode
        self._records_for = lru_cache(maxsize=64)(self._read_schema)

    def _read(self, key: bytes | None, value: bytes | None) -> Entry | None:
        if value is None:
            return None  # the tombstone that follows each delete
        event, records = self._decode(value), self._records
        if event.payload is None:
            return None  # the same, wrapped
        if event.payload is not msgspec.UNSET:
            if event.schema != _NULL:
                records = self._records_for(bytes(event.schema))
            event = event.payload
        if event.op in ("c", "r", "u"):
            row = records.decode(event.after)
            if value.find(b"__debezium_una") >= 0 or value.find(b"X19kZWJleml1bV91") >= 0:
                for name in row.__struct_fields__:
                    if getattr(row, name) in _UNAVAILABLE:
                        setattr(row, name, msgspec.UNSET)
            return records, row
        if event.op == "d":
            return records, records.deletion(event.before)
        if event.op == "m":
            return None  # a PostgreSQL message, which is about no table
        if event.op == "t":
            raise BadValueError("it is a truncate, which has no order among a topic's partitions")
        raise BadValueError(f"it is not a Debezium change event: its op is {event.op!r:.40}")

    def _read_schema(self, text: bytes) -> Records:
        """Records with the encodings that a message's own schema states."""
        envelope = msgspec.json.decode(text, type=_Schema)
        row = next((part for part in envelope.fields if part.field == "after"), envelope)
        encodings = {}
        for column in row.fields:
            dtype, kind = self.layout.schema.get(column.field), (column.name or "").split(".")[-1]
            if dtype is None or column.type == "string":
                continue
            if kind in _UNITS and dtype.is_temporal():
                encodings[column.field] = _UNITS[kind]
            elif kind == "Decimal":
                encodings[column.field] = f"base64:{column.parameters.get('scale')}"
            elif kind == "Bits" and dtype.is_integer():
                encodings[column.field] = "bits"
            elif column.field in self.layout.encodings:
                encodings[column.field] = self.layout.encodings[column.field]
        try:
            return Records(replace(self.layout, encodings=encodings))
        except DefinitionError as error:
            raise BadValueError(f"its schema does not match the table: {error}") from None


FORMATS: dict[str, Callable[[Layout], Format]] = {"json": JsonRows, "debezium": DebeziumEvents}

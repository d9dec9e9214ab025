"""Turns the stored bytes of a column's values into a Series, a whole column at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from lakehouse.connectors.mysql.columns import FIXED_BINARIES, INTEGERS, ColumnType
from lakehouse.connectors.mysql.events import inflate
from lakehouse.connectors.mysql.json_text import json_text
from lakehouse.connectors.mysql.packed import (
    Bytes,
    Integers,
    big_endian,
    date_days,
    datetime_micros,
    decimal_text,
    little_endian,
    time_micros,
    timestamp_micros,
)
from lakehouse.connectors.mysql.server import Server
from lakehouse.connectors.mysql.table_map import INTEGER_WIDTHS, Field, Wire

_UTF8 = ("utf8mb4", "utf8mb3", "utf8", "binary")
_NOT_ASCII = ("ucs2", "utf16", "utf16le", "utf32", "swe7")
_WIRES: dict[str, int] = {
    "float": Wire.FLOAT,
    "double": Wire.DOUBLE,
    "decimal": Wire.DECIMAL,
    "bit": Wire.BIT,
    "year": Wire.YEAR,
    "date": Wire.DATE,
    "datetime": Wire.DATETIME,
    "timestamp": Wire.TIMESTAMP,
    "time": Wire.TIME,
    "enum": Wire.ENUM,
    "set": Wire.SET,
}


def is_logged_as(kind: ColumnType, field: Field) -> bool:
    if kind.name in INTEGERS:
        return INTEGER_WIDTHS.get(field.wire) == INTEGERS[kind.name][0]
    if field.wire == Wire.DECIMAL and field.sizes != kind.sizes:
        return False
    return field.wire == _WIRES[kind.name] if kind.name in _WIRES else field.variable


def decode_column(server: Server, field: Field, kind: ColumnType, raw: list[bytes]) -> pl.Series:
    """Decode values, none of them null, to what a snapshot gives for them."""
    if field.variable:
        return _decode_variable(server, field, kind, raw)
    data = np.frombuffer(b"".join(raw), np.uint8).reshape(len(raw), field.width)
    if field.wire in (Wire.ENUM, Wire.SET):
        labels = decode_text(server, field.collation, field.labels)
        return _decode_labels(little_endian(data), labels, field.wire)
    if field.wire == Wire.DECIMAL:
        return decimal_text(data, *field.sizes).cast(kind.dtype)
    if field.wire in INTEGER_WIDTHS:
        spare = 64 - 8 * field.width
        values = little_endian(data)
        numbers = values.view(np.uint64) if kind.unsigned else values << spare >> spare
        return pl.Series(numbers).cast(kind.dtype)
    return _DECODERS[field.wire](data).cast(kind.dtype)


def decode_text(
    server: Server, collation: int, raw: Sequence[bytes], errors: str = "strict"
) -> list[str]:
    """The server converts what is not UTF-8: Python's codecs differ from its character sets."""
    charset = server.charsets[collation]
    if charset in _UTF8:
        return [value.decode(errors=errors) for value in raw]
    foreign = list({value for value in raw if charset in _NOT_ASCII or not value.isascii()})
    texts = dict(
        zip(foreign, server.render(f"CONVERT({{}} USING {charset})", foreign), strict=True)
    )
    return [texts[value] if value in texts else value.decode() for value in raw]


def _decode_variable(server: Server, field: Field, kind: ColumnType, raw: list[bytes]) -> pl.Series:
    if field.wire in (Wire.COMPRESSED_BLOB, Wire.COMPRESSED_VARCHAR):
        raw = [inflate(value) if value and value[0] else value[1:] for value in raw]
    if kind.name == "binary" or kind.name in FIXED_BINARIES:
        raw = [value.ljust(field.sizes[0], b"\0") for value in raw]  # logged without the padding
    if kind.dtype == pl.Binary:
        return pl.Series(raw, dtype=pl.Binary)
    if kind.name in FIXED_BINARIES:
        texts = server.render(f"CAST({{}} AS {kind.name})", raw)
    elif field.wire == Wire.JSON:
        texts = list(map(json_text, raw))
    else:
        texts = decode_text(server, field.collation, raw)
    return pl.Series(texts, dtype=pl.String)


def _decode_labels(numbers: Integers, labels: list[str], wire: int) -> pl.Series:
    if wire == Wire.ENUM:
        return pl.Series(["", *labels]).gather(numbers)
    masks, positions = np.unique(numbers, return_inverse=True)
    sets = [
        ",".join(label for bit, label in enumerate(labels) if mask >> bit & 1)
        for mask in masks.tolist()
    ]
    return pl.Series(sets, dtype=pl.String).gather(positions)


_DECODERS: dict[int, Callable[[Bytes], pl.Series]] = {
    Wire.FLOAT: lambda data: pl.Series(data.view("<f4").ravel()),
    Wire.DOUBLE: lambda data: pl.Series(data.view("<f8").ravel()),
    Wire.BIT: lambda data: pl.Series(big_endian(data).view(np.uint64)),
    Wire.YEAR: lambda data: (pl.Series(little_endian(data)) + 1900).replace(1900, 0),
    Wire.DATE: date_days,
    Wire.DATETIME: datetime_micros,
    Wire.TIMESTAMP: timestamp_micros,
    Wire.TIME: time_micros,
}

"""The binlog's table map: how the columns of the row events that follow it are laid out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from lakehouse.connectors.mysql.events import reader
from lakehouse.connectors.mysql.packed import decimal_width


class Wire(IntEnum):
    TINY = 1
    SHORT = 2
    LONG = 3
    FLOAT = 4
    DOUBLE = 5
    LONGLONG = 8
    INT24 = 9
    DATE = 10
    YEAR = 13
    VARCHAR = 15
    BIT = 16
    TIMESTAMP = 17
    DATETIME = 18
    TIME = 19
    COMPRESSED_BLOB = 140
    COMPRESSED_VARCHAR = 141
    VECTOR = 242
    JSON = 245
    DECIMAL = 246
    ENUM = 247
    SET = 248
    BLOB = 252
    CHAR = 254
    GEOMETRY = 255


INTEGER_WIDTHS: dict[int, int] = {
    Wire.TINY: 1,
    Wire.SHORT: 2,
    Wire.INT24: 3,
    Wire.LONG: 4,
    Wire.LONGLONG: 8,
}
_WIDTHS = {**INTEGER_WIDTHS, Wire.DATE: 3, Wire.YEAR: 1}
_WHOLE_SECONDS: dict[int, int] = {Wire.TIMESTAMP: 4, Wire.DATETIME: 5, Wire.TIME: 3}
_VARCHARS = (Wire.VARCHAR, Wire.COMPRESSED_VARCHAR)
_TEXTS = (*_VARCHARS, Wire.CHAR, Wire.BLOB, Wire.COMPRESSED_BLOB, Wire.VECTOR)
# The keys of the optional metadata.
_CHARSETS, _NAMES, _SET_LABELS, _ENUM_LABELS, _LABEL_CHARSETS = 2, 4, 5, 6, 10


@dataclass(frozen=True)
class Field:
    name: str  # empty unless binlog_row_metadata was FULL
    wire: int
    width: int  # the bytes of a value, or of its length if `variable`
    variable: bool
    sizes: tuple[int, ...]  # precision and scale, or the bytes that a CHAR can hold
    collation: int
    labels: tuple[bytes, ...]


@dataclass(frozen=True, eq=False)
class TableMap:
    fields: tuple[Field, ...]


def table_of(description: bytes) -> tuple[str, str]:
    """The database and table that a map describes."""
    return _read_names(reader(description))


def parse_table_map(description: bytes, is_mariadb: bool) -> TableMap:
    cursor = reader(description)
    _read_names(cursor)
    wires = cursor.read_length_coded_string()
    metadata = reader(cursor.read_length_coded_string())
    shapes = [_read_shape(wire, metadata) for wire in wires]
    cursor.advance((len(wires) + 7) // 8)  # which columns are nullable
    optional, rest = {}, reader(cursor.read_all() + b"\0")
    while key := rest.read_uint8():
        optional[key] = rest.read_length_coded_string()

    names = reader(optional.get(_NAMES, bytes(len(wires))))
    texts = (*_TEXTS, Wire.GEOMETRY) if is_mariadb else _TEXTS
    text_collations = _collations(optional, _CHARSETS)
    label_collations = _collations(optional, _LABEL_CHARSETS)
    label_lists = {
        wire: reader(optional.get(key, bytes(len(wires))))
        for wire, key in ((Wire.ENUM.value, _ENUM_LABELS), (Wire.SET.value, _SET_LABELS))
    }
    fields = []
    for wire, width, variable, sizes in shapes:
        collation, labels = next(text_collations) if wire in texts else 0, []
        if source := label_lists.get(wire):
            collation, count = next(label_collations), source.read_length_encoded_integer()
            labels = [source.read_length_coded_string() for _ in range(count)]
        name = names.read_length_coded_string().decode()
        fields.append(Field(name, wire, width, variable, sizes, collation, tuple(labels)))
    return TableMap(tuple(fields))


def _read_names(cursor: Any) -> tuple[str, str]:
    database, table = (cursor.read(cursor.read_uint8() + 1)[:-1].decode() for _ in range(2))
    return database, table


def _read_shape(wire: int, metadata: Any) -> tuple[int, int, bool, tuple[int, ...]]:
    """A column's real wire type, width, whether it is variable, and sizes."""
    if wire in (Wire.FLOAT, Wire.DOUBLE):
        return wire, metadata.read_uint8(), False, ()
    if wire in _WHOLE_SECONDS:
        return wire, _WHOLE_SECONDS[wire] + (metadata.read_uint8() + 1) // 2, False, ()
    if wire == Wire.DECIMAL:
        sizes = tuple(metadata.read(2))
        return wire, decimal_width(*sizes), False, sizes
    if wire == Wire.BIT:
        bits, whole_bytes = metadata.read(2)
        return wire, whole_bytes + (bits > 0), False, ()
    if wire in _VARCHARS:
        return wire, 1 if metadata.read_uint16() < 256 else 2, True, ()
    if wire == Wire.CHAR:
        real, low = metadata.read(2)
        if real in (Wire.ENUM, Wire.SET):
            return real, low, False, ()
        length = (~real & 0x30) << 4 | low  # two bits of the type hold the top of the length
        return wire, 1 if length < 256 else 2, True, (length,)
    if wire in (Wire.BLOB, Wire.COMPRESSED_BLOB, Wire.GEOMETRY, Wire.JSON, Wire.VECTOR):
        return wire, metadata.read_uint8(), True, ()
    return wire, _WIDTHS.get(wire, 0), False, ()


def _collations(optional: dict[int, bytes], key: int) -> Iterator[int]:
    """Collations in column order: a default with exceptions under `key`, or a list after it."""
    listed = _integers(optional.get(key + 1, b""))
    default, *pairs = _integers(optional.get(key, b"\0"))
    known = dict(enumerate(listed)) | dict(zip(pairs[::2], pairs[1::2], strict=True))
    return (known.get(index, default) for index in range(1 << 16))


def _integers(data: bytes) -> list[int]:
    cursor = reader(data + b"\xfb")  # reads as None
    return list(iter(cursor.read_length_encoded_integer, None))

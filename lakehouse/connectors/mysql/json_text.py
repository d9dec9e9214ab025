"""MySQL's binary JSON, as the text that a SELECT gives. MariaDB stores JSON as text already."""

import base64
import struct
from decimal import Decimal

import numpy as np
import orjson

from lakehouse.connectors.mysql.packed import decimal_text

_LITERAL, _DOUBLE, _STRING = 4, 11, 12
_INTEGERS = {5: "<h", 6: "<H", 7: "<i", 8: "<I", 9: "<q", 10: "<Q"}
# An opaque value names its column type.
_TIMESTAMP, _DATE, _TIME, _DATETIME, _DECIMAL = 7, 10, 11, 12, 246


def json_text(document: bytes) -> str:
    return _value(document[0], document, 1) if document else "null"


def _value(kind: int, data: bytes, at: int) -> str:
    if kind < _LITERAL:
        return _container(data, at, is_object=kind < 2, width=4 if kind & 1 else 2)
    if kind == _LITERAL:
        return ("null", "true", "false")[data[at]]
    if kind in _INTEGERS:
        return str(struct.unpack_from(_INTEGERS[kind], data, at)[0])
    if kind == _DOUBLE:
        return _double(struct.unpack_from("<d", data, at)[0])
    if kind == _STRING:
        return _quote(_sized(data, at))
    return _opaque(data[at], _sized(data, at + 1))


def _container(data: bytes, start: int, is_object: bool, width: int) -> str:
    """A count and a size, then entries for the keys and the values, with offsets from `start`."""

    def number(at: int, size: int = width) -> int:
        return int.from_bytes(data[at : at + size], "little")

    count, keys_at = number(start), start + 2 * width
    values_at = keys_at + is_object * count * (width + 2)
    items = []
    for index in range(count):
        entry = values_at + index * (1 + width)
        kind = data[entry]
        inline = _LITERAL <= kind <= (8 if width == 4 else 6)
        text = _value(kind, data, entry + 1 if inline else start + number(entry + 1))
        if is_object:
            entry = keys_at + index * (width + 2)
            key = start + number(entry)
            text = f"{_quote(data[key : key + number(entry + width, 2)])}: {text}"
        items.append(text)
    return ("{%s}" if is_object else "[%s]") % ", ".join(items)


def _sized(data: bytes, at: int) -> bytes:
    """Bytes after their length, which has seven bits in each of its own."""
    size = shift = 0
    while True:
        size |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return data[at : at + size]


def _quote(text: bytes) -> str:
    return orjson.dumps(text.decode()).decode()


def _double(value: float) -> str:
    number = Decimal(repr(value)).normalize()
    point = number.adjusted() + 1
    if point > -15 and (point <= 15 or len(number.as_tuple().digits) > point):
        text = f"{number:f}"
        return text if "." in text else text + ".0"
    return f"{number:e}".replace("e+", "e")


def _opaque(column_type: int, data: bytes) -> str:
    if column_type == _DECIMAL:
        digits = np.frombuffer(data, np.uint8, offset=2).reshape(1, -1)
        return str(decimal_text(digits, data[0], data[1]).item())
    if column_type not in (_TIMESTAMP, _DATE, _TIME, _DATETIME):
        return _quote(b"base64:type%d:%s" % (column_type, base64.encodebytes(data).rstrip()))
    signed = int.from_bytes(data, "little", signed=True)
    packed, micros = divmod(abs(signed), 1 << 24)
    rest = f"{packed >> 6 & 63:02}:{packed & 63:02}.{micros:06}"
    if column_type == _TIME:
        return f'"{"-" * (signed < 0)}{packed >> 12:02}:{rest}"'
    year, month = divmod(packed >> 22, 13)
    date = f"{year:04}-{month:02}-{packed >> 17 & 31:02}"
    return f'"{date}"' if column_type == _DATE else f'"{date} {packed >> 12 & 31:02}:{rest}"'

"""Our schema and statistics in Delta's JSON.

Delta finds columns by name. Column mapping and type widening would lift that, but Polars refuses
tables that use them, so those changes wait for a full compaction.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

import orjson
import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.format.datafile import DataFile
from lakehouse.format.schema import Column, Schema
from lakehouse.format.store import EPOCH
from lakehouse.services.publish.refusals import no_such_type, old_files
from lakehouse.services.publish.view import Statistics, View

NO_ZONE = "timestamp_ntz"
_PLAIN: dict[type, str] = {
    pl.Int8: "byte",
    pl.Int16: "short",
    pl.Int32: "integer",
    pl.Int64: "long",
    pl.UInt8: "short",
    pl.UInt16: "integer",
    pl.Float32: "float",
    pl.Float64: "double",
    pl.Boolean: "boolean",
    pl.Binary: "binary",
    pl.Date: "date",
    **dict.fromkeys((pl.String, pl.Categorical, pl.Enum), "string"),
}
_EXACT_DIGITS = 15  # Some readers parse JSON numbers as doubles.


def schema_string(schema: Schema) -> str:
    fields = [_field(each.name, _type(each, each.dtype), not each.not_null) for each in schema]
    return orjson.dumps(_struct(fields)).decode()


def check_files(view: View) -> None:
    """Refuses files in which a reader that goes by name would not find our values."""
    schema = view.snapshot.definition.schema
    for layout, in_file in view.stored_schemas():
        names = Counter(name.lower() for name in in_file.names)
        for column in schema:
            stored = column.stored_in(layout)
            if stored is None and column.initial is not None:
                change = "was added with a default"
            elif stored is None and column.name.lower() in names:
                change = "took the name of an earlier column"
            elif stored and stored.name != column.name:
                change = f"was renamed from {stored.name!r}"
            elif stored and stored.dtype != column.dtype and not _reads_alike(column, stored.dtype):
                change = f"was widened from {stored.dtype} to {column.dtype}"
            elif names[column.name.lower()] > 1:
                change = "differs only in case from a dropped column"
            else:
                continue
            raise old_files("Delta", column.name, change)


def _reads_alike(column: Column, before: pl.DataType) -> bool:
    return bool(_PLAIN.get(type(before)) == _type(column, column.dtype))


def statistics_string(file: DataFile, columns: Sequence[Statistics]) -> str:
    lows, highs = {}, {}
    for each in columns:
        low, high = _bound(each.low, each.column, 0), _bound(each.high, each.column, 999)
        if low is not None and high is not None:
            lows[each.column.name], highs[each.column.name] = low, high
    nulls = {each.column.name: each.nulls for each in columns}
    body = {"minValues": lows, "maxValues": highs, "nullCount": nulls}
    return orjson.dumps({"numRecords": file.rows, **body, "tightBounds": False}).decode()


def _bound(value: Any, column: Column, round_up: int) -> Any:
    dtype = column.dtype
    if value is None or isinstance(dtype, pl.Binary | pl.Boolean):
        return None
    if isinstance(dtype, pl.Decimal):
        exact = len(value.as_tuple().digits) <= _EXACT_DIGITS
        return orjson.Fragment(format(value, "f")) if exact else None
    try:
        if dtype == pl.Date:
            return (EPOCH + timedelta(days=value)).date().isoformat()
        if isinstance(dtype, pl.Datetime):  # Delta keeps milliseconds.
            time = EPOCH + timedelta(milliseconds=(value + round_up) // 1000)
            text = time.replace(tzinfo=None).isoformat(timespec="milliseconds")
            return f"{text}Z" if dtype.time_zone else text
    except OverflowError:
        return None
    return value


def _type(column: Column, dtype: Any) -> Any:
    match dtype:
        case pl.Decimal():
            return f"decimal({dtype.precision},{dtype.scale})"
        case pl.Datetime() if dtype.time_unit != "ns":
            return "timestamp" if dtype.time_zone else NO_ZONE
        case pl.Map():
            parts = {"keyType": _type(column, dtype.key), "valueType": _type(column, dtype.value)}
            return {"type": "map", **parts, "valueContainsNull": True}
        case pl.List() | pl.Array():
            item = _type(column, dtype.inner)
            return {"type": "array", "elementType": item, "containsNull": True}
        case pl.Struct():
            return _struct(_field(f.name, _type(column, f.dtype), True) for f in dtype.fields)
    if type(dtype) not in _PLAIN:
        raise no_such_type("Delta", column, dtype)
    return _PLAIN[type(dtype)]


def _field(name: str, kind: Any, nullable: bool) -> dict[str, Any]:
    return {"name": name, "type": kind, "nullable": nullable, "metadata": {}}


def _struct(fields: Iterable[dict[str, Any]]) -> dict[str, Any]:
    seen: dict[str, dict[str, Any]] = {}
    for field in fields:
        if (first := seen.setdefault(field["name"].lower(), field)) is not field:
            raise DefinitionError(
                f"Delta ignores case, so it cannot tell {first['name']!r} from {field['name']!r}"
            )
    return {"type": "struct", "fields": list(seen.values())}

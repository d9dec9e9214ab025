"""Our schema and statistics in Iceberg's terms, format version 2. Columns are found by field id."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
from pyiceberg import types
from pyiceberg.conversions import to_bytes
from pyiceberg.schema import Schema as IcebergSchema

from lakehouse.errors import DefinitionError
from lakehouse.format.datafile import DataFile
from lakehouse.format.field_ids import nested_ids
from lakehouse.format.schema import Column, Schema, Stored
from lakehouse.services.publish.refusals import no_such_type, old_files
from lakehouse.services.publish.view import Statistics, View

_PLAIN: dict[type, Any] = {
    **dict.fromkeys((pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16), types.IntegerType()),
    **dict.fromkeys((pl.String, pl.Categorical, pl.Enum), types.StringType()),
    pl.Int64: types.LongType(),
    pl.Float32: types.FloatType(),
    pl.Float64: types.DoubleType(),
    pl.Boolean: types.BooleanType(),
    pl.Binary: types.BinaryType(),
    pl.Date: types.DateType(),
}
_PROMOTIONS = [(types.IntegerType(), types.LongType()), (types.FloatType(), types.DoubleType())]


def iceberg_schema(schema: Schema, schema_id: int = 0) -> IcebergSchema:
    fields = (
        types.NestedField(each.id, each.name, _column_type(each, each.dtype), each.not_null)
        for each in schema
    )
    try:
        return IcebergSchema(*fields, schema_id=schema_id)
    except ValueError as error:  # Such as a column "a.b" beside a struct "a" with a field "b".
        raise DefinitionError(f"Iceberg cannot express this schema: {error}") from None


def check_files(view: View) -> None:
    schema = view.snapshot.definition.schema
    ids = {column.id for column in schema}
    for layout, in_file in view.stored_schemas():
        for column in schema:
            stored = column.stored_in(layout)
            if stored is None and column.initial is not None:
                raise old_files("Iceberg", column.name, "was added with a default")
            if stored and not _promotes(column, stored.dtype):
                change = f"was widened from {stored.dtype} to {column.dtype}"
                raise old_files("Iceberg", column.name, change)
        for field in in_file:
            # Readers convert the whole schema of a file, whichever columns they want.
            if (label := (field.metadata or {}).get(b"PARQUET:field_id")) is None:
                raise old_files("Iceberg", field.name, "is stored with no field id")
            if int(label) not in ids and not _is_readable(field):
                raise old_files("Iceberg", field.name, f"was dropped, and had type {field.type}")


def metrics(
    schema: IcebergSchema, file: DataFile, columns: Sequence[Statistics]
) -> dict[str, dict[int, Any]]:
    """The statistics of a manifest entry."""

    def bounds(pairs: Iterator[tuple[int, Any]]) -> dict[int, bytes]:
        kind: Any = schema.find_type
        return {id: to_bytes(kind(id), value) for id, value in pairs if value is not None}

    return {
        "value_counts": {each.column.id: file.rows for each in columns},
        "null_value_counts": {each.column.id: each.nulls for each in columns},
        "lower_bounds": bounds((each.column.id, each.low) for each in columns),
        "upper_bounds": bounds((each.column.id, each.high) for each in columns),
    }


def _promotes(column: Column, before: pl.DataType) -> bool:
    if before == column.dtype:
        return True
    if isinstance(before, pl.Decimal) and isinstance(column.dtype, pl.Decimal):
        return before.scale == column.dtype.scale
    old, new = _PLAIN.get(type(before)), _column_type(column, column.dtype)
    return old == new or (old, new) in _PROMOTIONS


def _is_readable(field: Any) -> bool:
    dtype = pl.Schema([field])[field.name]
    try:
        _column_type(Column(0, (Stored(0, field.name, dtype),)), dtype)
    except DefinitionError:
        return False
    return True


def _column_type(column: Column, outermost: pl.DataType) -> Any:
    ids = nested_ids(column.id)

    def inner(dtype: Any) -> tuple[int, Any]:
        if (number := next(ids, None)) is None:
            raise DefinitionError(f"column {column.name!r} has too many nested fields for Iceberg")
        return number, convert(dtype)

    def convert(dtype: Any) -> Any:
        match dtype:
            case pl.Decimal():
                return types.DecimalType(dtype.precision, dtype.scale)
            case pl.Datetime() if dtype.time_unit != "ns":
                return types.TimestamptzType() if dtype.time_zone else types.TimestampType()
            case pl.Map():
                return types.MapType(*inner(dtype.key), *inner(dtype.value), value_required=False)
            case pl.List() | pl.Array():
                return types.ListType(*inner(dtype.inner), element_required=False)
            case pl.Struct():
                members = ((each.name, *inner(each.dtype)) for each in dtype.fields)
                fields = (types.NestedField(id, name, kind, False) for name, id, kind in members)
                return types.StructType(*fields)
        if type(dtype) not in _PLAIN:
            raise no_such_type("Iceberg", column, dtype)
        return _PLAIN[type(dtype)]

    return convert(outermost)

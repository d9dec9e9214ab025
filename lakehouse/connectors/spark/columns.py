"""The table's types as Spark's. A value that Spark cannot hold is an error, never rounded."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from lakehouse.errors import DataError, DefinitionError
from lakehouse.read.export import arrow_reader

_STAND_INS: dict[Any, pl.DataType] = {
    pl.UInt8: pl.Int16(),
    pl.UInt16: pl.Int32(),
    pl.UInt32: pl.Int64(),
    pl.UInt64: pl.Decimal(20, 0),
    pl.Int128: pl.Decimal(38, 0),
    pl.UInt128: pl.Decimal(38, 0),
    pl.Float16: pl.Float32(),
    pl.Categorical: pl.String(),
    pl.Enum: pl.String(),
}


def spark_schema(types: Mapping[str, pl.DataType]) -> StructType:
    rows = pl.LazyFrame(schema={name: _stand_in(dtype) for name, dtype in types.items()})
    return from_arrow_schema(arrow_reader(rows).schema)


def spark_batches(rows: pl.LazyFrame, schema: StructType) -> Iterator[Any]:
    """In exactly the Arrow types that Spark expects: it does not cast."""
    types, target = rows.collect_schema(), to_arrow_schema(schema, timezone="UTC")
    for name in (name for name in target.names if name not in types):
        raise DefinitionError(
            f"there is no column {name!r}: load the table, or call register_catalog, again"
        )
    chosen = rows.select(_as_stand_in(name, types[name]) for name in target.names)
    for batch in arrow_reader(chosen):
        yield pa.record_batch(list(map(_cast, batch.columns, target)), schema=target)


def _as_stand_in(name: str, dtype: pl.DataType) -> pl.Expr:
    column = pl.col(name).ext.storage() if isinstance(dtype, pl.BaseExtension) else pl.col(name)
    return column.cast(_stand_in(dtype))


def _stand_in(dtype: Any) -> pl.DataType:
    match dtype:
        case pl.BaseExtension():
            return _stand_in(dtype.ext_storage())
        case pl.Map():
            return pl.Map(_stand_in(dtype.key), _stand_in(dtype.value))
        case pl.List() | pl.Array():
            return pl.List(_stand_in(dtype.inner))
        case pl.Struct():
            return pl.Struct({field.name: _stand_in(field.dtype) for field in dtype.fields})
    return _STAND_INS.get(type(dtype), dtype)


def _cast(values: Any, field: Any) -> Any:
    try:
        return values.cast(field.type)
    except pa.ArrowException as error:
        raise DataError(
            f"column {field.name!r} does not fit Spark's type ({error}): "
            "leave it out with the option columns"
        ) from None

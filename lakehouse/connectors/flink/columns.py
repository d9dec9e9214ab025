"""Gets each column through Flink's pandas batches unchanged.

pandas rounds a BIGINT column that has a null, and takes NaN for null, so numbers come with a
column of null flags. It has no exact form for nested values, so those come pickled.
"""

import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl
import pyarrow as pa
from pyflink.common import Row
from pyflink.table import DataTypes
from pyflink.table.expressions import col, lit
from pyflink.table.udf import udf

from lakehouse.errors import DefinitionError
from lakehouse.format.arrow import series_from_arrow

_NUMBERS = {"TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE"}
_NESTED = {"ARRAY", "MAP", "ROW"}
_OTHERS = {
    "BOOLEAN",
    "CHAR",
    "VARCHAR",
    "BINARY",
    "VARBINARY",
    "DECIMAL",
    "DATE",
    "TIME",
    "TIMESTAMP",
}
_UTC = ("UTC", "Etc/UTC", "GMT", "Z")
NOT_NULL = " NOT NULL"


def sql_types(rows: Any) -> dict[str, str]:
    """From Java, because PyFlink's own schemas report every TIMESTAMP as TIMESTAMP(3)."""
    return {
        column.getName(): column.getDataType().getLogicalType().asSerializableString()
        for column in rows._j_table.getResolvedSchema().getColumns()
    }


@dataclass(frozen=True)
class Column:
    name: str
    form: Literal["plain", "number", "nullable number", "nested"]

    @classmethod
    def of(cls, name: str, sql_type: str, zone: str) -> "Column":
        if zone not in _UTC and "WITH LOCAL TIME ZONE" in sql_type:
            raise DefinitionError(
                f"column {name!r}: PyFlink shifts TIMESTAMP_LTZ values by the session's zone. "
                "Set table.local-time-zone to UTC"
            )
        kind = re.split(r"\W", sql_type)[0]
        if kind in _NUMBERS:
            return cls(name, "number" if sql_type.endswith(NOT_NULL) else "nullable number")
        if kind not in _NESTED | _OTHERS:
            raise DefinitionError(f"column {name!r}: cast {sql_type} to another type")
        return cls(name, "nested" if kind in _NESTED else "plain")

    def arguments(self) -> list[Any]:
        """The Flink expressions whose batches `read` takes."""
        values = col(self.name)
        if self.form == "nested":
            return [udf(_pickled, result_type=DataTypes.BYTES())(values)]
        if self.form == "nullable number":
            return [values.if_null(lit(0).cast(DataTypes.TINYINT())), values.is_null]
        return [values]

    def read(self, arguments: Iterator[Any]) -> pl.Series:
        values = next(arguments)
        if self.form == "nested":
            return pl.Series(self.name, list(map(pickle.loads, values)), dtype=pl.Object)
        nulls = next(arguments).to_numpy() if self.form == "nullable number" else None
        array = pa.array(values, mask=nulls, from_pandas=self.form == "plain")
        return series_from_arrow(array).alias(self.name)


def _pickled(value: Any) -> bytes:
    return pickle.dumps(_plain(value))


def _plain(value: Any) -> Any:
    match value:
        case Row():
            return _plain(value.as_dict())
        case dict():
            return {key: _plain(each) for key, each in value.items()}
        case list():
            return list(map(_plain, value))
    return value

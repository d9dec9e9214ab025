"""Everything that `create_table` and `alter` decide about a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa

from lakehouse.errors import DataError, DefinitionError
from lakehouse.format.arrow import frame_from_arrow
from lakehouse.format.keys import KeyText
from lakehouse.format.limits import MAX_KEY_COLUMNS, MAX_NOTE_LENGTH
from lakehouse.format.partition_spec import PartitionBy, column_names
from lakehouse.format.partitioning import Partitioning
from lakehouse.format.schema import Schema
from lakehouse.format.types import is_key_type, is_ordered
from lakehouse.format.values import comparable

Property = str | int | bool
_DEFAULT_PROPERTIES: dict[str, Property] = {
    "auto_compact": True,
    "target_file_bytes": 64 * 2**20,
    "parquet_compression": "auto",
}
_CODECS = ("auto", "zstd", "snappy", "lz4")


@dataclass(frozen=True)
class Definition:
    schema: Schema
    key: tuple[str, ...]
    precombine: tuple[str, ...]
    table_type: str
    partitioning: Partitioning
    properties: dict[str, Property] = field(default_factory=lambda: dict(_DEFAULT_PROPERTIES))

    @cached_property
    def key_types(self) -> dict[str, pl.DataType]:
        return {name: self.schema[name].dtype for name in self.key}

    @cached_property
    def ordering(self) -> list[str]:
        """The precombine columns that can differ between two entries of one key."""
        return [name for name in self.precombine if name not in self.key]

    @cached_property
    def entry_columns(self) -> list[str]:
        """All that the merge needs to know of a row."""
        return [*self.key, *self.ordering]

    def comparable_key(self, key: KeyText) -> tuple[Any, ...]:
        types = self.key_types.values()
        return tuple(comparable(str(text), dtype) for text, dtype in zip(key, types, strict=True))

    @property
    def copy_on_write(self) -> bool:
        return self.table_type == "cow"

    @property
    def target_file_bytes(self) -> int:
        """Of a file's rows in memory."""
        return int(self.properties["target_file_bytes"])

    def with_property(self, name: str, value: Property | None) -> "Definition":
        """None resets a property of ours, and removes any other."""
        default = _DEFAULT_PROPERTIES.get(name)
        value = default if value is None else value
        if name == "parquet_compression" and value not in _CODECS:
            raise DefinitionError(f"{name} is one of {', '.join(_CODECS)}, not {value!r}")
        if isinstance(default, int) and isinstance(value, str):
            flags: dict[str, Property] = {"true": True, "false": False}
            value = flags.get(value.lower(), int(value) if value.isdecimal() else value)
        if isinstance(default, int) and (type(value) is not type(default) or str(value)[0] in "-0"):
            kind = "True or False" if isinstance(default, bool) else "a positive integer"
            raise DefinitionError(f"the property {name!r} is {kind}, not {value!r}")
        if not isinstance(name, str) or not isinstance(value, Property | None):
            raise DefinitionError(f"the property {name!r} takes text, an integer or a boolean")
        if len(name) + len(str(value)) > MAX_NOTE_LENGTH:
            raise DefinitionError(f"a property has at most {MAX_NOTE_LENGTH} characters")
        changed = {**self.properties, name: value}
        return replace(self, properties={k: v for k, v in changed.items() if v is not None})

    @cached_property
    def json(self) -> dict[str, Any]:
        return {
            "schema": self.schema.to_json(),
            "key": list(self.key),
            "precombine": list(self.precombine),
            "table_type": self.table_type,
            "partitioning": self.partitioning.to_json(),
            "properties": self.properties,
        }

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "Definition":
        return cls(
            Schema.from_json(body["schema"]),
            tuple(body["key"]),
            tuple(body["precombine"]),
            body["table_type"],
            Partitioning.from_json(body["partitioning"]),
            _DEFAULT_PROPERTIES | body["properties"],
        )


def define(
    columns: Any,
    primary_key: str | Sequence[str],
    precombine: str | Sequence[str] | None,
    table_type: str,
    partition_by: PartitionBy,
    defaults: Mapping[str, Any],
    not_null: str | Sequence[str] | None,
    properties: Mapping[str, Property],
) -> Definition:
    """Checks what a user asked for."""
    key = column_names(primary_key, "primary_key")
    if not 1 <= len(key) <= MAX_KEY_COLUMNS:
        raise DefinitionError(f"the primary key has from 1 to {MAX_KEY_COLUMNS} columns")
    if not isinstance(defaults, Mapping):
        raise DefinitionError("defaults is a dict of values, by column name")
    types = _column_types(columns)
    types |= {name: pl.String for name in key if types.get(name) == pl.Categorical}
    schema = Schema().add(types)
    ordering = column_names(precombine, "precombine")
    for role, names, fits in (("key", key, is_key_type), ("precombine", ordering, is_ordered)):
        for name in names:
            if not fits(dtype := schema[name].dtype):
                raise DefinitionError(
                    f"column {name!r} is {dtype}, which cannot be a {role} column"
                )
    if str(table_type).lower() not in ("mor", "cow"):
        raise DefinitionError(f"table_type is 'mor' or 'cow', not {table_type!r}")
    required = {*key, *column_names(not_null, "not_null")}
    schema = schema.put(*(replace(schema[name], not_null=True) for name in required))
    for name in set(key).intersection(defaults):
        raise DefinitionError(f"the key column {name!r} cannot have a default")
    schema = schema.put(*(schema[name].with_default(value) for name, value in defaults.items()))
    partitioning = Partitioning.of(partition_by, schema)
    definition = Definition(schema, key, ordering, table_type.lower(), partitioning)
    if definition.copy_on_write:  # A write costs the whole of each file that it touches.
        properties = {"target_file_bytes": definition.target_file_bytes // 2, **properties}
    for name, value in properties.items():
        definition = definition.with_property(name, value)
    return definition


def _column_types(columns: Any) -> dict[str, Any]:
    if isinstance(columns, pa.Schema):
        try:
            return dict(frame_from_arrow(columns.empty_table()).schema)
        except DataError as error:
            raise DefinitionError(str(error)) from None
    if isinstance(columns, Mapping):
        return dict(columns)
    raise DefinitionError(
        f"a schema is a pl.Schema, a dict of types or a pa.Schema, not {type(columns).__name__}"
    )

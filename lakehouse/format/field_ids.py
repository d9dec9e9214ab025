"""Parquet field ids. Those inside a column follow from its own, as nested types never change."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

_FIRST_NESTED = 2**30
_PER_COLUMN = 2**14
_RESERVED = 2**31 - 201  # Iceberg keeps the ids from here on.


def nested_ids(column_id: int) -> Iterator[int]:
    """For the fields inside a column, each parent before its children. They may run out."""
    first = _FIRST_NESTED + column_id * _PER_COLUMN
    return iter(range(first, min(first + _PER_COLUMN, _RESERVED)))


def with_ids(field: Any, column_id: int) -> Any:
    """An Arrow field with the ids that Iceberg's readers look for, at every level."""
    ids = nested_ids(column_id)

    def inner(child: Any) -> Any:
        return labelled(child, next(ids, None))

    def labelled(each: Any, number: int | None) -> Any:
        kind = each.type
        if pa.types.is_struct(kind):
            kind = pa.struct([inner(child) for child in kind])
        elif pa.types.is_map(kind):
            kind = pa.map_(inner(kind.key_field), inner(kind.item_field))
        elif pa.types.is_large_list(kind):
            kind = pa.large_list(inner(kind.value_field))
        elif pa.types.is_fixed_size_list(kind):
            kind = pa.list_(inner(kind.value_field), kind.list_size)
        label = {} if number is None else {"PARQUET:field_id": str(number)}
        return each.with_type(kind).with_metadata({**(each.metadata or {}), **label})

    return labelled(field, column_id)

"""The wording of what a format cannot express."""

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.format.schema import Column

_REWRITE = "`lakehouse compact --full`"
_WIDER: dict[type, str] = {pl.UInt32: "Int64", pl.UInt64: "Decimal(20, 0)", pl.Float16: "Float32"}


def no_such_type(format: str, column: Column, dtype: pl.DataType) -> DefinitionError:
    """`dtype` is the column's type, or a type inside it."""
    text = f"column {column.name!r}: {format} has no type that reads {dtype} from our files"
    if wider := _WIDER.get(type(column.dtype)):
        text += f". Widen the column to {wider}, and run {_REWRITE}"
    return DefinitionError(text)


def old_files(format: str, name: str, change: str) -> DefinitionError:
    return DefinitionError(
        f"column {name!r} {change}, which {format} cannot express over the files from before. "
        f"Rewrite them with {_REWRITE}, and publish again"
    )


def unreadable_file(path: str) -> DefinitionError:
    return DefinitionError(
        f"{path} has a column of 128-bit integers, which other engines cannot open even once it is "
        f"dropped. Rewrite the file with {_REWRITE}, and publish again"
    )

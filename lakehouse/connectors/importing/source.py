"""What an import needs to know of its source, whatever the format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from lakehouse.errors import DataError, LakehouseError
from lakehouse.format.partition_spec import Range
from timeline import Storage


@dataclass(frozen=True)
class Source:
    """`frames(names)` streams those columns of one version, as often as it is called."""

    schema: pl.Schema
    frames: Callable[[list[str]], Iterator[pl.DataFrame]]
    key: Sequence[str] = ()
    precombine: Sequence[str] = ()
    partition_by: Sequence[str | Range] = ()
    partition_columns: Sequence[str] = ()  # The source's own, within which a key may be unique.
    table_type: str = "mor"
    notes: Sequence[str] = ()  # What the user should know of how it was read.


def reader_options(storage: Storage) -> dict[str, str]:
    """The storage's options for readers built on Rust's object_store."""
    if (access := storage.native_access()) is None:
        return {name: str(value) for name, value in storage.options.items()}
    return {**(access.options or {}), **(access.credentials()[0] if access.credentials else {})}


@contextmanager
def reading(storage: Storage) -> Iterator[None]:
    """The formats' libraries share no root error, and their panics are no `Exception`."""
    try:
        yield
    except BaseException as error:
        panic = type(error).__name__ == "PanicException"
        if isinstance(error, LakehouseError) or not (isinstance(error, Exception) or panic):
            raise
        raise DataError(storage.redact(f"cannot read {storage}: {error}")) from None

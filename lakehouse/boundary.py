"""The edge of the package: whatever goes wrong inside leaves as one of our errors."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from lakehouse.errors import (
    CorruptionError,
    DataError,
    DefinitionError,
    LakehouseError,
    StorageError,
)
from timeline import Damaged, Missing, Storage, StorageFailure, Unstorable, redact

_OURS = (LakehouseError, Damaged, Missing, StorageFailure, Unstorable, OSError)
_POLARS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_DAMAGE_SIGNS = ("parquet", "out of specification", "decompress", "zstd", "snappy", "corrupt")

_first_user: list[int] = []


@contextmanager
def guarded(where: Storage | str) -> Iterator[None]:
    if not _first_user:
        _first_user.append(os.getpid())
    try:
        if _first_user[0] != os.getpid():
            raise LakehouseError(
                "this process is a fork of one that used a table, and Polars would hang in it: "
                "start workers with multiprocessing.get_context('spawn')"
            )
        yield
    except (*_OURS, *_POLARS) as error:
        if getattr(error, "names_table", False):
            raise
        text = f"table {where}: {error}"
        ours = _kind_of(error)(redact(text) if isinstance(where, str) else where.redact(text))
        ours.names_table = True
        raise ours.with_traceback(error.__traceback__) from None


def _kind_of(error: BaseException) -> type[LakehouseError]:
    if isinstance(error, LakehouseError):
        return type(error)
    if isinstance(error, Unstorable):
        return DefinitionError
    text = str(error).lower()
    if isinstance(error, Damaged | Missing | FileNotFoundError) or "404 not found" in text:
        return CorruptionError
    if isinstance(error, StorageFailure):
        return StorageError
    if any(sign in text.replace(".parquet", "") for sign in _DAMAGE_SIGNS):
        return CorruptionError
    return StorageError if isinstance(error, OSError) else DataError


@contextmanager
def reading_input() -> Iterator[None]:
    """Blames the caller's data, and not the table, for what fails in the block."""
    try:
        yield
    except (FileNotFoundError, *_POLARS) as error:
        raise DataError(f"cannot read the rows: {error}") from None

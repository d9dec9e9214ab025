"""Keyed tables on Parquet: upserts, time travel and Polars scans, on disk or S3."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lakehouse.errors import (
    AlreadyExistsError,
    ConflictError,
    CorruptionError,
    DataError,
    DefinitionError,
    LakehouseError,
    NotFoundError,
    StorageError,
)

if TYPE_CHECKING:
    from lakehouse.catalog import Catalog
    from lakehouse.format.partition_spec import Bucket, Range
    from lakehouse.table import Table
    from lakehouse.tables import create_table, drop_table, open_table, scan, table_exists
    from lakehouse.write.committing import WriteResult
    from lakehouse.write.flushing import RowError
    from lakehouse.write.session import Session

__all__ = [
    "AlreadyExistsError",
    "Bucket",
    "Catalog",
    "ConflictError",
    "CorruptionError",
    "DataError",
    "DefinitionError",
    "LakehouseError",
    "NotFoundError",
    "Range",
    "RowError",
    "Session",
    "StorageError",
    "Table",
    "WriteResult",
    "create_table",
    "drop_table",
    "open_table",
    "scan",
    "table_exists",
]

# Imported on first use, so that `lakehouse --help` does not wait for Polars.
_HOMES = {
    "Bucket": "format.partition_spec",
    "Catalog": "catalog",
    "Range": "format.partition_spec",
    "RowError": "write.flushing",
    "Session": "write.session",
    "Table": "table",
    "WriteResult": "write.committing",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("lakehouse-tables")
        if name not in __all__:
            raise AttributeError(f"module 'lakehouse' has no attribute {name!r}")
        value = getattr(import_module(f"lakehouse.{_HOMES.get(name, 'tables')}"), name)
        return globals().setdefault(name, value)

    def __dir__() -> list[str]:
        return __all__

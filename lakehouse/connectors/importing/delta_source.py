"""A Delta table, through `deltalake`'s own engine: it applies deletion vectors and column mapping."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from lakehouse.connectors.importing.source import Source, reader_options
from lakehouse.extras import needs_extra
from lakehouse.format.arrow import frame_from_arrow
from timeline import Storage


def open_delta(storage: Storage) -> Source:
    with needs_extra("delta"):
        from deltalake import DeltaTable

    table = DeltaTable(storage.uri, storage_options=reader_options(storage))

    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        return map(frame_from_arrow, pa.RecordBatchReader.from_stream(table.scan(columns=names)))

    schema = frame_from_arrow(pa.schema(table.schema().to_arrow()).empty_table()).schema
    columns = table.metadata().partition_columns
    return Source(schema, frames, partition_by=columns, partition_columns=columns)

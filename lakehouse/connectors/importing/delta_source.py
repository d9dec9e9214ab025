"""A Delta table, through `deltalake`'s engine: it applies deletion vectors and column mapping."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa

from lakehouse.connectors.importing.source import Source, reader_options
from lakehouse.extras import needs_extra
from lakehouse.format.arrow import frame_from_arrow
from timeline import Storage

# One partition keeps each file's order, and sorting rows again costs more than reading in parallel
# saves.
_SESSION = {"datafusion.execution.batch_size": 131_072, "datafusion.execution.target_partitions": 1}


def open_delta(storage: Storage) -> Source:
    with needs_extra("delta"):
        from deltalake import DeltaTable

    table = DeltaTable(storage.uri, storage_options=reader_options(storage))

    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        stream = table.scan(columns=names, session_config=_SESSION)
        return map(frame_from_arrow, pa.RecordBatchReader.from_stream(stream))

    schema = frame_from_arrow(pa.schema(table.schema().to_arrow()).empty_table()).schema
    columns = table.metadata().partition_columns
    return Source(schema, frames, partition_by=columns, partition_columns=columns)

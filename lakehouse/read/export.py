"""A query as an Arrow stream."""

from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa

from lakehouse.errors import DefinitionError
from lakehouse.read.unstable import batches


def arrow_reader(rows: pl.LazyFrame) -> Any:
    """Runs when it is first read. Avoids Arrow's view types, which many readers lack."""

    def convert(frame: pl.DataFrame) -> Any:
        return frame.to_arrow(compat_level=pl.CompatLevel.oldest())

    def record_batches() -> Iterator[Any]:
        for frame in batches(rows):
            yield from convert(frame).to_batches()

    empty = pl.DataFrame(schema=rows.collect_schema())
    for column in empty:
        try:
            convert(column.to_frame())
        except pa.ArrowInvalid:
            raise DefinitionError(
                f"Arrow has no type for column {column.name!r} ({column.dtype}): cast it in a scan"
            ) from None
    schema = convert(empty).schema
    return pa.RecordBatchReader.from_batches(schema, record_batches())

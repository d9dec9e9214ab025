"""Reads columns of a Parquet file on storage that Polars cannot reach by itself."""

import polars as pl
import pyarrow as pa

from lakehouse.boundary import guarded
from lakehouse.errors import CorruptionError
from lakehouse.format.datafile import DataFile
from timeline import Storage

_TAIL_BYTES = 16 * 1024


def fetch_columns(storage: Storage, file: DataFile, columns: list[str]) -> pl.DataFrame:
    """Fetches the footer and those columns' bytes into an otherwise blank copy of the file."""
    import pyarrow.parquet as pq  # Slow to import, and most storage never gets here.

    copy = bytearray(file.bytes)

    def fetch(span: tuple[int, int]) -> None:
        start, end = span
        data = storage.read_range(file.path, start, end)
        if len(data) != end - start:
            raise CorruptionError(f"{file.path} is damaged: it is shorter than it was written")
        copy[start:end] = data

    with guarded(storage):
        tail = max(file.bytes - _TAIL_BYTES, 0)
        fetch((tail, file.bytes))
        footer = max(file.bytes - 8 - int.from_bytes(copy[-8:-4], "little"), 0)
        if footer < tail:
            fetch((footer, tail))
            tail = footer
        try:
            metadata = pq.read_metadata(pa.BufferReader(copy)) if tail else None
        except pa.ArrowNotImplementedError:  # 128-bit integers.
            metadata = None
            fetch((0, tail))
        except (pa.ArrowException, OSError) as error:
            raise CorruptionError(f"{file.path} is damaged: {error}") from None
        spans: list[tuple[int, int]] = []
        nested = tuple(f"{name}." for name in columns)
        for group in map(metadata.row_group, range(metadata.num_row_groups)) if metadata else ():
            for chunk in map(group.column, range(group.num_columns)):
                if f"{chunk.path_in_schema}.".startswith(nested):
                    start = chunk.dictionary_page_offset or chunk.data_page_offset
                    end = min(start + chunk.total_compressed_size, tail)
                    if spans and start - spans[-1][1] < 1024:
                        start = spans.pop()[0]
                    spans += [(start, end)] * (start < end)
        storage.each(fetch, spans)
        return pl.read_parquet(bytes(copy), columns=columns)

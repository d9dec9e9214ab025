"""A version as other formats see it: files of rows, each with the positions that are dead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa
from pyroaring import FrozenBitMap

from lakehouse.errors import CorruptionError
from lakehouse.format.datafile import DataFile, checksum
from lakehouse.format.schema import Column
from lakehouse.format.snapshot import Snapshot
from lakehouse.read.settle import settle
from lakehouse.services.publish.refusals import unreadable_file

_COLUMNS_WITH_STATISTICS = 32


@dataclass(frozen=True)
class Mask:
    positions: FrozenBitMap
    digest: str  # Tells a later publish whether the mask changed.


@dataclass(frozen=True)
class Statistics:
    """Of one column, dead rows included. Times are integers: days or microseconds since 1970."""

    column: Column
    low: Any
    high: Any
    nulls: int


@dataclass(frozen=True)
class View:
    snapshot: Snapshot
    files: dict[str, DataFile]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "View":
        settled = settle(snapshot)
        return cls(settled, {f.path: f for f in settled.files.where(pl.col("kind") != "deletes")})

    @cached_property
    def masks(self) -> dict[str, Mask]:
        return {
            path: Mask(dead, checksum(dead.serialize()))
            for path, dead in self.snapshot.masks.items()
            if dead and path in self.files
        }

    def statistics(self, paths: Sequence[str]) -> dict[str, list[Statistics]]:
        files, definition = self.snapshot.files, self.snapshot.definition
        listed = files.frame("path").to_series()
        chosen = listed.is_in(list(paths))
        order = listed.filter(chosen).to_list()
        found: dict[str, list[Statistics]] = {path: [] for path in order}
        wanted = {*definition.entry_columns, *definition.partitioning.columns}
        for position, column in enumerate(definition.schema if order else ()):
            # Null counts of nested columns are by leaf in both formats, and ours are not.
            if column.dtype.is_nested() or not (
                position < _COLUMNS_WITH_STATISTICS or column.name in wanted
            ):
                continue
            low, high, nulls = (each.filter(chosen) for each in files.statistics(column))
            for path, *values in zip(order, _bounds(low), _bounds(high), nulls, strict=True):
                if values[-1] is not None:
                    found[path].append(Statistics(column, *values))
        return found

    def stored_schemas(self) -> Iterator[tuple[int, Any]]:
        """Each layout in use, with the Arrow schema of its files: it names dropped columns too."""
        samples = {file.layout: file for file in self.files.values()}
        footers = self.snapshot.objects.storage.each(self._stored_schema, samples.values())
        return zip(samples, footers, strict=True)

    def _stored_schema(self, file: DataFile) -> Any:
        import pyarrow.parquet as pq  # Slow to import, and every `clean` imports this module.

        objects = self.snapshot.objects
        key = ("stored schema", file.path)
        if (schema := objects.cached(key)) is None:
            tail = objects.storage.read_range(file.path, file.bytes - 8, file.bytes)
            start = max(file.bytes - 8 - int.from_bytes(tail[:4], "little"), 0)
            footer = objects.storage.read_range(file.path, start, file.bytes)
            try:
                schema = pq.read_schema(pa.BufferReader(footer))
            except pa.ArrowNotImplementedError:
                raise unreadable_file(file.path) from None
            except (pa.ArrowException, OSError) as error:
                raise CorruptionError(f"{file.path} is damaged: {error}") from None
            objects.remember(key, schema, 256 * len(schema))
        return schema


def _bounds(values: pl.Series) -> list[Any]:
    dtype = values.dtype
    # Engines disagree on where NaN and -0.0 sort, and an Enum is not ordered as its text is.
    if dtype.is_float() or isinstance(dtype, pl.Enum):
        return [None] * len(values)
    if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ms":
        millis = values.to_physical()
        return [None if t is None or abs(t) >= 2**63 // 1000 else t * 1000 for t in millis]
    return (values.to_physical() if dtype.is_temporal() else values).to_list()

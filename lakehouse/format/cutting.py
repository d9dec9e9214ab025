"""Cuts rows into files, and writes those."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil

import polars as pl

from lakehouse.format import names, statistics
from lakehouse.format.datafile import DataFile, Kind, checksum
from lakehouse.format.definition import Definition
from lakehouse.format.encoding import can_tune, write_tuned, write_uniform
from lakehouse.format.keys import take
from lakehouse.format.limits import MAX_TABLETS_PER_WRITE
from lakehouse.format.objects import Objects
from lakehouse.format.tasks import CORES, in_parallel
from timeline import TimelineError

# A batch with fewer rows for each tablet that it touches is one shared log.
ROWS_FOR_OWN_FILE = 4096
SMALLEST_BASE = 8  # A log of this fraction of the target size may become a base file as it is.
_SMALL_LOG_BYTES = 2**20
_OVERSIZE = 1.4  # A file splits only past this, so that a rewrite does not leave a sliver.


def cut_files(
    objects: Objects,
    definition: Definition,
    rows: pl.DataFrame,
    kind: Kind,
    tablet: str | None,
    lasting: bool = True,
) -> list[DataFile]:
    """Unwritten files of about the target size. `rows` are sorted by key."""
    if rows.is_empty():
        return []
    folder = names.DELETES if kind == "deletes" else names.SHARED_LOGS if tablet is None else tablet
    memory = rows.estimated_size()
    share = memory / definition.target_file_bytes
    step = ceil(rows.height / (ceil(share) if share > _OVERSIZE else 1))

    soon_merged = not lasting and memory * SMALLEST_BASE < definition.target_file_bytes

    def describe(part: pl.DataFrame) -> DataFile:
        path = names.new_name(objects.table_id, folder, "parquet")
        file = DataFile.of(path, kind, tablet, part, definition, not soon_merged)
        assert file.content is not None
        # A base file of a copy-on-write table has been rewritten once, and will be again.
        brief = soon_merged or (kind == "base" and definition.copy_on_write)
        file.content.codec = _codec(definition, objects.storage.remote, brief)
        return file

    return in_parallel(describe, rows.iter_slices(step))


def _codec(definition: Definition, remote: bool, brief: bool) -> object:
    """Zstandard pays only where bytes cross a network. LZ4 is the fastest, and the largest."""
    if (chosen := definition.properties["parquet_compression"]) != "auto":
        return chosen
    return "zstd" if remote else "lz4" if brief else None


def cut_logs(
    objects: Objects,
    definition: Definition,
    rows: pl.DataFrame,
    always_by_tablet: bool,
    most_tablets: float = MAX_TABLETS_PER_WRITE,
) -> list[DataFile]:
    """Logs for rows of any tablets: one for each where that pays, else shared."""
    if not definition.partitioning.levels:
        return cut_files(objects, definition, rows, "log", "", always_by_tablet)
    if rows.height >= (1 if always_by_tablet else ROWS_FOR_OWN_FILE):
        groups = definition.partitioning.groups(rows, most_tablets)
        if always_by_tablet or rows.height >= ROWS_FOR_OWN_FILE * groups.height:
            tablets = definition.partitioning.named(groups, definition.schema)
            grouped = (
                take(rows, pl.concat(tablets.values(), rechunk=True)) if len(tablets) > 1 else rows
            )
            files, start = [], 0
            for tablet, positions in tablets.items():
                part = grouped.slice(start, len(positions))
                files += cut_files(objects, definition, part, "log", tablet, always_by_tablet)
                start += len(positions)
            return files
    return cut_files(objects, definition, rows, "log", None, lasting=False)


def as_direct(files: Iterable[DataFile], direct: bool = True) -> list[DataFile]:
    return [replace(file, direct=direct) for file in files]


def write_files(objects: Objects, files: Sequence[DataFile]) -> list[DataFile]:
    """Store those of `files` that are only in memory."""
    storage = objects.storage

    def write(file: DataFile) -> None:
        assert file.content is not None
        # A lone log would leave all cores but one idle, while its writer waits.
        tuned = can_tune(file.content) and (len(unwritten) > 1 or file.kind == "base")
        produce = partial(write_tuned if tuned else write_uniform, file.content)
        data = storage.write_from(file.path, produce, file.memory > _SMALL_LOG_BYTES)
        if statistics.takes_text_from_footer(file.content.rows):
            statistics.fill_from_footer(file.stats, file.content.definition.schema, data)
        file.content.written = (len(data), checksum(data))
        if storage.remote and file.kind != "base" and file.memory < _SMALL_LOG_BYTES:
            # Its writer will soon merge it, and need not fetch it again.
            objects.remember(file.path, data, len(data))

    unwritten = [file for file in files if file.content and not file.content.written]
    large = any(file.memory > _SMALL_LOG_BYTES for file in unwritten)
    workers = storage.parallel_calls if storage.remote and not large else CORES + 2
    try:
        in_parallel(write, unwritten, workers)
    except Exception:
        # On a worker nobody else knows these names, and a full disk needs the space back.
        with suppress(TimelineError):
            storage.delete(file.path for file in unwritten)
        for file in unwritten:
            assert file.content is not None
            file.content.written = None
        raise
    return [file.without_content() for file in files]

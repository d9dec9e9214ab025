"""Reads and checks every file before anything is written, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from tempfile import mkdtemp

import polars as pl

from lakehouse.connectors.files.columns import Columns, Target
from lakehouse.connectors.files.conversion import Conversion, TypeWidenedError
from lakehouse.connectors.files.delimited import DelimitedReader
from lakehouse.connectors.files.json_lines import JsonLinesReader
from lakehouse.connectors.files.nested import with_text_for_null
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.reader import Reader
from lakehouse.connectors.files.source import Source
from lakehouse.errors import DataError

MEMORY_BYTES = 512 << 20


@dataclass(frozen=True)
class Staged:
    """Rows in the order to apply them. Neighbouring frames differ in their columns."""

    frames: tuple[pl.DataFrame | pl.LazyFrame, ...]
    columns: Columns
    notes: tuple[str, ...]


def stage(sources: Sequence[Source], target: Target, options: ReadOptions) -> Staged:
    """The frames may read from the sources' scratch folder."""
    columns = Columns(target, options)
    inputs = [_open(source, target, options) for source in sources]
    while True:
        try:
            parts = list(_parts(inputs, columns, options))
            break
        except TypeWidenedError:
            continue
    for name in columns.evidence:
        columns.types[name] = with_text_for_null(columns.types[name])
    typed = (_typed(part.lazy(), columns) for part in parts)
    frames = [pl.concat(run) for _, run in groupby(typed, pl.LazyFrame.collect_schema)]
    in_memory = all(isinstance(part, pl.DataFrame) for part in parts)
    return Staged(
        frames=tuple(pl.collect_all(frames, engine="in-memory") if in_memory else frames),
        columns=columns,
        notes=tuple(
            note for each in inputs if not isinstance(each, Source) for note in each.notes.values()
        ),
    )


def _open(source: Source, target: Target, options: ReadOptions) -> Reader | Source:
    if source.format == "parquet":
        return source
    if source.format == "jsonl":
        return JsonLinesReader(source, options)
    return DelimitedReader(source, target.key, target.schema.names(), options)


def _parts(
    inputs: Sequence[Reader | Source], columns: Columns, options: ReadOptions
) -> Iterator[pl.DataFrame | pl.LazyFrame]:
    held = 0.0
    for each in inputs:
        if isinstance(each, Source):
            yield _parquet(each, columns)
            continue
        for frame in Conversion(each, columns, options).frames():
            # Polars's estimate leaves out the 16 bytes that each string's view takes.
            held += frame.estimated_size() + 16 * frame.height * frame.dtypes.count(pl.String())
            yield frame if held <= MEMORY_BYTES else _spill(frame, each.source.scratch)


def _spill(frame: pl.DataFrame, scratch: Path) -> pl.LazyFrame:
    path = Path(mkdtemp(dir=scratch), "rows.arrow")
    frame.write_ipc(path, compression="lz4")
    return pl.scan_ipc(path, glob=False)


def _parquet(source: Source, columns: Columns) -> pl.LazyFrame:
    try:
        rows = pl.scan_parquet(source.path.absolute(), glob=False, hive_partitioning=False)
        schema = rows.collect_schema()
        names = columns.match(schema.names())
        place = {column: pl.nth(schema.names().index(name)) for name, column in names.items()}
        for column in filter(columns.is_key, place):
            nulls = rows.select(place[column].null_count()).collect(engine="streaming").item()
            if nulls:
                raise DataError(f"the key column {column!r} has no value in {nulls:,} rows")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise source.error(f"not a readable Parquet file: {error}") from None
    except DataError as error:
        raise source.error(str(error)) from None
    for name, column in names.items():
        columns.types.setdefault(column, with_text_for_null(schema[name]))
    return rows.select(value.alias(column) for column, value in place.items())


def _typed(part: pl.LazyFrame, columns: Columns) -> pl.LazyFrame:
    """In the table's column order, and with a type for what was still all null when it was read."""
    schema = part.collect_schema()
    values = {name: pl.nth(at) for at, name in enumerate(schema)}
    for name, dtype in schema.items():
        if with_text_for_null(dtype) != dtype and name not in columns.target.schema:
            values[name] = values[name].cast(columns.types[name])
    return part.select(values[name] for name in columns.schema() if name in values)

"""Makes files into checked frames for one write, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, groupby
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
from lakehouse.format.tasks import pack
from lakehouse.write.inputs import Frames

STREAM_FROM_BYTES = 256 << 20
MEMORY_BYTES = 512 << 20

Part = pl.DataFrame | pl.LazyFrame


class IrregularError(Exception):
    """The rest of a streamed input is unlike its start, or it is asked for twice."""


@dataclass(frozen=True)
class Staged:
    """Rows in the order to apply them. Neighbouring frames differ in their columns."""

    frames: tuple[Part | Frames, ...]
    columns: Columns
    readers: Sequence[Reader]

    @property
    def data(self) -> Part | Frames | list[Part | Frames]:
        """The chunks of one frame, unlike those of a list, need not look at each other."""
        return self.frames[0] if len(self.frames) == 1 else list(self.frames)

    @property
    def notes(self) -> tuple[str, ...]:
        """Complete once the frames have been read."""
        return tuple(note for reader in self.readers for note in reader.notes.values())


def stage(sources: Sequence[Source], target: Target, options: ReadOptions, stream: bool) -> Staged:
    """What exceeds the memory waits in the sources' scratch folder.

    With `stream`, a large input is left unread if its start has one shape. Its frames may raise.
    """
    columns = Columns(target, options)
    inputs = [_open(source, target, options) for source in sources]
    readers = [each for each in inputs if not isinstance(each, Source)]
    while True:
        try:
            unread = _parts(inputs, columns, options)
            parts = next(pack(unread, _memory, STREAM_FROM_BYTES), [])
            held = sum(map(_memory, parts))
            is_small = held < STREAM_FROM_BYTES
            shapes = {frozenset(part.collect_schema()) for part in parts}
            if stream and not is_small and len(shapes) == 1 and len(readers) == len(inputs):
                return Staged((_streamed(parts, unread, columns),), columns, readers)
            for part in unread:
                held += _memory(part)
                parts.append(part if held <= MEMORY_BYTES else _spill(part, sources[0].scratch))
            break
        except TypeWidenedError:
            continue
    typed = (_typed(part, columns) for part in parts)
    frames = [pl.concat(run) for _, run in groupby(typed, pl.LazyFrame.collect_schema)]
    # A write takes a DataFrame whole, and a LazyFrame in chunks.
    at_once = is_small and len(readers) == len(inputs)
    ready = pl.collect_all(frames, engine="in-memory") if at_once else frames
    return Staged(tuple(ready), columns, readers)


def _streamed(start: list[Part], unread: Iterator[Part], columns: Columns) -> Frames:
    schema = _typed(start[0], columns).collect_schema()
    readings = count()

    def frames() -> Iterator[pl.DataFrame]:
        if next(readings):
            raise IrregularError  # The write lost a race, and wants the rows again.
        try:
            for part in chain((start.pop(0) for _ in range(len(start))), unread):
                frame = _typed(part, columns).collect(engine="in-memory")
                if frame.schema != schema:
                    raise IrregularError
                yield frame
        except TypeWidenedError:
            raise IrregularError from None

    return Frames(frames)


def _open(source: Source, target: Target, options: ReadOptions) -> Reader | Source:
    if source.format == "parquet":
        return source
    if source.format == "jsonl":
        return JsonLinesReader(source, options)
    return DelimitedReader(source, target.key, target.schema.names(), options)


def _parts(
    inputs: Sequence[Reader | Source], columns: Columns, options: ReadOptions
) -> Iterator[Part]:
    for each in inputs:
        if isinstance(each, Source):
            yield _parquet(each, columns)
        else:
            yield from Conversion(each, columns, options).frames()


def _memory(part: Part) -> float:
    if isinstance(part, pl.LazyFrame):
        return 0
    # Polars's estimate leaves out the 16 bytes that each string's view takes.
    return part.estimated_size() + 16 * part.height * part.dtypes.count(pl.String())


def _spill(part: Part, scratch: Path) -> pl.LazyFrame:
    if isinstance(part, pl.LazyFrame):
        return part
    path = Path(mkdtemp(dir=scratch), "rows.arrow")
    part.write_ipc(path)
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


def _typed(part: Part, columns: Columns) -> pl.LazyFrame:
    """In the table's column order, and with a type for what was still all null when it was read."""
    schema, final = part.collect_schema(), columns.schema()
    values = {name: pl.nth(at) for at, name in enumerate(schema)}
    for name, dtype in schema.items():
        if with_text_for_null(dtype) != dtype and name not in columns.target.schema:
            values[name] = values[name].cast(final[name])
    return part.lazy().select(values[name] for name in final if name in values)

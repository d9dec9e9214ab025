"""Every kind of input, as chunks of bounded size."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from lakehouse.boundary import reading_input
from lakehouse.errors import ConflictError, DataError
from lakehouse.format.arrow import frame_from_arrow
from lakehouse.format.casting import CONVERSION_ERRORS
from lakehouse.format.keys import Flags
from lakehouse.format.tasks import pack
from lakehouse.read.unstable import batches


@dataclass(frozen=True)
class Partial:
    """A frame whose rows, like dicts, leave out different columns. Those cells hold null."""

    frame: pl.DataFrame
    left_out: Mapping[str, Flags]

    def __len__(self) -> int:
        return self.frame.height


@dataclass(frozen=True)
class Cells:
    """Python values, row after row, of rows that all give the same columns."""

    names: list[str]
    values: list[Any]

    def __len__(self) -> int:
        return len(self.values) // len(self.names)

    def column(self, name: str) -> list[Any]:
        return self.values[self.names.index(name) :: len(self.names)]


@dataclass(frozen=True)
class Frames:
    """Rows of one schema that Python makes. Each call of `make` must yield them all, or raise."""

    make: Callable[[], Iterator[pl.DataFrame]]


Dicts = Sequence[Mapping[str, Any]]
Chunk = pl.DataFrame | Partial | Cells | Dicts

CHUNK_BYTES = 256 * 2**20


class Input:
    """Can be read again, as a write that lost a race may have to, unless it is a long stream."""

    def __init__(self, data: Any, split_frames: bool = False, from_table: bool = False) -> None:
        if isinstance(data, Iterable) and not (_is_frame(data) or isinstance(data, Mapping | str)):
            data = list(data)
        self._split_frames = split_frames
        self._spent = False
        self._blaming: Callable[[], AbstractContextManager[None]]
        self._blaming = nullcontext if from_table else reading_input
        self.is_list_of_frames = isinstance(data, list) and bool(data) and _is_frame(data[0])
        self._parts: list[Any] = data if self.is_list_of_frames else [data]

    def chunks(self) -> Iterator[tuple[Chunk, bool]]:
        """Each chunk, and whether it is known to be the only one."""
        if self._spent:
            raise ConflictError(
                "another writer changed what this write depends on, and its input is a stream "
                "that cannot be read twice. Nothing was written: run the write again"
            )
        for index, part in enumerate(self._parts):
            if isinstance(part, pl.LazyFrame | Frames) or _is_stream(part):
                yield from self._streamed(index, part)
                continue
            chunk = _in_memory(part)
            if self._split_frames and isinstance(chunk, pl.DataFrame) and chunk.height:
                step = max(int(chunk.height * CHUNK_BYTES / (chunk.estimated_size() + 1)), 1)
                yield from ((each, False) for each in chunk.iter_slices(step))
            else:
                yield chunk, len(self._parts) == 1

    def _streamed(self, index: int, part: Any) -> Iterator[tuple[Chunk, bool]]:
        groups = pack(_frames(part), pl.DataFrame.estimated_size, CHUNK_BYTES)
        first, was_spent = True, self._spent
        once = _is_stream(part)
        self._spent |= once  # Also if reading it fails halfway.
        while True:
            with self._blaming():
                if not (frames := next(groups, None)):
                    return
                chunk = pl.concat(frames)
            whole = first and sum(each.estimated_size() for each in frames) < CHUNK_BYTES
            frames.clear()
            if once:
                self._parts[index] = chunk if whole else None
                self._spent = was_spent or not whole
            yield chunk, whole and len(self._parts) == 1
            first = False
            del chunk


def _is_frame(data: Any) -> bool:
    return isinstance(data, pl.LazyFrame) or hasattr(data, "__arrow_c_stream__") or _is_pandas(data)


def _is_pandas(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def _is_stream(data: Any) -> bool:
    held = isinstance(data, pl.DataFrame | pa.Table | pa.RecordBatch) or _is_pandas(data)
    return not held and hasattr(data, "__arrow_c_stream__")


def _frames(source: Any) -> Iterator[pl.DataFrame]:
    """Starts with an empty frame, so that the columns of an empty stream are checked too."""
    if isinstance(source, Frames):
        yield from source.make()
        return
    if isinstance(source, pl.LazyFrame):
        yield pl.DataFrame(schema=source.collect_schema())
        yield from batches(source)
        return
    try:
        reader = (
            source
            if isinstance(source, pa.RecordBatchReader)
            else pa.RecordBatchReader.from_stream(source)
        )
        yield frame_from_arrow(reader.schema.empty_table())
        yield from map(frame_from_arrow, reader)
    except pa.ArrowException as error:
        raise DataError(f"cannot read the rows: {error}") from None


def _in_memory(data: Any) -> Chunk:
    if isinstance(data, pl.DataFrame | Partial):
        return data
    if _is_pandas(data):
        try:
            named = [name for name in data.index.names if name is not None and name not in data]
            data = pa.Table.from_pandas(
                data.reset_index(named) if named else data, preserve_index=False
            )
        except CONVERSION_ERRORS as error:
            raise DataError(f"cannot read the rows: {error}") from None
    if isinstance(data, pa.Table | pa.RecordBatch):
        return frame_from_arrow(data)
    if isinstance(data, list):
        kinds = set(map(type, data)) - {dict}
        if (other := next((kind for kind in kinds if not issubclass(kind, Mapping)), None)) is None:
            # A defaultdict would make up the columns that it leaves out.
            return list(map(dict, data)) if kinds else data
        raise DataError(f"a list of rows holds dicts, not {other.__name__}")
    raise DataError(
        "rows come as a Polars or pandas frame, an Arrow stream or a list of dicts, "
        f"not as {type(data).__name__}"
    )


def keys_as_rows(keys: Any, key: Sequence[str]) -> Any:
    """Turns a list of key values or tuples, or one such key, into something `Input` takes."""
    if isinstance(keys, pl.Series | pa.Array | pa.ChunkedArray) or (
        hasattr(keys, "dtype") and getattr(keys, "ndim", 0) == 1
    ):
        series = pl.Series(keys)
        if series.dtype == pl.Struct:
            return series.struct.unnest()
        if len(key) == 1:
            return series.to_frame(key[0])
        keys = series.to_list()
    if _is_frame(keys) or (isinstance(keys, list) and keys and _is_frame(keys[0])):
        return keys
    if (
        isinstance(keys, str | bytes | Mapping)
        or not isinstance(keys, Iterable)
        or (
            isinstance(keys, tuple)
            and len(key) > 1
            and not any(isinstance(k, tuple | list) for k in keys)
        )
    ):
        keys = [keys]

    def as_row(one: Any) -> Mapping[str, Any]:
        if isinstance(one, Mapping):
            return one
        values = one if isinstance(one, tuple | list) else (one,)
        if len(values) != len(key):
            raise DataError(f"the key {one!r} needs a value for each of {list(key)}")
        return dict(zip(key, values, strict=True))

    return [as_row(one) for one in keys]

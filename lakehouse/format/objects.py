"""The files beside the timeline: checked reads, and a bounded cache, as none ever changes."""

import io
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa
from cachetools import LRUCache

from lakehouse.errors import CorruptionError
from lakehouse.format.datafile import DataFile, checksum
from lakehouse.format.names import require_inside
from timeline import Storage

T = TypeVar("T")
R = TypeVar("R", bound="ObjectRef")

_CACHE_BYTES = 384 * 2**20
_ZSTD = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


@dataclass(frozen=True)
class ObjectRef:
    """A mask object, a patch or a checkpoint."""

    path: str
    bytes: int
    checksum: str

    def __post_init__(self) -> None:
        require_inside(self.path)


def encode_arrow(frame: pl.DataFrame) -> bytes:
    # Polars's own writer takes a millisecond or two to start.
    table, sink = frame.to_arrow(compat_level=pl.CompatLevel.oldest()), io.BytesIO()
    with pa.ipc.new_file(sink, table.schema, options=_ZSTD) as writer:
        writer.write_table(table)
    return sink.getvalue()


class Objects:
    def __init__(self, storage: Storage, table_id: str) -> None:
        self.storage = storage
        self.table_id = table_id
        self._cache: Any = LRUCache(_CACHE_BYTES, getsizeof=lambda entry: entry[1])
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Objects, (self.storage, self.table_id)

    def cached(self, key: Hashable) -> Any:
        with self._lock:
            return self._cache.get(key, (None,))[0]

    def remember(self, key: Hashable, value: Any, size: float) -> None:
        if size < _CACHE_BYTES:
            with self._lock:
                self._cache[key] = (value, size + 1024)

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._cache.pop(key, None)

    def read_checked(self, file: ObjectRef | DataFile) -> bytes:
        data = self.storage.read(file.path)
        if len(data) != file.bytes:
            raise CorruptionError(
                f"{file.path} is damaged: it has {len(data)} bytes, not {file.bytes}"
            )
        if checksum(data) != file.checksum:
            raise CorruptionError(f"{file.path} is damaged: its checksum does not match")
        return data

    def load(self, ref: ObjectRef, decode: Callable[[bytes], T], memory: int = 0) -> T:
        value: T | None = self.cached(ref.path)
        if value is None:
            data = self.read_checked(ref)
            value = decode(data)
            self.remember(ref.path, value, memory or 4 * len(data))
        return value

    def load_each(self, refs: Sequence[R], load: Callable[[R], T]) -> list[T]:
        """`load` caches. What is not cached yet is fetched at once."""
        self.storage.each(load, [ref for ref in refs if self.cached(ref.path) is None])
        return [load(ref) for ref in refs]

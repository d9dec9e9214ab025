"""Cuts a file at line ends, so that its parts can be parsed on several threads."""

import io
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from lakehouse.format.tasks import CORES, run_tasks

BLOCK_BYTES = 16 << 20
MAX_ROW_BYTES = 4 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    data: bytes
    # False if no line end came within another MAX_ROW_BYTES.
    whole_lines: bool


@dataclass(frozen=True)
class _Span:
    start: int
    size: int
    whole_lines: bool


class _Reader(threading.local):
    """Each thread reuses one buffer, as fresh memory takes several times as long to fill."""

    def __init__(self, path: Path) -> None:
        self._path, self._buffer = path, io.BytesIO()

    def read(self, span: _Span) -> Block:
        # BytesIO hands out its own bytes, and copies them only if they are still held at a write.
        self._buffer.seek(span.size)
        self._buffer.write(b"\0")
        with self._path.open("rb") as file, self._buffer.getbuffer() as view:
            file.seek(span.start)
            size = file.readinto(view[: span.size])
        self._buffer.truncate(size)
        return Block(self._buffer.getvalue(), span.whole_lines)


def cut(path: Path, start: int) -> Iterator[Block]:
    return map(_Reader(path).read, _spans(path, start))


def map_ahead(parse: Callable[[Block], T], path: Path, start: int) -> Iterator[T]:
    """Like `map` over `cut`, a few blocks ahead of the caller."""
    workers = min(CORES + 1, 8)  # The spare one fills the gaps between the others' queries.
    reader = _Reader(path)
    with ThreadPoolExecutor(workers) as pool:
        spans = _spans(path, start)
        yield from run_tasks(lambda span: parse(reader.read(span)), spans, pool, workers + 1)


def _spans(path: Path, start: int) -> Iterator[_Span]:
    """Blocks start small: until the first has been looked at, they are parsed the long way."""
    size, end = BLOCK_BYTES // 4, path.stat().st_size
    with path.open("rb") as file:
        while start < end:
            file.seek(start + size)
            rest = file.readline(MAX_ROW_BYTES)
            whole_lines = len(rest) < MAX_ROW_BYTES or rest.endswith(b"\n")
            yield _Span(start, min(size + len(rest), end - start), whole_lines)
            start, size = start + size + len(rest), min(2 * size, BLOCK_BYTES)

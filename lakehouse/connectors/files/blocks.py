"""Cuts a file at line ends, so that its parts can be parsed on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import polars as pl

BLOCK_BYTES = 16 << 20
MAX_ROW_BYTES = 4 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    data: bytes
    # False if no line end came within another MAX_ROW_BYTES.
    whole_lines: bool


def cut(path: Path, start: int) -> Iterator[Block]:
    """The first block is small, since it is parsed alone."""
    size = BLOCK_BYTES // 4
    with path.open("rb") as file:
        while True:
            file.seek(start + size)
            rest = file.readline(MAX_ROW_BYTES)
            file.seek(start)
            if not (data := file.read(size + len(rest))):
                return
            yield Block(data, len(rest) < MAX_ROW_BYTES or rest.endswith(b"\n"))
            start, size = start + len(data), BLOCK_BYTES


def map_ahead(parse: Callable[[Block], T], blocks: Iterable[Block]) -> Iterator[T]:
    """Like `map`, a few blocks ahead of the caller. The first comes alone: it is the sample."""
    workers = min(pl.thread_pool_size(), 8)
    coming: deque[Future[T]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for at, block in enumerate(blocks):
            coming.append(pool.submit(parse, block))
            if at == 0 or len(coming) > workers:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()

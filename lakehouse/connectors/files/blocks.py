"""Cuts a file at line ends, so that its parts can be parsed on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import polars as pl

BLOCK_BYTES = 4 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    data: bytes
    # False if no line end came within another BLOCK_BYTES.
    whole_lines: bool


def cut(path: Path, start: int) -> Iterator[Block]:
    with path.open("rb") as file:
        while True:
            file.seek(start + BLOCK_BYTES)
            rest = file.readline(BLOCK_BYTES)
            file.seek(start)
            if not (data := file.read(BLOCK_BYTES + len(rest))):
                return
            yield Block(data, len(rest) < BLOCK_BYTES or rest.endswith(b"\n"))
            start += len(data)


def map_ahead(parse: Callable[[Block], T], blocks: Iterable[Block]) -> Iterator[T]:
    """Like `map`, a few blocks ahead of the caller. The first comes alone: it may be a sample."""
    workers = min(pl.thread_pool_size(), 8)
    coming: deque[Future[T]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for at, block in enumerate(blocks):
            coming.append(pool.submit(parse, block))
            if at == 0 or len(coming) > workers:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()

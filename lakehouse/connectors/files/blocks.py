"""Cuts a file at line ends, so that its parts can be parsed on several threads."""

from collections.abc import Callable, Iterable, Iterator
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


def cut(path: Path, start: int) -> Iterator[Block]:
    """Blocks start small: until the first has been looked at, they are parsed the long way."""
    size = BLOCK_BYTES // 4
    with path.open("rb") as file:
        while True:
            file.seek(start + size)
            rest = file.readline(MAX_ROW_BYTES)
            file.seek(start)
            if not (data := file.read(size + len(rest))):
                return
            yield Block(data, len(rest) < MAX_ROW_BYTES or rest.endswith(b"\n"))
            start, size = start + len(data), min(2 * size, BLOCK_BYTES)


def map_ahead(parse: Callable[[Block], T], blocks: Iterable[Block]) -> Iterator[T]:
    """Like `map`, a few blocks ahead of the caller."""
    workers = min(CORES, 8)
    with ThreadPoolExecutor(workers) as pool:
        yield from run_tasks(parse, blocks, pool, workers + 1)

"""The key and precombine columns of some files, held in memory to be searched."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lakehouse.format.datafile import DataFile
from lakehouse.format.keys import Indices, gather, numbers, search

Codes = NDArray[np.uint64]  # The upper half is from a key's hash, the lower is its position.

_TEXT = (pl.String, pl.Binary)
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing.
_HALF, _POSITION = np.uint64(32), np.uint64(2**32 - 1)
_SEARCH_ADVANTAGE = 32  # One binary search in text costs as much as hashing this many keys.


def _codes(keys: pl.DataFrame) -> Codes:
    values = numbers(keys)
    hashes: Codes = (
        keys.hash_rows().to_numpy() if values is None else values.astype(np.uint64) * _SCATTER
    )
    codes = hashes & ~_POSITION
    codes |= np.arange(keys.height, dtype=np.uint32)
    return codes


@dataclass(frozen=True)
class Wanted:
    """Sorted, distinct keys, in the forms that a search may need."""

    keys: pl.DataFrame

    @cached_property
    def numbers(self) -> NDArray[np.integer] | None:
        return numbers(self.keys)

    @cached_property
    def codes(self) -> Codes:
        return _codes(self.keys)


class KeyIndex:
    """Its rows are the entries of its files, end to end, dead ones too."""

    def __init__(self, files: Sequence[DataFile], entries: pl.DataFrame, key: Sequence[str]):
        starts = accumulate((file.rows for file in files), initial=0)
        self.starts = dict(zip((file.path for file in files), starts, strict=False))
        if len(files) > 1 or entries[key[0]].dtype not in _TEXT:
            entries = pl.DataFrame([c.rechunk() if c.name in key else c for c in entries])
        self.entries = entries
        self._keys = entries[list(key)]
        self._is_sorted = len(files) == 1 and len(key) == 1
        self._numbers = numbers(self._keys) if self._is_sorted else None
        self._sorted_codes: Codes | None = None
        self.will_be_reused = False

    @property
    def size(self) -> float:
        """Bytes, with the views of text and what a search adds."""
        per_row = 8 + 16 * sum(dtype in _TEXT for dtype in self.entries.dtypes)
        return self.entries.estimated_size() + per_row * self.entries.height

    def work(self, keys: int) -> int:
        """About how many keys a search for that many has to hash or compare."""
        is_ready = self._numbers is not None or self._sorted_codes is not None
        return keys if is_ready else keys + self._keys.height

    def in_order(self, files: Sequence[DataFile]) -> list[DataFile]:
        return sorted(files, key=lambda file: self.starts[file.path])

    def find(self, wanted: Wanted, among: Indices) -> tuple[Indices, Indices]:
        """The rows that have one of the keys at `among`, and which key each has."""
        if self._numbers is not None and wanted.numbers is not None:
            values = wanted.numbers[among]
            rows = self._numbers[:-1].searchsorted(values)
            same = self._numbers[rows] == values
            return rows[same], among[same]
        # Many indexes are searched once, and for those hashing does not pay.
        once, self.will_be_reused = not self.will_be_reused, True
        if once and self._is_sorted and len(among) * _SEARCH_ADVANTAGE < self._keys.height:
            rows = search(self._keys[:-1], gather(wanted.keys, among), "left")
        else:
            rows, among = self._same_hash(np.sort(wanted.codes[among]))
        if not len(rows):
            return rows, among
        pairs = zip(gather(self._keys, rows), gather(wanted.keys, among), strict=True)
        same = np.logical_and.reduce([(ours == theirs).to_numpy() for ours, theirs in pairs])
        return rows[same], among[same]

    def _same_hash(self, wanted: Codes) -> tuple[Indices, Indices]:
        # Not a cached_property, which before Python 3.12 computes for one index at a time.
        if (codes := self._sorted_codes) is None:
            (codes := _codes(self._keys)).sort()
            self._sorted_codes = codes
        at = codes.searchsorted(wanted & ~_POSITION)
        pairs = []
        while len(at):
            same = (at < len(codes)) & (codes.take(at, mode="clip") ^ wanted <= _POSITION)
            at, wanted = at[same], wanted[same]
            pairs.append(codes[at] << _HALF | wanted & _POSITION)
            at += 1
        found = np.sort(np.concatenate(pairs))  # By row, so that what follows reads in order.
        return (found >> _HALF).astype(np.int64), (found & _POSITION).astype(np.int64)

"""Loads key indexes, and keeps them on the handle, as files never change."""

from collections.abc import Iterator, Sequence

import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.keys import copied
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.tasks import pack
from lakehouse.read.filescan import FileScan
from lakehouse.read.keyindex import KeyIndex

Indexed = tuple[KeyIndex, Sequence[DataFile]]  # The files are in the order of the index.

_MOST_TEXTS_COPIED = 200_000  # More lie too scattered in memory: reading them back is faster.
_HAS_WRITTEN = object()  # In the cache of a handle that has, and so is likely to write again.
_ROWS_PER_READ = 2_000_000
_SMALL_FILE_ROWS = 16_384  # These share an index: a search of each would cost more than its rows.


class KeyCache:
    """A file's entry holds only a name for its index, so that evicting the index frees it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._objects = snapshot, snapshot.objects
        self._definition = definition = snapshot.definition
        self._shape = repr([(n, definition.schema[n].dtype) for n in definition.entry_columns])

    def held(self, files: Sequence[DataFile]) -> tuple[list[Indexed], list[DataFile]]:
        """The indexes that are in memory, and the files that are in none."""
        named: dict[object, list[DataFile]] = {}
        for file in files:
            named.setdefault(self._objects.cached((file.path, self._shape)), []).append(file)
        groups: dict[KeyIndex | None, list[DataFile]] = {}
        for name, some in named.items():
            groups.setdefault(self._objects.cached(name), []).extend(some)
        held: list[Indexed] = [(i, i.in_order(some)) for i, some in groups.items() if i]
        return held, groups.get(None, [])

    def load(self, files: Sequence[DataFile]) -> Iterator[list[Indexed]]:
        """A few at a time, as they may not all fit into memory."""
        by_size = sorted(files, key=lambda file: file.rows >= _SMALL_FILE_ROWS)
        for batch in pack(by_size, lambda file: file.rows, _ROWS_PER_READ):
            scan = FileScan(self._snapshot.unmasked(), batch)
            entries = scan.lazy(self._definition.entry_columns).collect()
            loaded: list[Indexed] = []
            for group in _groups(batch):
                rows = sum(file.rows for file in group)
                index = KeyIndex(group, entries[:rows], self._definition.key)
                index.will_be_reused = bool(self._objects.cached(_HAS_WRITTEN))
                entries = entries[rows:]
                if not any(file.content for file in group):
                    self._keep(index)
                loaded.append((index, group))
            yield loaded

    def keep_written(self, files: Sequence[DataFile]) -> None:
        """For files that were just committed from memory: the next write will search them."""
        self._objects.remember(_HAS_WRITTEN, True, 0)
        names = self._definition.entry_columns
        files = [file for file in files if file.content]
        has_text = any(
            self._definition.schema[name].dtype in (pl.String, pl.Binary) for name in names
        )
        if has_text and sum(file.rows for file in files) > _MOST_TEXTS_COPIED:
            return
        for group in _groups(files):
            entries = pl.concat([file.content.rows[names] for file in group if file.content])
            # The rows may be a view of arrays that the caller reuses, or of much larger ones.
            self._keep(
                KeyIndex(group, pl.DataFrame(list(map(copied, entries))), self._definition.key)
            )

    def _keep(self, index: KeyIndex) -> None:
        name = object()
        self._objects.remember(name, index, index.size)
        for path in index.starts:
            self._objects.remember((path, self._shape), name, 0)


def _groups(files: Sequence[DataFile]) -> list[list[DataFile]]:
    """The small files together, and then each large one alone."""
    small = [file for file in files if file.rows < _SMALL_FILE_ROWS]
    return [small] * bool(small) + [[file] for file in files if file.rows >= _SMALL_FILE_ROWS]

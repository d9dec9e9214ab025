"""Finds the live entries of given keys, reading only key and precombine columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.encoding import ROW_GROUP_ROWS
from lakehouse.format.keys import Flags, Indices, gather, search
from lakehouse.format.patches import Patch
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.tasks import CORES, in_parallel
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.keycache import Indexed, KeyCache
from lakehouse.read.keyindex import Wanted

_WORTH_THREADS = 200_000  # Keys.


@dataclass(frozen=True)
class Candidate:
    file: DataFile
    keys: Indices  # Which of the keys it may hold.


@dataclass(frozen=True)
class Found:
    """One item for each entry found: its ROW in `scan`, its key's index, its precombine value."""

    scan: FileScan
    rows: Indices
    keys: Indices
    ordering: list[pl.Series]

    @property
    def is_tombstone(self) -> Flags:
        kinds = np.array([file.kind == "deletes" for file in self.scan.files], dtype=bool)
        return kinds[self.scan.file_of(self.rows)]

    def patch(self, values: pl.Series) -> Patch:
        """Sets each row that was found to its key's item of `values`."""
        is_row = ~self.is_tombstone
        rows, keys = self.rows[is_row], self.keys[is_row]
        return Patch(self.scan.masks_of(rows), values[keys[rows.argsort()]])


def candidates(
    snapshot: Snapshot, keys: pl.DataFrame, among: Flags | None = None
) -> list[Candidate]:
    """The files that may hold some of `keys`, which are sorted and distinct."""
    definition = snapshot.definition
    low, high, _ = snapshot.files.statistics(definition.schema[definition.key[0]])
    lead = keys[:, :1]
    first, end = search(lead, low.to_frame(), "left"), search(lead, high.to_frame(), "right")
    chosen = end > first if among is None else (end > first) & among
    files = snapshot.files.select(chosen)
    spans = zip(files, first[chosen].tolist(), end[chosen].tolist(), strict=True)
    indices = np.arange(keys.height)
    found = [Candidate(file, indices[start:stop]) for file, start, stop in spans]
    return list(_by_tablet(snapshot, keys, found))


def _by_tablet(
    snapshot: Snapshot, keys: pl.DataFrame, found: list[Candidate]
) -> Iterator[Candidate]:
    """Narrows by the bucket levels that the key alone decides."""
    definition = snapshot.definition
    depths, levels = definition.partitioning.buckets_within(definition.key)
    if not depths or len(found) < 2:
        yield from found
        return
    groups = levels.tablets(keys, definition.schema)
    for each in found:
        if each.file.tablet is None:
            yield each
            continue
        segments = each.file.tablet.split("/")
        if (group := groups.get("/".join(segments[depth] for depth in depths))) is not None:
            indices = group.to_numpy().astype(np.int64)
            indices = indices[slice(*indices.searchsorted([each.keys[0], each.keys[-1] + 1]))]
            if len(indices):
                yield Candidate(each.file, indices)


def key_filters(keys: pl.DataFrame) -> list[pl.Expr]:
    """Exact for a single key column; for several, other combinations pass too."""
    return [pl.col(column.name).is_in(column.implode()) for column in keys]


def rows_of_keys(scan: FileScan, names: Sequence[str], keys: pl.DataFrame) -> pl.LazyFrame:
    rows = scan.lazy(list(dict.fromkeys([*names, *keys.columns])), key_filters(keys))
    if keys.width > 1:
        rows = rows.join(keys.lazy(), on=keys.columns, how="semi", maintain_order="left")
    return rows.select(names)


def locate(snapshot: Snapshot, keys: pl.DataFrame, among: Flags | None = None) -> Found:
    """`keys` are sorted and distinct. `among` has a flag for each file."""
    return locate_in(snapshot, keys, candidates(snapshot, keys, among))


def locate_in(snapshot: Snapshot, keys: pl.DataFrame, places: list[Candidate]) -> Found:
    finder = _Finder(snapshot, places, keys)
    held, absent = KeyCache(snapshot).held([each.file for each in places])
    finder.search(held)
    sparse = [file for file in absent if finder.skips_row_groups(file)]
    finder.filter_in_scan(sparse)
    for loaded in KeyCache(snapshot).load([f for f in absent if not finder.skips_row_groups(f)]):
        finder.search(loaded)
    return finder.found()


class _Finder:
    """Collects matches, dead ones too."""

    def __init__(self, snapshot: Snapshot, places: list[Candidate], keys: pl.DataFrame) -> None:
        self._scan = FileScan(snapshot, [each.file for each in places])
        self._definition = snapshot.definition
        self._wanted = Wanted(keys)
        self._may_hold = {each.file.path: each.keys for each in places}
        self._starts = dict(zip(self._may_hold, self._scan.starts.tolist(), strict=False))
        self._rows: list[Indices] = [np.empty(0, np.int64)]
        self._keys: list[Indices] = [np.empty(0, np.int64)]
        schema = self._definition.schema
        self._ordering = [pl.Series(n, dtype=schema[n].dtype) for n in self._definition.ordering]

    def skips_row_groups(self, file: DataFile) -> bool:
        return 4 * len(self._may_hold[file.path]) * ROW_GROUP_ROWS < file.rows

    def search(self, indexes: Sequence[Indexed]) -> None:
        """Each comes with those of its files that count."""
        every = np.arange(self._wanted.keys.height)
        tasks = [
            (index, self._may_hold[files[0].path] if len(files) == 1 else every)
            for index, files in indexes
        ]
        is_long = sum(index.work(len(among)) for index, among in tasks) > _WORTH_THREADS
        found = in_parallel(
            lambda task: task[0].find(self._wanted, task[1]), tasks, CORES if is_long else 1
        )
        for (index, files), (rows, keys) in zip(indexes, found, strict=True):
            if len(rows):
                self._add(files, [index.starts[f.path] for f in files], rows, keys, index.entries)

    def filter_in_scan(self, files: Sequence[DataFile]) -> None:
        """Reads little and holds nothing, but leaves nothing for the next search."""
        if not files:
            return
        keys, scan = self._wanted.keys, FileScan(self._scan.snapshot.unmasked(), files)
        entries = scan.lazy([*self._definition.entry_columns, ROW], key_filters(keys)).collect()
        at = np.minimum(search(keys, entries[keys.columns], "left"), keys.height - 1)
        same = np.logical_and.reduce([(c == entries[c.name]).to_numpy() for c in gather(keys, at)])
        rows = entries[ROW].to_numpy()[same]
        self._add(files, scan.starts[:-1].tolist(), rows, at[same], entries, np.flatnonzero(same))

    def _add(
        self,
        files: Sequence[DataFile],
        starts: list[int],
        rows: Indices,
        keys: Indices,
        entries: pl.DataFrame,
        at: Indices | None = None,
    ) -> None:
        """`rows` count on from each file's start. Their entries are `at`, or at the rows."""
        at = rows if at is None else at
        shifts = [
            self._starts[file.path] - start for file, start in zip(files, starts, strict=True)
        ]
        if (
            files[0].rows == entries.height and at is rows
        ):  # The entries of one file: the usual case.
            self._rows.append(rows + shifts[0])
        else:
            first = np.array(starts)
            owner = np.maximum(first.searchsorted(rows, "right") - 1, 0)
            ends = first + [file.rows for file in files]
            counts = (rows >= first[owner]) & (rows < ends[owner])
            self._rows.append((rows + np.array(shifts)[owner])[counts])
            keys, at = keys[counts], at[counts]
        self._keys.append(keys)
        chosen = pl.Series(at.astype(np.uint32))
        for values in self._ordering:
            values.append(entries.get_column(values.name)[chosen])

    def found(self) -> Found:
        rows, keys = np.concatenate(self._rows), np.concatenate(self._keys)
        if (live := self._scan.is_live(rows)).all():
            return Found(self._scan, rows, keys, self._ordering)
        ordering = [each.filter(pl.Series(live)) for each in self._ordering]
        return Found(self._scan, rows[live], keys[live], ordering)

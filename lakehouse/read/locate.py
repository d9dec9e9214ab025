"""Finds the live entries of given keys, reading only key and precombine columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lakehouse.format.datafile import ROW_GROUP_ROWS, DataFile
from lakehouse.format.definition import Definition
from lakehouse.format.keys import Flags, Indices, search
from lakehouse.format.schema import PRIVATE
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.tasks import pack
from lakehouse.read.filescan import ROW, FileScan

_KEY_INDEX = f"{PRIVATE}key"
_HASH = f"{PRIVATE}hash"
_TEXT = (pl.String, pl.Binary)
_ROWS_PER_READ = 2_000_000
_SEARCH_ADVANTAGE = 6  # One binary search costs about as much as hashing this many keys.
_FEW_KEYS = 256  # Fewer than one for this many rows.
_SMALL_FILE_ROWS = 16_384  # Below this, a call for each file costs more than its rows.


@dataclass(frozen=True)
class Candidate:
    file: DataFile
    keys: slice | Indices  # Which of the keys it may hold.
    count: int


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


def candidates(
    snapshot: Snapshot, keys: pl.DataFrame, among: pl.Series | None = None
) -> list[Candidate]:
    """The files that may hold some of `keys`, which are sorted and distinct."""
    definition = snapshot.definition
    low, high, _ = snapshot.files.statistics(definition.schema[definition.key[0]])
    lead = keys[:, :1]
    first, end = search(lead, low.to_frame(), "left"), search(lead, high.to_frame(), "right")
    chosen = end > first if among is None else (end > first) & among.to_numpy()
    files = snapshot.files.select(pl.Series(chosen))
    spans = zip(files, first[chosen].tolist(), end[chosen].tolist(), strict=True)
    found = [Candidate(file, slice(start, stop), stop - start) for file, start, stop in spans]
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
            assert isinstance(each.keys, slice)
            indices = group.to_numpy().astype(np.int64)
            indices = indices[slice(*np.searchsorted(indices, [each.keys.start, each.keys.stop]))]
            if len(indices):
                yield Candidate(each.file, indices, len(indices))


def key_filters(keys: pl.DataFrame) -> list[pl.Expr]:
    """Exact for a single key column; for several, other combinations pass too."""
    return [pl.col(column.name).is_in(column.implode()) for column in keys]


def rows_of_keys(scan: FileScan, names: Sequence[str], keys: pl.DataFrame) -> pl.LazyFrame:
    rows = scan.lazy(list(dict.fromkeys([*names, *keys.columns])), key_filters(keys))
    if keys.width > 1:
        rows = rows.join(keys.lazy(), on=keys.columns, how="semi", maintain_order="left")
    return rows.select(names)


def locate(snapshot: Snapshot, keys: pl.DataFrame, among: pl.Series | None = None) -> Found:
    """`keys` are sorted and distinct. `among` has a flag for each file."""
    definition = snapshot.definition
    places = candidates(snapshot, keys, among)
    scan = FileScan(snapshot, [each.file for each in places])
    finder = _Finder(scan, keys)
    for batch in pack(enumerate(places), lambda each: each[1].file.rows, _ROWS_PER_READ):
        finder.find(dict(batch))
    rows, indices = (
        np.concatenate([np.empty(0, np.int64), *part]) for part in (finder.rows, finder.indices)
    )
    ordering = [
        pl.concat(
            [
                pl.Series(name, dtype=definition.schema[name].dtype),
                *(v[name] for v in finder.values),
            ]
        )
        for name in definition.ordering
    ]
    if (live := scan.is_live(rows)).all():
        return Found(scan, rows, indices, ordering)
    return Found(scan, rows[live], indices[live], [each.filter(live) for each in ordering])


def remember_written(snapshot: Snapshot, files: Sequence[DataFile]) -> None:
    """Keeps the entries of files just committed, which the next write is likely to search."""
    definition = snapshot.definition
    # Text would keep the caller's buffers alive, and lies scattered in them.
    if all(definition.schema[name].dtype not in _TEXT for name in definition.entry_columns):
        for file in files:
            if file.content and file.rows > 1 and not snapshot.pending:
                # Rejoined, which copies: the rows may be a view of an array that the caller reuses.
                rows = file.content.rows[definition.entry_columns]
                entries = rows[:1].vstack(rows[1:]).rechunk()
                _remember(snapshot, file, _searchable(entries, snapshot))


def _searchable(entries: pl.DataFrame, snapshot: Snapshot) -> pl.DataFrame:
    """Searching several columns would encode all of them each time, so they get a hash."""
    key = list(snapshot.definition.key)
    return entries.hstack([entries[key].hash_rows().alias(_HASH)]) if len(key) > 1 else entries


def _shape(definition: Definition) -> str:
    return repr([(name, definition.schema[name].dtype) for name in definition.entry_columns])


def _remember(snapshot: Snapshot, file: DataFile, entries: pl.DataFrame) -> None:
    views = 16 * entries.height * sum(dtype in _TEXT for dtype in entries.dtypes)
    key = (file.path, _shape(snapshot.definition))
    snapshot.objects.remember(key, entries, entries.estimated_size() + views)


class _Finder:
    """Collects matches, dead ones too, each file in the way that is cheapest for it."""

    def __init__(self, scan: FileScan, keys: pl.DataFrame) -> None:
        self.scan, self.keys = scan, keys
        self.snapshot = scan.snapshot
        self.columns = self.snapshot.definition.entry_columns
        self.rows: list[Indices] = []
        self.indices: list[Indices] = []
        self.values: list[pl.DataFrame] = []

    def find(self, places: dict[int, Candidate]) -> None:
        objects, shape = self.snapshot.objects, _shape(self.snapshot.definition)
        entries = {i: objects.cached((each.file.path, shape)) for i, each in places.items()}
        absent = [i for i, frame in entries.items() if frame is None]
        sparse = [i for i in absent if self._filters_in_scan(places[i])]
        if sparse:
            part = self._part(sparse)
            self._join(sparse, part.lazy([*self.columns, ROW], key_filters(self.keys)))
        whole = sorted({*absent} - {*sparse})
        if whole:
            read = self._part(whole).lazy(self.columns).collect()
            for i, start in zip(whole, self._part(whole).starts.tolist(), strict=False):
                file = places[i].file
                entries[i] = frame = _searchable(
                    read.slice(start, file.rows).rechunk(), self.snapshot
                )
                if file.content is None:
                    _remember(self.snapshot, file, frame)
        hashed = []
        for i, frame in entries.items():
            if frame is not None:
                rows = places[i].file.rows
                large = rows >= max(_SMALL_FILE_ROWS, places[i].count * _SEARCH_ADVANTAGE)
                if large and _HASH not in frame:
                    self._search(i, frame, places[i])
                else:
                    hashed.append(i)
        if hashed:
            frames = pl.concat([entries[i] for i in hashed], rechunk=False)
            frames = frames.with_row_index(ROW)
            if _HASH in frames:
                frames = frames.filter(frames[_HASH].is_in(self.keys.hash_rows().implode()))
            self._join(hashed, frames.lazy())

    def _filters_in_scan(self, place: Candidate) -> bool:
        """That skips row groups and holds nothing, but leaves nothing for the next search."""
        objects, file = self.snapshot.objects, place.file
        if 4 * place.count * ROW_GROUP_ROWS < file.rows:
            return True
        # Many handles read once, so for few keys a file is loaded only when it is wanted again.
        first_time = not objects.cached((file.path, "searched"))
        objects.remember((file.path, "searched"), True, 0)
        return first_time and place.count * _FEW_KEYS < file.rows

    def _part(self, indices: list[int]) -> FileScan:
        return FileScan(self.snapshot.unmasked(), [self.scan.files[i] for i in indices])

    def _search(self, index: int, entries: pl.DataFrame, place: Candidate) -> None:
        wanted, stored = self.keys[place.keys], entries[self.keys.columns]
        at = np.minimum(search(stored, wanted, "left"), entries.height - 1)
        nearest = entries[at]
        same = np.logical_and.reduce([(nearest[key.name] == key).to_numpy() for key in wanted])
        hits = np.flatnonzero(same)
        self.rows.append(at[hits] + self.scan.starts[index])
        keys = place.keys
        self.indices.append(hits + keys.start if isinstance(keys, slice) else keys[hits])
        self._keep_values(nearest, hits)

    def _join(self, indices: list[int], entries: pl.LazyFrame) -> None:
        """`entries` number the rows of the files at `indices`."""
        keys = self.keys.with_row_index(_KEY_INDEX).lazy()
        matches = entries.join(keys, on=self.keys.columns).collect()
        part, rows = self._part(indices), matches[ROW].to_numpy().astype(np.int64)
        shift = self.scan.starts[indices] - part.starts[:-1]
        self.rows.append(rows + shift[part.file_of(rows)])
        self.indices.append(matches[_KEY_INDEX].to_numpy().astype(np.int64))
        self._keep_values(matches, slice(None))

    def _keep_values(self, entries: pl.DataFrame, hits: Indices | slice) -> None:
        # Not the keys: gathered text would keep every file's key column in memory.
        if ordering := self.snapshot.definition.ordering:
            self.values.append(entries[ordering][hits])

"""Settling: deciding which entry of each pending key lives, and masking the others."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from math import ceil
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.definition import Definition
from lakehouse.format.keys import Flags, KeyRange, sort_by_key, starts_of_keys
from lakehouse.format.masks import Masks, union
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.values import from_text
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.keycache import KeyCache
from lakehouse.read.keyranges import files_in, split_range
from lakehouse.read.locate import locate, rows_of_keys
from lakehouse.read.merge import applies, lacks_precombine, last_of_each_key, ranks

ENTRIES_PER_STEP = 2_000_000
# Settling is cheap if it reads at most this many stored keys for each pending one.
STORED_PER_PENDING = 256
_ROWS_PER_REQUEST = 4096  # Each of many remote files counts for at least this many.
_FEW_FILES = 8
_FEW_ROWS = 1024  # Quicker to search for than to rule out.
# By whether storage is remote. Searching more would take longer than the rest of a small write.
_MOST_FILES_HELD = {False: 64, True: 1024}

_settled: WeakKeyDictionary[Snapshot, Snapshot] = WeakKeyDictionary()


def settle(
    snapshot: Snapshot, keys: pl.DataFrame | None = None, among: Flags | None = None
) -> Snapshot:
    """A snapshot with the same rows and no pending log.

    With `keys` it is right only for those keys. With `among`, a flag for each file, it is right
    only for the flagged files, none of which may be pending.
    """
    pending = snapshot.pending
    if not pending:
        return snapshot
    if snapshot in _settled:
        return _settled[snapshot]
    definition = snapshot.definition
    stored = snapshot.is_settled & (True if among is None else among)
    parts: list[Masks] = []
    touched = list(pending)

    def decide(scan: FileScan, entries: pl.DataFrame) -> None:
        masks, files = _losers(scan, entries, stored)
        parts.append(masks)
        touched.extend(files)

    if keys is not None:
        scan = FileScan(snapshot, pending)
        decide(scan, rows_of_keys(scan, [*definition.entry_columns, ROW], keys).collect())
    elif (rows := sum(file.rows for file in pending)) < _FEW_ROWS or _may_meet(snapshot, stored):
        steps = ceil(rows / ENTRIES_PER_STEP)
        for step in split_range(snapshot, pending, KeyRange(), steps, rows):
            scan = FileScan(snapshot, files_in(definition, pending, step))
            decide(scan, scan.entries(step.filters(definition.key_types)))
    result = snapshot.with_masks(union(parts), touched).marked_settled()
    if keys is None and among is None:
        _settled[snapshot] = result
    return result


def is_cheap_to_settle(snapshot: Snapshot, sought: int = 0) -> bool:
    """Whether that reads few stored keys beside the pending ones, and others that are `sought`.

    Keys in memory are free.
    """
    budget = STORED_PER_PENDING * (sought + sum(file.rows for file in snapshot.pending))
    rows = snapshot.files.column("rows").to_numpy()
    remote = snapshot.objects.storage.remote
    least = _ROWS_PER_REQUEST if remote and len(rows) > _FEW_FILES else 0

    def fits(chosen: Flags) -> bool:
        if chosen.sum() > _MOST_FILES_HELD[remote]:
            return bool(rows[chosen].clip(least).sum() < budget)
        _, absent = KeyCache(snapshot).held(snapshot.files.select(chosen))
        return sum(max(file.rows, least) for file in absent) < budget

    settled = snapshot.is_settled
    return fits(settled) or fits(settled & _overlapped(snapshot))


def _overlapped(snapshot: Snapshot) -> Flags:
    """Flags the files within the span of the pending keys."""
    definition = snapshot.definition
    lead = definition.schema[definition.key[0]]
    order = definition.comparable_key
    first = min((file.first_key for file in snapshot.pending), key=order)
    last = max((file.last_key for file in snapshot.pending), key=order)
    span = from_text([first[0], last[0]], lead.dtype)
    low, high, _ = snapshot.files.statistics(lead)
    return ((high >= span[:1]) & (low <= span[1:])).to_numpy()


def _may_meet(snapshot: Snapshot, stored: Flags) -> bool:
    apart = _stand_apart(snapshot.definition, snapshot.pending)
    return not apart or bool((stored & _overlapped(snapshot)).any())


def _stand_apart(definition: Definition, pending: Sequence[DataFile]) -> bool:
    """Whether these are rows in runs whose keys cannot meet, as in a load of sorted data."""
    order = definition.comparable_key
    runs = [list(run) for _, run in groupby(pending, lambda file: file.sequence)]
    if any(file.kind == "deletes" for file in pending):
        return False
    spans = sorted(
        (min(order(file.first_key) for file in run), max(order(file.last_key) for file in run))
        for run in runs
    )
    return all(one[1] < other[0] for one, other in pairwise(spans))


def _losers(
    scan: FileScan, entries: pl.DataFrame, stored: Flags
) -> tuple[Masks, Sequence[DataFile]]:
    """The masks that `entries`, read from pending files in order, cause; and on which files."""
    if entries.is_empty():
        return {}, ()
    definition = scan.snapshot.definition
    key = list(definition.key)
    starts = np.ones(entries.height, dtype=bool)
    if len(scan.files) > 1:
        entries = sort_by_key(entries, key)
        starts = starts_of_keys(entries[key])
    found = locate(
        scan.snapshot, entries[key] if starts.all() else entries[key].filter(starts), stored
    )

    rows = entries[ROW].to_numpy()
    files = scan.file_of(rows)
    is_direct = np.array([file.direct for file in scan.files])[files]
    is_delete = np.array([file.kind == "deletes" for file in scan.files])[files]
    # The stored entry of a key goes before its pending ones.
    count = len(found.rows)
    key_index = np.concatenate([found.keys, np.cumsum(starts) - 1])
    sequence = np.argsort(key_index, kind="stable")
    first_of_key = np.diff(key_index[sequence], prepend=-1) > 0
    direct = np.concatenate([np.ones(count, dtype=bool), is_direct])
    values = [pl.concat([column, entries[column.name]]) for column in found.ordering]
    applied = applies(first_of_key, direct[sequence], ranks(values, len(direct))[sequence])
    dead = np.ones(len(direct), dtype=bool)
    dead[sequence[last_of_each_key(first_of_key, applied)]] = False
    if is_delete.any():
        dead[count:] |= is_delete & lacks_precombine(entries, definition)
    masks = [found.scan.masks_of(found.rows[dead[:count]]), scan.masks_of(rows[dead[count:]])]
    return union(masks), found.scan.files

"""Whether the commits that got in first changed anything that a write read."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.masks import NO_ROWS
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.tasks import pack
from lakehouse.read.changes import live_only_in
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.locate import locate
from lakehouse.read.lookup import distinct, stored_entries
from lakehouse.read.unstable import batches, depends_on_other_rows
from lakehouse.write.edit import Edit

_KEYS_PER_STEP = 500_000


def invalidates(edit: Edit, basis: Snapshot, newer: Snapshot) -> bool:
    """Both snapshots have one definition, and no restore lies between them.

    Files and masks say which keys may have changed; their entries then say whether they did, so
    that a compaction, which moves many keys and changes none, is no conflict.
    """
    if edit.is_blind or newer.rows_version <= basis.version:
        return False
    if edit.read_all:
        return True
    key = basis.definition.key
    if edit.read_where is not None:
        if depends_on_other_rows(edit.definition.schema.types, edit.read_where):
            return True
        files: list[DataFile] = [f for f in newer.files.without(basis.files) if f.kind != "deletes"]
        patched = {
            path: rows - newer.masks.get(path, NO_ROWS)
            for path, rows in newer.patched(basis).items()
        }
        for some, only in ((files, None), (newer.files.named(patched), patched)):
            matching = FileScan(newer, some).lazy(key, [edit.read_where], only)
            if any(_differ(basis, newer, keys) for keys in _steps(matching)):
                return True
    if not edit.read_keys:
        return False
    read = replace(basis, definition=edit.definition).unmasked().narrowed(edit.read_keys)
    pairs = ((basis, newer), (newer, basis))
    touched = [part for pair in pairs for part in live_only_in(*pair, key, tombstones=True)]
    steps = _steps(pl.concat(touched)) if touched else ()
    return any(_differ(basis, newer, distinct(keys[locate(read, keys).keys])) for keys in steps)


def _steps(keys: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    for frames in pack(batches(keys), len, _KEYS_PER_STEP):
        if (step := pl.concat(frames)).height:
            yield distinct(step)


def _differ(basis: Snapshot, newer: Snapshot, keys: pl.DataFrame) -> bool:
    if keys.is_empty():
        return False
    names = [name for name in basis.definition.schema.types if name not in keys]
    before, after = (
        entries.with_columns(pl.Series(ROW, indices)).sort(ROW)
        for indices, entries in (stored_entries(each, keys, names) for each in (basis, newer))
    )
    return not before.equals(after)

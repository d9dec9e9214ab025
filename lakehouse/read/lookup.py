"""Rows by key."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from lakehouse.format.keys import Indices, sort_by_key, starts_of_keys
from lakehouse.format.snapshot import Snapshot
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.locate import candidates, locate, rows_of_keys
from lakehouse.read.merge import DELETE
from lakehouse.read.settle import settle


def distinct(keys: pl.DataFrame) -> pl.DataFrame:
    if keys.height < 2:
        return keys
    keys = sort_by_key(keys, keys.columns)
    return keys.filter(starts_of_keys(keys))


def get(snapshot: Snapshot, keys: pl.DataFrame) -> pl.DataFrame:
    """In the order of `keys`."""
    wanted = distinct(keys)
    view = settle(snapshot, wanted)
    names = list(snapshot.definition.schema.types)
    files = [each.file for each in candidates(view, wanted) if each.file.kind != "deletes"]
    rows = pl.DataFrame()
    # A key lives in one file, most often a base file; the logs are for the keys still missing.
    for kind in ("base", "log"):
        some = [file for file in files if file.kind == kind]
        if some and rows.height < wanted.height:
            found = rows_of_keys(FileScan(view.unmasked(), some), [*names, ROW], wanted).collect()
            live = FileScan(view, some).is_live(found.drop_in_place(ROW).to_numpy())
            rows = rows.vstack(found if live.all() else found.filter(live))
    if rows.is_empty():
        return pl.DataFrame(schema=snapshot.definition.schema.types)
    if rows.height < 2:
        return rows
    order = keys.unique(maintain_order=True)
    return order.join(rows, on=keys.columns, maintain_order="left").select(names)


def stored_entries(
    snapshot: Snapshot, keys: pl.DataFrame, names: Sequence[str]
) -> tuple[Indices, pl.DataFrame]:
    """The rows and tombstones of `keys`, which are sorted and distinct, with their keys' indices.

    The columns are DELETE, the precombine columns and `names`.
    """
    found = locate(settle(snapshot, keys), keys)
    is_tombstone = found.is_tombstone
    entries = pl.DataFrame([pl.Series(DELETE, is_tombstone), *found.ordering])
    if others := [name for name in names if name not in entries]:
        rows = np.sort(found.rows[~is_tombstone])
        values = found.scan.lazy(others, only=found.scan.masks_of(rows)).collect()
        place = pl.Series(np.searchsorted(rows, found.rows)).set(entries[DELETE], None)
        entries = entries.hstack([column.rechunk().gather(place) for column in values])
    return found.keys, entries

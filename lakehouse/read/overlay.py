"""Lays a column's patches over a scan."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.masks import Positions, positions_of
from lakehouse.format.patches import merged
from lakehouse.format.schema import Column
from lakehouse.format.snapshot import Snapshot


def overlay(
    snapshot: Snapshot, column: Column, files: Sequence[DataFile], number: pl.Expr
) -> pl.Expr | None:
    """`number` counts the rows of `files` from 0. None: no row of theirs is patched."""
    if not (patches := snapshot.patches_of(column.id)):
        return None
    patch = merged(patches, [file.path for file in files], column.dtype)
    if not patch.rows:
        return None
    starts = np.cumsum([0, *(file.rows for file in files)])
    numbers = [
        positions_of(patch.rows[file.path]) + start
        for file, start in zip(files, starts, strict=False)
        if file.path in patch.rows
    ]
    apply = partial(_patched, np.concatenate(numbers).astype(np.uint32), patch.values)
    both = [number, pl.col(column.name)]
    return pl.map_batches(both, apply, column.dtype, is_elementwise=True).alias(column.name)


def _patched(numbers: Positions, values: pl.Series, batch: Sequence[pl.Series]) -> pl.Series:
    rows, stored = batch[0].to_numpy(), batch[1]
    if not len(rows):
        return stored
    if len(stored) < len(rows):  # A column that the file lacks comes as one constant.
        stored = stored.new_from_index(0, len(rows))
    order = None if (rows[1:] > rows[:-1]).all() else rows.argsort()
    rows = rows if order is None else rows[order]
    first, end = numbers.searchsorted(rows[0]), numbers.searchsorted(rows[-1], "right")
    near, new = numbers[first:end], values[first:end]
    if rows[-1] - rows[0] < len(rows):  # No row was filtered out.
        at = near - rows[0]
    else:
        at = rows.searchsorted(near).astype(np.uint32)
        present = rows[at] == near
        at, new = at[present], new.filter(pl.Series(present))
    return stored.scatter(pl.Series(at if order is None else order[at]), new) if len(at) else stored

"""Lays a column's patches over a scan."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.masks import Positions, positions_of
from lakehouse.format.patches import Patch
from lakehouse.format.schema import Column

Layer = tuple[Positions, pl.Series]  # Row numbers, rising, and their values.
_BLOCK = 32  # Rows. One that has no patch then takes as little memory as a mask does.


def overlay(
    column: Column, patches: Sequence[Patch], files: Sequence[DataFile], number: pl.Expr
) -> pl.Expr | None:
    """`number` counts the rows of `files` from 0. None: no row of theirs is patched."""
    layers = [layer for patch in patches if (layer := _layer(patch, files, column.dtype))]
    if not layers:
        return None
    # Two small tables lead from a row's number to its new value; place 0 stands for none.
    is_patched = np.zeros(sum(file.rows for file in files) // _BLOCK + 1, dtype=bool)
    for numbers, _ in layers:
        is_patched[numbers // _BLOCK] = True
    starts = is_patched.cumsum(dtype=np.uint32) * is_patched * np.uint32(_BLOCK)
    places = np.zeros(starts.max() + _BLOCK, dtype=np.uint32)
    values = layers[0][1].clear(1)
    for numbers, new in layers:
        slots = starts[numbers // _BLOCK] + numbers % _BLOCK
        places[slots] = np.arange(len(values), len(values) + len(new))
        values.append(new)
    slot = pl.lit(pl.Series(starts)).gather(number // _BLOCK) + (number & (_BLOCK - 1))
    place = pl.lit(pl.Series(places)).gather(slot)
    patched = pl.when(place > 0).then(pl.lit(values.rechunk()).gather(place))
    return patched.otherwise(pl.col(column.name)).alias(column.name)


def _layer(patch: Patch, files: Sequence[DataFile], dtype: pl.DataType) -> Layer | None:
    numbers, values, start = [], [], 0
    for file in files:
        if rows := patch.rows.get(file.path):
            numbers.append(positions_of(rows) + np.uint32(start))
            values.append(patch.values.slice(patch.starts[file.path], len(rows)))
        start += file.rows
    return (np.concatenate(numbers), pl.concat(values).cast(dtype)) if numbers else None

"""Lays a column's patches over a scan."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.masks import Positions, positions_of
from lakehouse.format.patches import Patch
from lakehouse.format.schema import Column

Layer = tuple[Positions, pl.Series]  # Row numbers, rising, and their values.


def overlay(
    column: Column, patches: Sequence[Patch], files: Sequence[DataFile], number: pl.Expr
) -> pl.Expr | None:
    """`number` counts the rows of `files` from 0. None: no row of theirs is patched."""
    layers = [layer for patch in patches if (layer := _layer(patch, files, column.dtype))]
    if not layers:
        return None
    both, apply = [number, pl.col(column.name)], partial(_under, layers)
    return pl.map_batches(both, apply, column.dtype, is_elementwise=True).alias(column.name)


def _layer(patch: Patch, files: Sequence[DataFile], dtype: pl.DataType) -> Layer | None:
    numbers, values, start = [], [], 0
    for file in files:
        if rows := patch.rows.get(file.path):
            numbers.append(positions_of(rows) + np.uint32(start))
            values.append(patch.values.slice(patch.starts[file.path], len(rows)))
        start += file.rows
    return (np.concatenate(numbers), pl.concat(values).cast(dtype)) if numbers else None


def _under(layers: Sequence[Layer], batch: Sequence[pl.Series]) -> pl.Series:
    rows, values = batch[0].to_numpy(), batch[1]
    if not len(rows):
        return values
    if len(values) < len(rows):  # A column that the file lacks comes as one constant.
        values = values.new_from_index(0, len(rows))
    order = None if (rows[1:] > rows[:-1]).all() else rows.argsort()
    for layer in layers:
        at, new = _within(layer, rows if order is None else rows[order])
        if len(at):
            values = values.scatter(pl.Series(at if order is None else order[at]), new)
    return values


def _within(layer: Layer, rows: Positions) -> Layer:
    """The layer's values for `rows`, which rise, and their places among those."""
    numbers, values = layer
    first, end = numbers.searchsorted(rows[0]), numbers.searchsorted(rows[-1], "right")
    near, new = numbers[first:end], values[first:end]
    if rows[-1] - rows[0] < len(rows):  # No row was filtered out.
        return near - rows[0], new
    at = rows.searchsorted(near).astype(np.uint32)
    present = rows[at] == near
    return at[present], new.filter(pl.Series(present))

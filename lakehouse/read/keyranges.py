"""Cuts work into ranges of keys, so that memory follows the task and not the table."""

from collections.abc import Sequence

import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.definition import Definition
from lakehouse.format.keys import KeyRange, copied, key_texts
from lakehouse.format.snapshot import Snapshot
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.unstable import batches

_SAMPLES_PER_PART = 256


def split_range(
    snapshot: Snapshot, files: Sequence[DataFile], whole: KeyRange, parts: int, rows: int
) -> list[KeyRange]:
    """Up to `parts` ranges that share the `rows` live rows of `files` in `whole` about evenly."""
    if parts < 2:
        return [whole]
    key, step = snapshot.definition.key, max(rows // (parts * _SAMPLES_PER_PART), 1)
    keys = FileScan(snapshot, files).lazy([*key, ROW], whole.filters(snapshot.definition.key_types))
    # By hash, as the same stride through equal files would meet the same keys in each.
    sample = batches(keys.filter(pl.col(ROW).hash() % step == 0).select(key))
    copies = [pl.DataFrame(list(map(copied, each))) for each in sample]
    sampled = pl.concat([pl.DataFrame(schema=snapshot.definition.key_types), *copies]).sort(key)
    cuts = sorted({sampled.height * part // parts for part in range(1, parts)} - {0})
    return whole.cut(list(dict.fromkeys(key_texts(sampled[cuts]))) if cuts else [])


def files_in(definition: Definition, files: Sequence[DataFile], keys: KeyRange) -> list[DataFile]:
    """Those that may hold a key of the range."""
    order = definition.comparable_key
    low, high = keys.low and order(keys.low), keys.high and order(keys.high)
    return [
        file
        for file in files
        if (not low or order(file.last_key) >= low) and (not high or order(file.first_key) < high)
    ]


def lies_within(definition: Definition, file: DataFile, keys: KeyRange) -> bool:
    order = definition.comparable_key
    return (keys.low is None or order(file.first_key) >= order(keys.low)) and (
        keys.high is None or order(file.last_key) < order(keys.high)
    )


def overlap(definition: Definition, one: DataFile, other: DataFile) -> bool:
    order = definition.comparable_key
    return order(one.first_key) <= order(other.last_key) and (
        order(other.first_key) <= order(one.last_key)
    )

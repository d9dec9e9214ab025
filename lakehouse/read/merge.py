"""The merge rules, written once. Entries come grouped by key, each key's oldest first.

A direct entry always applies. An ordered one applies if its precombine value is at least that
of the last entry that applied. The last entry that applies is the key's state.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from lakehouse.format.definition import Definition
from lakehouse.format.keys import Flags, Indices, numbers, sort_by_key, starts_of_keys, take
from lakehouse.format.schema import PRIVATE

DIRECT = f"{PRIVATE}direct"
DELETE = f"{PRIVATE}delete"

_MOST_RANKS = 2**31
_FEW_ENTRIES = 2048


def applies(starts: Flags, direct: Flags, rank: Indices) -> Flags:
    # Each direct entry, and each new key, lifts the score above all that went before.
    score = (np.cumsum(starts | direct, dtype=np.int64) << 32) | rank
    return np.asarray(score == np.maximum.accumulate(score))


def last_of_each_key(starts: Flags, chosen: Flags) -> Indices:
    """The index of the last chosen entry of each key that has one."""
    indices = np.flatnonzero(chosen)
    keys = np.cumsum(starts)[indices]
    return indices.compress(np.diff(keys, append=0) != 0)


def any_of_key(starts: Flags, flags: Flags) -> Flags:
    """For each entry, whether any entry of its key is flagged."""
    per_key = np.logical_or.reduceat(flags, np.flatnonzero(starts))
    return np.asarray(per_key[np.cumsum(starts) - 1])


def ranks(columns: Sequence[pl.Series], height: int) -> Indices:
    """Integers of 32 bits in the order of the precombine values. 0 is null, the lowest."""
    if not columns:
        return np.zeros(height, dtype=np.int64)
    if len(columns) > 1:
        each = pl.DataFrame({str(i): ranks([column], height) for i, column in enumerate(columns)})
        return np.where(each.max_horizontal() > 0, ranks([each.to_struct()], height), 0)
    if len(columns[0]) and (values := numbers(columns[0].to_frame())) is not None:
        if int(values.max()) - int(low := values.min()) < _MOST_RANKS:
            return np.asarray(values.astype(np.int64) - low.astype(np.int64) + 1)
        if height < _FEW_ENTRIES:
            return np.unique(values, return_inverse=True)[1] + 1
    return columns[0].rank("dense").fill_null(0).to_numpy().astype(np.int64)


def lacks_precombine(entries: pl.DataFrame, definition: Definition) -> Flags:
    """A delete of this kind is direct, and leaves no tombstone."""
    blank = np.ones(entries.height, dtype=bool)
    for name in definition.ordering:
        blank &= entries[name].is_null().to_numpy()
    return blank


def collapse(entries: pl.DataFrame, definition: Definition) -> pl.DataFrame:
    """One entry for each key, sorted, with the effect of all of them in their order.

    With no DIRECT column, all entries are ordered.
    """
    entries = sort_by_key(entries, definition.key)
    starts = starts_of_keys(entries[list(definition.key)])
    if starts.all():
        return entries
    direct = entries[DIRECT].to_numpy() if DIRECT in entries else np.zeros_like(starts)
    rank = ranks([entries[name] for name in definition.ordering], entries.height)
    winners = last_of_each_key(starts, applies(starts, direct, rank))
    if DIRECT in entries:
        entries = entries.with_columns(pl.Series(DIRECT, any_of_key(starts, direct)))
    return take(entries, winners)

"""Applies a batch's operations one by one, in effect, and leaves one whole entry for each key."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lakehouse.format.definition import Definition
from lakehouse.format.keys import Flags, Indices, describe_key, sort_order, starts_of_keys, take
from lakehouse.format.snapshot import Snapshot
from lakehouse.read.lookup import stored_entries
from lakehouse.read.merge import (
    DELETE,
    DIRECT,
    any_of_key,
    applies,
    collapse,
    lacks_precombine,
    last_of_each_key,
    ranks,
)
from lakehouse.write.conforming import Rows


class Op(IntEnum):
    UPSERT = 0  # Ordered, if the row gives the precombine columns.
    PUT = 1  # A direct upsert.
    INSERT = 2
    UPDATE = 3
    DELETE = 4  # Ordered, if it has a precombine value.
    DELETE_STORED = 5  # Direct, and the key must have a row.


Ops = NDArray[np.uint8]


@dataclass(frozen=True)
class Refusal:
    """Rows that cannot apply, by their position in the batch, and why each cannot."""

    rows: Indices
    reason: Callable[[int], str]  # Takes an index into `rows`.


@dataclass(frozen=True)
class Outcome:
    """If any row is `invalid`, the rest means nothing."""

    entries: pl.DataFrame = field(default_factory=pl.DataFrame)
    invalid: list[Refusal] = field(default_factory=list)
    passed_over: Refusal | None = None  # Inserts that met a row; updates and deletes that met none.
    read: pl.DataFrame | None = None  # The keys whose stored state mattered.


def apply_rows(snapshot: Snapshot, rows: Rows, ops: Ops) -> Outcome:
    definition = snapshot.definition
    if not (ops.any() or rows.left_out):  # Most batches: whole rows to upsert.
        invalid = violations(definition, rows.frame, np.ones(len(ops), dtype=bool), {})
        return Outcome(invalid=invalid) if invalid else Outcome(collapse(rows.frame, definition))
    is_delete = ops >= Op.DELETE
    # A delete's other columns mean nothing; an insert's are complete with their defaults.
    inherits = ~is_delete & (ops != Op.INSERT)
    partial = {name: flags & inherits for name, flags in rows.left_out.items()}
    partial = {name: flags for name, flags in partial.items() if flags.any()}
    frame = _without_default_precombine(definition, rows, is_delete)
    if invalid := violations(definition, frame, ~is_delete, partial):
        return Outcome(invalid=invalid)
    direct = (ops != Op.UPSERT) & (ops != Op.DELETE)
    if is_delete.any():
        direct |= is_delete & lacks_precombine(frame, definition)
    for name in partial.keys() & definition.ordering:
        direct |= partial[name]
    reads = np.logical_or.reduce([(ops >= Op.INSERT) & (ops != Op.DELETE), *partial.values()])
    flags = [pl.Series(name, f) for name, f in ((DIRECT, direct), (DELETE, is_delete)) if f.any()]
    if not reads.any():
        return Outcome(collapse(frame.hstack(flags), definition))
    return _Sequence(snapshot, Rows(frame, partial), ops, direct, reads).outcome()


def _without_default_precombine(
    definition: Definition, rows: Rows, is_delete: Flags
) -> pl.DataFrame:
    frame = rows.frame
    for name in rows.left_out.keys() & definition.ordering if is_delete.any() else ():
        blank = pl.lit(pl.Series(rows.left_out[name] & is_delete))
        frame = frame.with_columns(pl.when(~blank).then(pl.col(name)).alias(name))
    return frame


def violations(
    definition: Definition, frame: pl.DataFrame, judged: Flags, unknown: dict[str, Flags]
) -> list[Refusal]:
    """The `judged` rows that break a constraint. Cells flagged `unknown` are given the benefit."""
    found = []

    def refuse(bad: Flags, names: list[str], fault: str) -> None:
        for name in unknown.keys() & names:
            bad = bad & ~unknown[name]
        if len(at := np.flatnonzero(bad & judged)):
            keys, values = frame[list(definition.key)], frame[names]

            def reason(index: int) -> str:
                row = int(at[index])
                return f"{describe_key(values, row)} {fault} (key {describe_key(keys, row)})"

            found.append(Refusal(at, reason))

    for column in definition.schema:
        if column.not_null and column.name in frame and frame[column.name].has_nulls():
            refuse(
                frame[column.name].is_null().to_numpy(),
                [column.name],
                "is null in a not-null column",
            )
    if (level := definition.partitioning.bounded) is not None:
        refuse(level.assign(frame).is_null().to_numpy(), list(level.columns), "is in no range")
    for level in definition.partitioning.levels:
        if (
            set(level.columns) <= set(frame.columns)
            and (far := level.unnameable(frame)) is not None
        ):
            refuse(far.to_numpy(), list(level.columns), "is too far off to partition by")
    return found


class _Sequence:
    """The batch sorted by key, with each key's stored entry before its first operation."""

    def __init__(
        self, snapshot: Snapshot, rows: Rows, ops: Ops, direct: Flags, reads: Flags
    ) -> None:
        self.definition = definition = snapshot.definition
        key = list(definition.key)
        by_key = sort_order(rows.frame[key])
        order = np.arange(len(ops)) if by_key is None else by_key.to_numpy().astype(np.int64)
        keys = rows.frame[key] if by_key is None else take(rows.frame[key], by_key)
        starts = starts_of_keys(keys)
        key_index = np.cumsum(starts) - 1
        is_read = starts & any_of_key(starts, reads[order])
        self.read = keys.filter(is_read)
        found, stored = stored_entries(snapshot, self.read, list(rows.left_out))

        # Entry i is row `origin[i]` of the batch followed by the stored entries.
        key_index = np.concatenate([key_index[is_read][found], key_index])
        merged = np.argsort(key_index, kind="stable")
        self.origin = np.concatenate([np.arange(len(found)) + len(ops), order])[merged]
        self.starts = np.diff(key_index[merged], prepend=-1) > 0
        self.is_stored = self.origin >= len(ops)
        stored_ops = np.where(stored[DELETE].to_numpy(), Op.DELETE, Op.PUT)
        self.ops = np.concatenate([ops, stored_ops])[self.origin]
        self.direct = self._arrange(direct, True)
        self.left_out = {name: self._arrange(flags, False) for name, flags in rows.left_out.items()}
        self.columns = {
            column.name: pl.concat([column, stored[column.name]])
            if column.name in stored
            else column
            for column in rows.frame
        }
        self.index = np.arange(len(self.origin))
        self.applied, self.exists = self._decide()

    def _arrange(self, flags: Flags, of_stored: bool) -> Flags:
        return np.append(flags, np.full(self.is_stored.sum(), of_stored)).take(self.origin)

    def _latest(self, flags: Flags) -> Indices:
        """For each entry, the last flagged one up to it, or else its key's first."""
        return np.maximum.accumulate(np.where(flags | self.starts, self.index, 0))

    def _source(self, name: str, applied: Flags, exists: Flags) -> Indices:
        """For each applied entry, the one that its value of column `name` comes from."""
        if name not in self.left_out:
            return self.index
        return self._latest(applied & ~(self.left_out[name] & exists))

    def _decide(self) -> tuple[Flags, Flags]:
        """Which entries apply, and whether the key has a row just before each.

        Each depends on the other, but only on earlier entries, so repeating converges.
        """
        ordering, ops, height = self.definition.ordering, self.ops, len(self.index)
        given = {name: ranks([self.columns[name]], height)[self.origin] for name in ordering}
        no_flags = np.zeros(height, dtype=bool)
        gives_none = np.logical_and.reduce(
            [~no_flags, *(self.left_out.get(n, no_flags) for n in ordering)]
        )
        applied = exists = no_flags
        while True:
            allowed = ~np.where(ops == Op.INSERT, exists, ~exists & np.isin(ops, _NEED_A_ROW))
            values = (
                given[name][np.where(applied, self._source(name, applied, exists), self.index)]
                for name in ordering
            )
            rank = ranks([pl.Series(each) for each in values], height)
            # An entry that leaves the precombine value as it is does not take part in the order.
            counts = allowed & ~(gives_none & exists & self.direct)
            now = allowed & (
                self.direct | applies(self.starts, self.direct & counts, rank * counts)
            )
            sets = (now & (ops != Op.UPDATE)) | (ops == Op.INSERT)
            after = (sets & (ops < Op.DELETE))[self._latest(sets)]
            before = np.roll(after, 1) & ~self.starts
            if np.array_equal(now, applied) and np.array_equal(before, exists):
                return applied, exists
            applied, exists = now, before

    def _rows(self, entries: Indices, names: list[str]) -> pl.DataFrame:
        return pl.DataFrame(
            [
                self.columns[name]
                .rechunk()
                .gather(self.origin[self._source(name, self.applied, self.exists)[entries]])
                for name in names
            ]
        )

    def outcome(self) -> Outcome:
        definition = self.definition
        written = self.applied & ~self.is_stored
        if invalid := self._invalid(np.flatnonzero(written & (self.ops < Op.DELETE))):
            return Outcome(invalid=invalid)
        last = last_of_each_key(self.starts, written)
        direct = any_of_key(self.starts, written & self.direct)[last]
        flags = [pl.Series(DIRECT, direct), pl.Series(DELETE, self.ops[last] >= Op.DELETE)]
        entries = self._rows(last, list(self.columns)).hstack(flags)

        refused = np.flatnonzero(~self.applied & self.direct)
        refused = refused[np.argsort(self.origin[refused])]
        keys = self._rows(refused, list(definition.key))

        def reason(index: int) -> str:
            fault = "already exists" if self.ops[refused[index]] == Op.INSERT else "does not exist"
            return f"the key {describe_key(keys, index)} {fault}"

        return Outcome(entries, passed_over=Refusal(self.origin[refused], reason), read=self.read)

    def _invalid(self, entries: Indices) -> list[Refusal]:
        """Judges the cells that were left out, now that they are filled."""
        definition = self.definition
        level = definition.partitioning.bounded
        names = [name for name in self.left_out if definition.schema[name].not_null]
        if not names and not (level and self.left_out.keys() & level.columns):
            return []
        names = list(dict.fromkeys([*definition.key, *names, *(level.columns if level else ())]))
        found = violations(definition, self._rows(entries, names), np.ones(len(entries), bool), {})
        return [Refusal(self.origin[entries[each.rows]], each.reason) for each in found]


_NEED_A_ROW = (Op.UPDATE, Op.DELETE_STORED)

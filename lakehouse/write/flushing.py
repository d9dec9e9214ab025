"""One flush of a session: mixed operations in one commit, without the rows that cannot apply."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lakehouse.errors import DataError
from lakehouse.format.definition import Definition
from lakehouse.format.keys import Indices
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import Transaction
from lakehouse.write.applying import Op, Outcome, apply_rows
from lakehouse.write.buffer import Buffer, Row
from lakehouse.write.committing import Write, WriteResult
from lakehouse.write.conforming import conform
from lakehouse.write.edit import Edit
from lakehouse.write.staging import stage_outcome

_NAMES = [op.name.lower().removesuffix("_stored") for op in Op]


@dataclass(frozen=True)
class RowError:
    operation: str
    row: dict[str, Any]
    message: str

    def __str__(self) -> str:
        return f"{self.operation} of {self.row!r:.300}: {self.message}"


class Flush:
    """After a failure it can run again, and then applies its rows once in all."""

    def __init__(self, store: Store, buffer: Buffer) -> None:
        self.rows = len(buffer.ops)
        self._store = store
        self._ops, self._buffer = np.frombuffer(buffer.ops, dtype=np.uint8), buffer
        self._faults: dict[int, str] = {}
        self._write: Write | None = None

    @property
    def errors(self) -> list[RowError]:
        return [
            RowError(_NAMES[self._ops[row]], self._buffer.row(row), fault)
            for row, fault in sorted(self._faults.items())
        ]

    def run(self) -> WriteResult:
        if self._write and (version := self._write.transaction.landed_after_all()) is not None:
            return self._write.result(version)
        self._write = Write(self._store, "session", self._stage)
        return self._write.run()

    def _stage(self, _: Transaction, snapshot: Snapshot) -> Edit:
        definition = snapshot.definition
        self._faults = {}
        places = np.arange(self.rows)
        try:
            rows = self._buffer.conformed(definition)
        except DataError:
            dicts = list(map(self._buffer.row, range(self.rows)))
            self._faults.update(_misfits(definition, dicts, 0))
            places = np.delete(places, list(self._faults))
            rows = conform(definition, [dicts[row] for row in places])
        while len(places):
            outcome = apply_rows(snapshot, rows, self._ops[places])
            self._note(outcome, places)
            if not outcome.invalid:
                staged = stage_outcome(snapshot, outcome, self.rows)
                return Edit.of(snapshot, [replace(staged, skipped=len(self._faults))])
            valid = np.delete(
                np.arange(len(places)), np.concatenate([e.rows for e in outcome.invalid])
            )
            rows, places = rows.take(valid), places[valid]
        return Edit(definition, rows=self.rows, skipped=self.rows)

    def _note(self, outcome: Outcome, places: Indices) -> None:
        for refusal in (*outcome.invalid, *filter(None, [outcome.passed_over])):
            for index, row in enumerate(places[refusal.rows].tolist()):
                self._faults.setdefault(row, refusal.reason(index))


def _misfits(definition: Definition, rows: list[Row], first: int) -> Iterator[tuple[int, str]]:
    """Halves the rows until each one that does not fit the schema stands alone."""
    try:
        conform(definition, rows)
    except DataError as error:
        if half := len(rows) // 2:
            yield from _misfits(definition, rows[:half], first)
            yield from _misfits(definition, rows[half:], first + half)
        else:
            yield first, str(error).removesuffix(" in row 0")

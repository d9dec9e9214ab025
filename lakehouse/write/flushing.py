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
from lakehouse.write.committing import Write, WriteResult
from lakehouse.write.conforming import conform
from lakehouse.write.edit import Edit
from lakehouse.write.staging import stage_outcome


@dataclass(frozen=True)
class RowError:
    operation: str
    row: dict[str, Any]
    message: str

    def __str__(self) -> str:
        return f"{self.operation} of {self.row!r:.300}: {self.message}"


class Flush:
    """After a failure it can run again, and then applies its rows once in all."""

    def __init__(self, store: Store, ops: bytearray, rows: list[dict[str, Any]]) -> None:
        self.rows = len(rows)
        self._store = store
        self._ops, self._dicts = np.frombuffer(ops, dtype=np.uint8), rows
        self._faults: dict[int, str] = {}
        self._write: Write | None = None

    @property
    def errors(self) -> list[RowError]:
        return [
            RowError(
                Op(self._ops[row]).name.lower().removesuffix("_stored"), self._dicts[row], fault
            )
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
            rows = conform(definition, self._dicts)
        except DataError:
            self._faults.update(self._misfits(definition, 0, self.rows))
            places = np.delete(places, list(self._faults))
            rows = conform(definition, [self._dicts[row] for row in places])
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

    def _misfits(self, definition: Definition, start: int, end: int) -> Iterator[tuple[int, str]]:
        """Halves the rows until each one that does not fit the schema stands alone."""
        try:
            conform(definition, self._dicts[start:end])
        except DataError as error:
            if end - start == 1:
                yield start, str(error).removesuffix(" in row 0")
            else:
                yield from self._misfits(definition, start, (start + end) // 2)
                yield from self._misfits(definition, (start + end) // 2, end)

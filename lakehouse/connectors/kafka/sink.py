"""Commits messages with their offsets, and finds the ones that a table refuses."""

from __future__ import annotations

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from lakehouse.connectors.bookmark import Bookmark
from lakehouse.connectors.kafka.batch import Batch, Mark
from lakehouse.connectors.kafka.dead_letters import DeadLetters
from lakehouse.connectors.kafka.fields import BadValueError
from lakehouse.connectors.kafka.formats import Format
from lakehouse.connectors.kafka.records import DELETES, OP, Changes
from lakehouse.errors import DataError

if TYPE_CHECKING:
    from lakehouse.table import Table

# Few enough that a slice's Python objects stay in the processor's cache, column after column.
_SLICE = 4096

log = logging.getLogger(__package__)


class Sink:
    def __init__(
        self,
        table: Table,
        topic: str,
        format: Format,
        dead_letter: Path | None,
        from_beginning: bool,
    ) -> None:
        self._table = table
        self._topic = topic
        self._format = format
        self._bookmark = Bookmark(table, f"kafka:{topic}")
        stored = {} if from_beginning else self._bookmark.note or {}
        self.marks = {int(partition): Mark(*mark) for partition, mark in stored.items()}
        self._letters = DeadLetters(dead_letter, topic, self.marks) if dead_letter else None
        self.messages = 0
        self.rejected = 0

    def write(self, messages: Batch) -> None:
        """Commit the messages in order. All before a bad one are committed before it stops us."""
        if (schema := self._table.schema) != self._format.layout.schema:
            self._format = type(self._format)(replace(self._format.layout, schema=schema))
        try:
            self._write_all(messages)
        except (BadValueError, DataError) as error:
            # A refused write does not say which row is at fault, so halve until one is left.
            if len(messages) > 1:
                self.write(messages[: len(messages) // 2])
                self.write(messages[len(messages) // 2 :])
            elif self._letters:
                self._commit(messages, [], [(messages, str(error))])
            else:
                raise DataError(
                    f"topic {self._topic}, partition {messages.partitions[0]}, offset "
                    f"{messages.offsets[0]}: {error}. Change the table to take the message, "
                    "or set it aside with --dead-letter FILE"
                ) from None

    def _write_all(self, messages: Batch) -> None:
        rejected: list[tuple[Batch, str]] = []

        def reject(message: Batch, reason: str) -> None:
            if not self._letters:
                raise BadValueError(reason)
            rejected.append((message, reason))

        slices = (messages[at : at + _SLICE] for at in range(0, len(messages), _SLICE))
        changes = [part for each in slices for part in self._format.decode(each, reject)]
        self._commit(messages, changes, rejected)

    def _commit(
        self, messages: Batch, changes: list[Changes], rejected: list[tuple[Batch, str]]
    ) -> None:
        if self._letters and rejected:
            self._letters.add(rejected)
        marks = self.marks | messages.marks()
        note = {str(partition): list(mark) for partition, mark in marks.items()}
        data = _as_data(changes, self._format.layout.schema)
        self._bookmark.commit(
            note, lambda batch: self._table.apply_changes(data, op_column=OP, batch_id=batch)
        )
        self.marks = marks
        self.messages += len(messages)
        self.rejected += len(rejected)
        if self._letters and rejected:
            self._letters.committed(marks)
            log.warning("set aside %d message(s); the first: %s", len(rejected), rejected[0][1])


def _as_data(changes: list[Changes], schema: pl.Schema) -> pl.DataFrame | list[dict[str, Any]]:
    """A frame if all rows that are put have the same columns; else dicts, which need not."""
    if not changes:
        return pl.DataFrame(schema={**schema, OP: pl.String})
    rows = pl.concat(part.rows for part in changes)
    partial = {name for part in changes for name in part.absent.columns}
    if not partial:
        return rows
    absent = pl.concat(
        (part.rows.select(OP).hstack(part.absent) for part in changes), how="diagonal"
    ).fill_null(False)
    deletes = pl.col(OP).is_in(DELETES)
    puts = absent.filter(~deletes)
    if not any(puts[name].any() for name in partial):
        return rows
    left_out = [name for name in partial if absent[name].all()]
    if not any(puts[name].any() for name in partial.difference(left_out)):
        return rows.drop(left_out)
    # Python's times have no nanoseconds, so those stay Arrow scalars.
    columns = (c if "[ns" in str(c.type) else c.to_pylist() for c in rows.to_arrow().columns)
    names = rows.columns
    dicts = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    for name in partial:
        for index in absent[name].arg_true():
            del dicts[index][name]
    return dicts

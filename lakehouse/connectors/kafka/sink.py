"""Commits messages with their offsets, and finds the ones that a table refuses."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakehouse.connectors.bookmark import Bookmark
from lakehouse.connectors.kafka.batch import Batch, Mark
from lakehouse.connectors.kafka.dead_letters import DeadLetters
from lakehouse.connectors.kafka.formats import Format
from lakehouse.connectors.kafka.records import OP, Layout, changes_of
from lakehouse.errors import DataError
from lakehouse.extras import needs_extra
from lakehouse.write.inputs import Partial

with needs_extra("kafka"):
    import msgspec

if TYPE_CHECKING:
    from lakehouse.table import Table

# Few enough that a slice's Python objects stay in the processor's cache, column after column.
_SLICE = 8192
# msgspec raises the last two for bytes that are not UTF-8 and for nesting without end.
_BAD_MESSAGE = (DataError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)

log = logging.getLogger(__package__)


class Sink:
    def __init__(
        self,
        table: Table,
        topic: str,
        format: type[Format],
        layout: Layout,
        dead_letter: Path | None,
        from_beginning: bool,
    ) -> None:
        self._table = table
        self._topic = topic
        self._layout, self._format = layout, format(layout)
        self._bookmark = Bookmark(table, f"kafka:{topic}")
        stored = {} if from_beginning else self._bookmark.note or {}
        self.marks = {int(partition): Mark(*mark) for partition, mark in stored.items()}
        self._letters = DeadLetters(dead_letter, topic, self.marks) if dead_letter else None
        self.messages = 0
        self.rejected = 0

    def write(self, messages: Batch) -> None:
        """Commit the messages in order. All before a bad one are committed before it stops us."""
        self._follow_schema()
        try:
            self._write_all(messages)
        except _BAD_MESSAGE as error:
            if self._follow_schema():
                self.write(messages)
            elif len(messages) > 1:
                # A refused write does not say which row is at fault, so halve until one is left.
                for half in messages.halves():
                    self.write(half)
            elif self._letters:
                self._commit(messages, changes_of(()), [(messages, str(error))])
            else:
                raise DataError(
                    f"topic {self._topic}, partition {messages.partitions[0]}, offset "
                    f"{messages.offsets[0]}: {error}. Change the table to take the message, "
                    "or set it aside with --dead-letter FILE"
                ) from None

    def _follow_schema(self) -> bool:
        """Whether the table's columns changed since the last call."""
        if (schema := self._table.schema) == self._layout.schema:
            return False
        self._layout = replace(self._layout, schema=schema)
        self._format = type(self._format)(self._layout)
        return True

    def _write_all(self, messages: Batch) -> None:
        rejected: list[tuple[Batch, str]] = []
        slices = (messages[at : at + _SLICE] for at in range(0, len(messages), _SLICE))
        changes = changes_of(self._records(each, rejected) for each in slices)
        self._commit(messages, changes, rejected)

    def _records(self, messages: Batch, rejected: list[tuple[Batch, str]]) -> Iterable[Any]:
        """With a dead-letter file, messages that are ill formed go to `rejected`."""
        try:
            return self._format.records(messages)
        except _BAD_MESSAGE as error:
            if not self._letters:
                raise
            if len(messages) == 1:
                rejected.append((messages, str(error)))
                return ()
        return [record for half in messages.halves() for record in self._records(half, rejected)]

    def _commit(self, messages: Batch, changes: Partial, rejected: list[tuple[Batch, str]]) -> None:
        if self._letters and rejected:
            self._letters.add(rejected)
        marks = self.marks | messages.marks()
        note = {str(partition): list(mark) for partition, mark in marks.items()}
        self._bookmark.commit(
            note, lambda batch: self._table.apply_changes(changes, OP, batch_id=batch)
        )
        self.marks = marks
        self.messages += len(messages)
        self.rejected += len(rejected)
        if self._letters and rejected:
            self._letters.committed(marks)
            log.warning("set aside %d message(s); the first: %s", len(rejected), rejected[0][1])

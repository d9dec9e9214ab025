"""One table that follows one source table."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

from lakehouse.connectors.bookmark import Bookmark
from lakehouse.connectors.mysql.alter import Alteration
from lakehouse.connectors.mysql.binlog import Rows
from lakehouse.connectors.mysql.columns import Column, ColumnType
from lakehouse.connectors.mysql.reshaping import Reshaping, UnfitError
from lakehouse.connectors.mysql.rows import GONE, check_event, decode_rows
from lakehouse.connectors.mysql.server import Position, Server
from lakehouse.connectors.mysql.snapshot import Snapshot
from lakehouse.connectors.mysql.statements import TableName
from lakehouse.errors import DefinitionError

if TYPE_CHECKING:
    from lakehouse.table import Table
    from lakehouse.write.batch_ids import BatchId

R = TypeVar("R")

_BATCH_NAME = "mysql"
# A quiet table's position is moved this often, and at each new file, to outrun purging.
_IDLE_BYTES = 64 << 20

log = logging.getLogger(__package__)


@dataclass(frozen=True)
class State:
    """The table holds the source's rows as of `position`, where the source had `columns`."""

    position: Position
    log_identity: str
    columns: tuple[Column, ...]

    @classmethod
    def of(cls, note: dict[str, Any]) -> State:
        columns = (Column(name, ColumnType.of(sql)) for name, sql in note["columns"].items())
        return cls(Position.of(note["file"], note["position"]), note["log"], tuple(columns))

    def as_note(self) -> dict[str, Any]:
        return {
            "file": self.position.file,
            "position": self.position.offset,
            "log": self.log_identity,
            "columns": {column.name: str(column.type) for column in self.columns},
        }


class Mirror:
    state: State  # From `resume` or `load`.

    def __init__(self, table: Table, name: TableName, identify: Callable[[str], str]) -> None:
        """`identify` gives the identity of a binlog file."""
        self.name = name
        self._table = table
        self._identify = identify
        self._bookmark = Bookmark(table, _BATCH_NAME)
        self._events: list[Rows] = []
        self._checked: set[tuple[object, ...]] = set()

    def resume(self) -> bool:
        """False if there is no position to go on from. Refuses rows that came from elsewhere."""
        note = self._bookmark.note or {}
        source = note.get("source")
        if source != str(self.name) and (source or self._table.scan().head(1).collect().height):
            raise DefinitionError(
                f"table {self._table.uri} holds rows that are not from {self.name}. Use another "
                f"warehouse, or replace them with --resnapshot {self.name.table}"
            )
        if "position" in note:
            self.state = State.of(note)
        return "position" in note

    def stuck(self, reason: str) -> str:
        return f"{self.name}: {reason}, then run once with --resnapshot {self.name.table}"

    def add(self, event: Rows) -> None:
        """Hold a committed event until the next flush."""
        if (shape := (event.layout, event.present)) not in self._checked:
            if problem := check_event(event, self.state.columns):
                raise DefinitionError(self.stuck(problem))
            self._checked.add(shape)
        self._events.append(event)

    def flush(self, server: Server, position: Position) -> int:
        """Commit the events held, which are all up to `position`. Gives the keys written."""
        table, stored = self._table, self.state.position
        idle = position.number == stored.number and position.offset < stored.offset + _IDLE_BYTES
        if position <= stored or (idle and not self._events):
            return 0
        if not self._events:
            return self._commit(position, lambda batch: table.upsert([], batch_id=batch)).rows
        # An update is its old row gone and its new row put, which also covers a change of key.
        changes = (
            decode_rows(server, self._events, self.state.columns)
            .unique(table.primary_key, keep="last", maintain_order=True)
            .with_columns(pl.when(GONE).then(pl.lit("d")).otherwise(pl.lit("u")).alias(GONE))
        )
        self._commit(position, lambda batch: table.apply_changes(changes, GONE, batch_id=batch))
        return changes.height

    def truncate(self, position: Position) -> None:
        self._commit(position, lambda batch: self._table.overwrite([], batch_id=batch))

    def alter(self, change: Alteration, position: Position) -> bool:
        """Follow the change in place. False if the table must be copied instead."""
        if set(change.dropped) & set(self._table.primary_key):
            return False
        try:
            reshaping = Reshaping.following(self._table, change)
        except UnfitError as error:
            raise DefinitionError(self.stuck(f"{error}. Get its readers ready")) from None
        if change.rewrites:
            return False
        columns = change.apply(self.state.columns)
        if reshaping or columns != self.state.columns:
            self._commit(position, partial(reshaping.commit, self._table), columns)
            log.info("%s: changed its columns at %s", self.name, position)
        return True

    def load(self, snapshot: Snapshot) -> int:
        """Replace all rows by the snapshot's, under its columns."""
        table = self._table
        try:
            reshaping = Reshaping.fitting(table, snapshot.source)
        except UnfitError as error:
            raise DefinitionError(
                f"table {table.uri} cannot mirror {self.name}, which {error}. "
                "Drop the table, and the sync creates it anew"
            ) from None
        if reshaping:
            # With no position in the note, a sync that dies after this commit copies again.
            self._bookmark.commit({"source": str(self.name)}, partial(reshaping.commit, table))
        return self._commit(
            snapshot.position,
            lambda batch: table.overwrite(snapshot.rows, batch_id=batch),
            snapshot.source.columns,
        ).rows

    def _commit(
        self,
        position: Position,
        write: Callable[[BatchId], R],
        columns: tuple[Column, ...] | None = None,
    ) -> R:
        """`write` covers the events held."""
        state = State(position, self._identify(position.file), columns or self.state.columns)
        result = self._bookmark.commit({"source": str(self.name), **state.as_note()}, write)
        self.state = state
        self._events.clear()
        self._checked.clear()
        return result

"""One table that follows one source table."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from lakehouse.connectors.bookmark import BatchId, Bookmark
from lakehouse.connectors.mysql.alter import Alteration
from lakehouse.connectors.mysql.binlog import Rows
from lakehouse.connectors.mysql.columns import Column, ColumnType, common_dtype
from lakehouse.connectors.mysql.rows import GONE, check_event, decode_rows
from lakehouse.connectors.mysql.server import Position, Server
from lakehouse.connectors.mysql.snapshot import Definition, Snapshot
from lakehouse.connectors.mysql.statements import TableName
from lakehouse.connectors.mysql.tokens import Tokens, tokenize
from lakehouse.errors import DefinitionError

if TYPE_CHECKING:
    from lakehouse.table import Table

BATCH_NAME = "mysql"
# A quiet table's position is moved this often, and at each new file, to outrun purging.
_IDLE_BYTES = 64 << 20

log = logging.getLogger(__package__)


@dataclass(frozen=True)
class State:
    """The table holds the source's rows as of `position`, where the source had `columns`."""

    position: Position
    log_identity: str
    columns: tuple[Column, ...]


class Mirror:
    def __init__(self, table: Table, name: TableName, identify: Callable[[str], str]) -> None:
        """`identify` gives the identity of a binlog file."""
        self.table = table
        self.name = name
        self._identify = identify
        self._bookmark = Bookmark(table, BATCH_NAME)
        self._events: list[Rows] = []
        self._checked: set[tuple[object, ...]] = set()
        self._note: dict[str, Any] = self._bookmark.note or {}
        if "position" in self._note:
            columns = self._note["columns"].items()
            self.state = State(
                Position.of(self._note["file"], self._note["position"]),
                self._note["log"],
                tuple(Column(n, ColumnType.parse(Tokens(tokenize(text)))) for n, text in columns),
            )

    def needs_copy(self) -> bool:
        """Whether there is no position to go on from. Refuses rows that came from elsewhere."""
        source = self._note.get("source")
        if source != str(self.name) and (source or self.table.scan().head(1).collect().height):
            raise DefinitionError(
                f"table {self.table.uri} holds rows that are not from {self.name}. Use another "
                f"warehouse, or replace them with --resnapshot {self.name.table}"
            )
        return "position" not in self._note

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
        stored = self.state.position
        idle = position.number == stored.number and position.offset < stored.offset + _IDLE_BYTES
        if position <= stored or (idle and not self._events):
            return 0
        if not self._events:
            nothing = pl.DataFrame(schema=self.table.schema)
            self._commit(position, lambda batch: self.table.upsert(nothing, batch_id=batch))
            return 0
        # An update is its old row gone and its new row put, which also covers a change of key.
        changes = (
            decode_rows(server, self._events, self.state.columns)
            .unique(self.table.primary_key, keep="last", maintain_order=True)
            .with_columns(pl.when(GONE).then(pl.lit("d")).otherwise(pl.lit("u")).alias(GONE))
        )
        self._commit(
            position,
            lambda batch: self.table.apply_changes(changes, op_column=GONE, batch_id=batch),
        )
        self._events.clear()
        return changes.height

    def truncate(self, position: Position) -> None:
        nothing = pl.DataFrame(schema=self.table.schema)
        self._commit(position, lambda batch: self.table.overwrite(nothing, batch_id=batch))

    def alter(self, change: Alteration, position: Position) -> bool:
        """Follow the change in place. False if the table must be copied instead."""
        if set(change.dropped) & set(self.table.primary_key):
            return False
        widened, schema = {}, self.table.schema
        for old, new in change.changed.items():
            dtype = common_dtype(schema[old], new.type.dtype)
            if dtype is None:
                problem = f"the column {old!r} became {new.type}, which {schema[old]} cannot hold"
                raise DefinitionError(self.stuck(f"{problem}. Get its readers ready"))
            if dtype != schema[old]:
                widened[new.name] = dtype
        if change.rewrites:
            return False
        columns = change.apply(self.state.columns)
        if columns != self.state.columns or change.dropped:
            renamed = {old: new.name for old, new in change.changed.items()}
            added = change.added.items()
            self._commit(
                position,
                lambda batch: self._reshape(batch, change.dropped, renamed, widened, added),
                columns,
            )
            log.info("%s: changed its columns at %s", self.name, position)
        return True

    def load(self, snapshot: Snapshot) -> int:
        """Replace all rows by the snapshot's, under its columns."""
        self._fit(snapshot.definition)
        counts = []
        self._commit(
            snapshot.position,
            lambda batch: counts.append(self.table.overwrite(snapshot.rows, batch_id=batch).rows),
            snapshot.definition.columns,
        )
        self._events.clear()
        return sum(counts)

    def _fit(self, source: Definition) -> None:
        """Give the table the source's columns. Its rows are then due to be replaced."""
        ours, theirs = self.table.schema, source.schema
        old_key = [name for name in self.table.primary_key if name not in theirs]
        new_key = [name for name in source.key if name not in ours]
        renamed = dict(zip(old_key, new_key, strict=False))
        kept = {
            old: dtype
            for old in ours
            if (new := theirs.get(renamed.get(old, old))) is not None
            and (dtype := common_dtype(ours[old], new)) is not None
        }
        key = {renamed.get(name, name) if name in kept else None for name in self.table.primary_key}
        if key != set(source.key) or self.table.precombine:
            wanted = ", ".join(f"{name} {theirs[name]}" for name in source.key)
            raise DefinitionError(
                f"table {self.table.uri} cannot mirror {self.name}, which takes the primary key "
                f"({wanted}) and no precombine column. Drop the table, and the sync creates it anew"
            )
        dropped = [name for name in ours if name not in kept]
        widened = {renamed.get(n, n): dtype for n, dtype in kept.items() if dtype != ours[n]}
        names = {renamed.get(name, name) for name in kept}
        added = [(column, None) for column in source.columns if column.name not in names]
        if dropped or renamed or widened or added:
            # With no position in the note, a sync that dies after this commit copies again.
            self._bookmark.commit(
                {"source": str(self.name)},
                lambda batch: self._reshape(batch, dropped, renamed, widened, added),
            )

    def _reshape(
        self,
        batch: BatchId,
        dropped: Iterable[str],
        renamed: dict[str, str],
        widened: dict[str, pl.DataType],
        added: Iterable[tuple[Column, object]],
    ) -> None:
        renamed = {old: new for old, new in renamed.items() if old != new}
        with self.table.alter(batch_id=batch) as change:
            for name in dropped:
                change.drop_column(name)
            # Through names that no source column can have, since two columns may swap theirs.
            for old in renamed:
                change.rename_column(old, f"{old} renamed ")
            for old, new in renamed.items():
                change.rename_column(f"{old} renamed ", new)
            for name, dtype in widened.items():
                change.widen_column(name, dtype)
            for column, value in added:
                change.add_column(column.name, column.type.dtype, default=value)

    def _commit(
        self,
        position: Position,
        write: Callable[[BatchId], object],
        columns: tuple[Column, ...] | None = None,
    ) -> None:
        state = State(position, self._identify(position.file), columns or self.state.columns)
        note = {
            "source": str(self.name),
            "file": position.file,
            "position": position.offset,
            "log": state.log_identity,
            "columns": {column.name: str(column.type) for column in state.columns},
        }
        self._bookmark.commit(note, write)
        self.state, self._note = state, note
        self._checked.clear()

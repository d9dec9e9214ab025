"""Groups the binlog's events into committed transactions."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lakehouse.connectors.mysql.events import Event, Kind, inflate, reader
from lakehouse.connectors.mysql.server import Position, Server
from lakehouse.connectors.mysql.statements import Statement, TableName
from lakehouse.connectors.mysql.table_map import TableMap, parse_table_map, table_of
from lakehouse.connectors.mysql.tokens import SqlMode, tokenize
from lakehouse.connectors.mysql.values import decode_text
from lakehouse.errors import DefinitionError

# Whether each image of a row event is a row that is gone; updates alternate.
_INSERT, _UPDATE, _DELETE = (False,), (True, False), (True,)
# Kind -> images, whether it has MySQL's extra header, whether MariaDB compressed it.
_ROW_EVENTS = {
    first + index: (images, extra, compressed)
    for first, extra, compressed in ((23, False, False), (30, True, False), (166, False, True))
    for index, images in enumerate((_INSERT, _UPDATE, _DELETE))
}
# Stops, session state, load blocks, annotations, GTIDs and checkpoints: none changes a row.
_HARMLESS = {3, 5, 9, 11, 13, 14, 15, 17, 28, 29, 33, 34, 35, 36, 37, 42, 160, 161, 163, 164}
_IGNORABLE_FLAG = 0x80
# The sizes of the status variables that come before the character sets; 6 states its own.
_STATUS_SIZES = {0: 4, 1: 8, 3: 4, 4: 6}
_CACHED_MAPS = 10_000


class Rows(NamedTuple):
    """A row event, not yet decoded."""

    name: TableName
    layout: TableMap
    gone: tuple[bool, ...]
    present: bytes  # a bitmap of columns for each image
    images: bytes


@dataclass(frozen=True)
class Gap:
    """Rows may have changed, of any table, that the stream does not hold."""

    reason: str


Change = Rows | Statement | Gap


class Transactions:
    """Reads events from a place between transactions, and keeps the rows of `names`."""

    def __init__(self, server: Server, names: Sequence[TableName], start: Position) -> None:
        self._server = server
        self._names = names
        self._file, self._offset = start.file, start.offset
        self._known_maps: dict[bytes, tuple[TableName, TableMap] | None] = {}
        self._maps: dict[bytes, tuple[TableName, TableMap] | None] = {}
        self._changes: list[Change] = []
        self._savepoints: dict[str, int] = {}
        self._prepared: dict[str, list[Change]] = {}
        self._xid = ""
        self._open = False
        self._tentative = False

    def read(self, events: Iterable[Event]) -> Iterator[tuple[list[Change], Position]]:
        """Yield, at each place where reading could start again, what was committed up to it."""
        for kind, flags, end, body in events:
            if kind == Kind.ROTATE:
                self._file, self._offset = body[8:].decode(), int.from_bytes(body[:8], "little")
                self._roll_back()  # a file that a crash ended may stop within a transaction
            elif kind != Kind.HEARTBEAT:
                if end and (kind != Kind.FORMAT or end > self._offset):
                    self._offset += (end - self._offset) % 2**32  # the header has 32 bits
                self._handle(kind, flags, body)
            if not self._open:
                changes, self._changes = self._changes, []
                yield changes, Position.of(self._file, self._offset)

    def _handle(self, kind: int, flags: int, body: bytes) -> None:
        if kind in _ROW_EVENTS:
            if table := self._maps[body[:6]]:
                self._changes.append(_parse_rows(*table, kind, body))
        elif kind == Kind.TABLE_MAP:
            self._maps[body[:6]] = self._look_up(body[8:])
        elif kind == Kind.XID:
            self._close()
        elif kind == Kind.MARIADB_GTID:
            self._begin_group(body)
        elif kind in (Kind.QUERY, Kind.COMPRESSED_QUERY, Kind.LOAD_QUERY):
            self._query(kind, body)
        elif kind == Kind.XA_PREPARE:
            if not body[0]:  # else it commits in one phase
                self._prepared[self._xid], self._changes = self._changes, []
            self._close()
        elif kind == Kind.INCIDENT:
            self._changes.append(Gap("the server reports that it lost events"))
        elif kind == Kind.PARTIAL_UPDATE:
            if self._maps[body[:6]]:
                self._changes.append(Gap("a session logged a partial JSON update"))
        elif kind not in _HARMLESS and not flags & _IGNORABLE_FLAG:
            raise DefinitionError(
                f"the binlog holds an event of unknown type {kind} before {self._file}:"
                f"{self._offset}. Turn off the server feature that writes it, then run once "
                "with --resnapshot for each table"
            )

    def _close(self) -> None:
        self._open = False
        self._maps.clear()
        self._savepoints.clear()

    def _roll_back(self) -> None:
        self._changes = []
        self._close()

    def _look_up(self, description: bytes) -> tuple[TableName, TableMap] | None:
        if description not in self._known_maps:
            if len(self._known_maps) >= _CACHED_MAPS:
                self._known_maps.clear()
            table = table_of(description)
            name = next((name for name in self._names if name.matches(*table)), None)
            self._known_maps[description] = (
                (name, parse_table_map(description, self._server.is_mariadb)) if name else None
            )
        return self._known_maps[description]

    def _begin_group(self, body: bytes) -> None:
        """MariaDB's GTID event stands for BEGIN, unless a lone statement follows."""
        standalone, has_commit_id, has_xid = body[12] & 1, body[12] & 2, body[12] & 0xC0
        self._open = not standalone
        # binlog_alter_two_phase logs an ALTER as it starts (2), then as it commits or fails (8).
        extra_flags = body[21:22] if has_commit_id else body[13:14]
        self._tentative = bool(not has_xid and extra_flags and extra_flags[0] & (2 | 8))
        # The mark is lost on a restart from here, so this is no place to start from.
        self._open |= self._tentative

    def _query(self, kind: int, body: bytes) -> None:
        database_size, status_size = struct.unpack_from("<BxxH", body, 8)
        at = 26 if kind == Kind.LOAD_QUERY else 13
        status, rest = body[at : at + status_size], body[at + status_size :]
        database, text = rest[:database_size].decode(), rest[database_size + 1 :]
        if kind == Kind.COMPRESSED_QUERY:
            text = inflate(text)
        if text == b"BEGIN" or text.startswith(b"XA START "):
            self._open = True
        elif text == b"COMMIT":
            self._close()
        elif text == b"ROLLBACK" or self._tentative:
            self._roll_back()
        elif text.startswith(b"XA "):
            self._xa(*text.decode().split()[1:3])
        elif text.startswith((b"SAVEPOINT ", b"ROLLBACK TO ")):
            *_, name = tokenize(text.decode())
            if text.startswith(b"SAVEPOINT "):
                self._savepoints[name.text.lower()] = len(self._changes)
            else:
                # A savepoint from before the first change is not logged.
                del self._changes[self._savepoints.get(name.text.lower(), 0) :]
        else:
            mode, collation = _parse_status(status)
            sql = decode_text(self._server, collation, [text], errors="replace")[0]
            self._changes.append(Statement(sql, database, mode))

    def _xa(self, verb: str, xid: str) -> None:
        if verb == "END":
            self._xid = xid
        elif verb == "ROLLBACK":
            self._prepared.pop(xid, None)
        elif self._open:
            self._close()
        else:
            missed = Gap("an XA transaction was prepared before the sync started")
            self._changes = self._prepared.pop(xid, [missed])


def _parse_rows(name: TableName, layout: TableMap, kind: int, body: bytes) -> Rows:
    gone, extra, compressed = _ROW_EVENTS[kind]
    at = 8 + (int.from_bytes(body[8:10], "little") if extra else 0)
    at += 1 if body[at] < 251 else 3  # the number of columns
    end = at + (len(layout.fields) + 7) // 8 * len(gone)
    return Rows(name, layout, gone, body[at:end], inflate(body[end:]) if compressed else body[end:])


def _parse_status(status: bytes) -> tuple[SqlMode, int]:
    """A statement's sql_mode and the collation of its text."""
    cursor = reader(status + b"\xff")
    values = {1: b"", 4: b"\x21"}  # no mode, utf8mb3
    while (key := cursor.read_uint8()) in (*_STATUS_SIZES, 6):
        values[key] = cursor.read(_STATUS_SIZES.get(key) or cursor.read_uint8())
    mode = int.from_bytes(values[1], "little") & sum(SqlMode)
    return SqlMode(mode), int.from_bytes(values[4][:2], "little")

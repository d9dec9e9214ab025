"""One connection's worth of a sync: copy the tables that need it, then follow the binlog."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from lakehouse.connectors.mysql.alter import Alteration
from lakehouse.connectors.mysql.binlog import Change, Gap, Rows, Transactions
from lakehouse.connectors.mysql.events import log_identity, read_events
from lakehouse.connectors.mysql.mirror import Mirror
from lakehouse.connectors.mysql.server import Position, Server
from lakehouse.connectors.mysql.snapshot import take_snapshot
from lakehouse.connectors.mysql.source_table import describe, list_tables
from lakehouse.connectors.mysql.statements import Effect, Statement, TableName, effect_of
from lakehouse.errors import DefinitionError, NotFoundError
from lakehouse.extras import needs_extra

with needs_extra("mysql"):
    import pymysql

if TYPE_CHECKING:
    from lakehouse.catalog import Catalog

CANNOT_READ_BINLOG = 1236
_BATCH_BYTES = 16 << 20
_ANY_POSITION = Position(0, 0, "")

log = logging.getLogger(__package__)


@dataclass
class Job:
    """What to sync, and what carries over from one connection to the next."""

    catalog: Catalog
    tables: Collection[str]
    resnapshot: set[str]
    once: bool
    interval: float
    ignore_cascades: bool
    stop: threading.Event
    rows: int = 0


class Follower:
    def __init__(self, server: Server, job: Job) -> None:
        self._server = server
        self._job = job
        self._identify = cache(partial(log_identity, server.address))
        self._mirrors: dict[TableName, Mirror] = {}
        self._held_bytes = 0
        self._goal = _ANY_POSITION  # where `once` stops

    def prepare(self) -> None:
        """Check everything, and only then create and copy tables."""
        server, job = self._server, self._job
        server.check_settings()
        self._identify(server.log_end().file)  # fails now if the user may not read the binlog
        ignores_case = server.variables["lower_case_table_names"] != "0"
        tables = dict.fromkeys(job.tables or list_tables(server))
        if not tables:
            raise NotFoundError(f"the source database {server.address.database} has no tables")
        if unknown := job.resnapshot - tables.keys():
            raise DefinitionError(f"--resnapshot names {min(unknown)}, which is not being synced")
        new, stale = {}, []
        for table in tables:
            name = TableName(server.address.database, table, ignores_case)
            if not job.catalog.table_exists(table):
                new[name] = describe(server, name, job.ignore_cascades)
                continue
            mirror = self._mirrors[name] = Mirror(job.catalog.table(table), name, self._identify)
            if table in job.resnapshot or not mirror.resume():
                stale.append(mirror)
            else:
                self._check_position(mirror)
        for name, source in new.items():
            created = job.catalog.create_table(name.table, source.schema, primary_key=source.key)
            self._mirrors[name] = Mirror(created, name, self._identify)
            stale.append(self._mirrors[name])
        for mirror in stale:
            self._copy(mirror, _ANY_POSITION)
            job.resnapshot.discard(mirror.name.table)

    def _check_position(self, mirror: Mirror) -> None:
        position, end = mirror.state.position, self._server.log_end()
        try:
            same_file = self._identify(position.file) == mirror.state.log_identity
        except pymysql.Error as error:
            if error.args[0] != CANNOT_READ_BINLOG:
                raise
            reason = f"its binlog file {position.file} was purged. Keep binlogs for longer"
            raise NotFoundError(mirror.stuck(reason)) from None
        if not same_file or position > end:
            reason = (
                f"its position {position} is from another server, or the binlog was reset. "
                "Make sure that this is the right server"
            )
            raise NotFoundError(mirror.stuck(reason))

    def follow(self) -> None:
        job = self._job
        done = min(mirror.state.position for mirror in self._mirrors.values())
        self._goal = self._server.log_end()
        log.info("following %s from %s", self._server.address, done)
        transactions = Transactions(self._server, list(self._mirrors), done)
        due = time.monotonic() + job.interval
        for changes, position in transactions.read(read_events(self._server.address, done)):
            for change in changes:
                self._apply(change, done, position)
            done = position
            finished = job.stop.is_set() or (job.once and done >= self._goal)
            if finished or self._held_bytes >= _BATCH_BYTES or time.monotonic() >= due:
                self._flush(done)
                due = time.monotonic() + job.interval
            if finished:
                return

    def _flush(self, position: Position) -> None:
        for mirror in self._mirrors.values():
            self._job.rows += mirror.flush(self._server, position)
        self._held_bytes = 0

    def _apply(self, change: Change, start: Position, end: Position) -> None:
        """Give a change of the transaction from `start` to `end` to the tables that lack it."""
        if isinstance(change, Rows):
            mirror = self._mirrors[change.name]
            if mirror.state.position < end:
                mirror.add(change)
                self._held_bytes += len(change.images)
            return
        for mirror in self._mirrors.values():
            if mirror.state.position >= end:
                continue
            if isinstance(change, Gap):
                log.warning("%s: %s", mirror.name, change.reason)
                self._copy(mirror, end)
            else:
                self._run(mirror, change, start, end)

    def _run(self, mirror: Mirror, statement: Statement, start: Position, end: Position) -> None:
        effect = effect_of(statement, mirror.name, mirror.state.columns)
        if effect is Effect.NONE:
            return
        if effect is Effect.UNLOGGED_ROWS:
            reason = f"a session logged a statement in place of its rows at {start}"
            raise DefinitionError(mirror.stuck(f"{reason}. Set binlog_format to ROW everywhere"))
        # DDL is a transaction of its own, so all the events held came before it.
        self._job.rows += mirror.flush(self._server, start)
        if effect is Effect.EMPTIED:
            mirror.truncate(end)
        elif not (isinstance(effect, Alteration) and mirror.alter(effect, end)):
            log.warning("%s: the statement at %s may have changed its rows", mirror.name, start)
            self._copy(mirror, end)

    def _copy(self, mirror: Mirror, since: Position) -> None:
        job, address = self._job, self._server.address
        log.info("%s: copying", mirror.name)
        with take_snapshot(address, mirror.name, since, job.ignore_cascades, job.stop) as snapshot:
            rows = mirror.load(snapshot)
        job.rows += rows
        self._goal = max(self._goal, snapshot.position)
        log.info("%s: copied %d rows as of %s", mirror.name, rows, snapshot.position)

"""Row-at-a-time writes, gathered into commits."""

import threading
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Literal, Self

from lakehouse.boundary import guarded
from lakehouse.errors import DataError, DefinitionError, LakehouseError
from lakehouse.format.store import Store
from lakehouse.write.applying import Op
from lakehouse.write.buffer import Buffer, Row
from lakehouse.write.committing import WriteResult
from lakehouse.write.flushing import Flush, RowError
from lakehouse.write.inputs import keys_as_rows
from lakehouse.write.staging import Operation

FlushMode = Literal["background", "manual", "sync"]

_UPSERT, _INSERT, _UPDATE = int(Op.UPSERT), int(Op.INSERT), int(Op.UPDATE)


@dataclass(frozen=True)
class SessionOptions:
    flush: str
    buffer_rows: int
    interval: float

    def __post_init__(self) -> None:
        if self.flush not in ("background", "manual", "sync"):
            raise DefinitionError(f"flush is 'background', 'manual' or 'sync', not {self.flush!r}")
        if not (self.buffer_rows >= 1 and self.interval > 0):
            raise DefinitionError("buffer_rows and interval are positive")


class Session:
    """Operations apply in the order of the calls, from any thread. Each flush is one commit.

    A row that cannot apply is left out and reported by `errors`. A call that raises has not
    taken its row.
    """

    def __init__(self, store: Store, options: SessionOptions) -> None:
        self._store, self._options = store, options
        self._nested = [
            each.name for each in store.known.definition.schema if each.dtype.is_nested()
        ]
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._flushing = threading.RLock()
        self._buffer = Buffer()
        self._in_flight: Flush | None = None  # Stays after a failure, and goes first next time.
        self._errors: list[RowError] = []
        self._lost_errors = 0
        self._failure: BaseException | None = None
        self._closed = False
        self._room = 0  # While the buffer is below this, a row needs no other check.
        self._worker = threading.Thread(target=self._flush_forever, name="lakehouse", daemon=True)
        if options.flush == "background":
            self._worker.start()

    def upsert(self, row: Mapping[str, Any]) -> None:
        self._add(_UPSERT, row)

    def insert(self, row: Mapping[str, Any]) -> None:
        self._add(_INSERT, row)

    def update(self, row: Mapping[str, Any]) -> None:
        self._add(_UPDATE, row)

    def delete(self, key: Any, missing: Literal["ignore", "error"] = "ignore") -> None:
        """`key` is a dict that holds the key, a key value, or a tuple of them."""
        strict = Operation.checking("delete", "missing", missing).strict
        definition = self._store.known.definition
        (row,) = keys_as_rows([key], definition.key)
        ignored = definition.schema.types.keys() - definition.key
        key_only = {name: value for name, value in row.items() if name not in ignored}
        self._add(Op.DELETE_STORED if strict else Op.DELETE, key_only)

    def flush(self) -> WriteResult:
        """Commits every row taken so far."""
        with guarded(self._store.storage):
            with self._lock:
                self._raise_failure()
            return self._flush()

    def errors(self) -> list[RowError]:
        """The rows refused since the last call."""
        with self._lock:
            errors, self._errors = self._errors, []
        return errors

    def close(self) -> None:
        """Flushes, and raises for refused rows that nobody collected. Can be tried again."""
        with guarded(self._store.storage):
            self._finish()
            errors, lost, self._lost_errors = self.errors(), self._lost_errors, 0
            if errors or lost:
                first = "; ".join(map(str, errors[:3])) or "too many to keep"
                raise DataError(
                    f"{len(errors) + lost} rows were refused, the rest is stored: {first}"
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if kind is None:
            self.close()
        else:
            with guarded(self._store.storage):
                self._finish()

    def _add(self, op: int, row: Any) -> None:
        if type(row) is not dict or self._nested:
            row = self._detached(row)
        with self._lock:
            if len((buffer := self._buffer).ops) < self._room:
                return buffer.add(op, row)
        with guarded(self._store.storage):
            return self._add_with_care(op, row)

    def _detached(self, row: Mapping[str, Any]) -> Row:
        """A plain dict whose values the caller cannot go on to change."""
        try:
            copy = {**row}
        except TypeError:
            raise DataError(f"a row is a dict, not {type(row).__name__}") from None
        for name in self._nested:
            if name in copy:
                copy[name] = deepcopy(copy[name])
        return copy

    def _add_with_care(self, op: int, row: Row) -> None:
        mode, limit = self._options.flush, self._options.buffer_rows
        with self._lock:
            while True:
                if self._closed:
                    raise LakehouseError("the session is closed")
                self._raise_failure()
                free = limit - (self._in_flight.rows if self._in_flight else 0)
                if mode == "sync":
                    break
                if self._waiting < free:
                    self._buffer.add(op, row)
                    due = self._waiting >= self._flush_at
                    self._room = free if due else min(free, self._flush_at - 1)
                    if due:
                        self._changed.notify_all()
                    return
                if mode == "manual":
                    raise DataError(f"the session's buffer of {limit} rows is full: call flush()")
                self._changed.notify_all()
                self._changed.wait()
        alone = Buffer()
        alone.add(op, row)
        single = Flush(self._store, alone)
        single.run()
        for error in single.errors:
            raise DataError(str(error))

    @property
    def _waiting(self) -> int:
        return len(self._buffer.ops)

    @property
    def _flush_at(self) -> int:
        return max(self._options.buffer_rows // 4, 1)

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            self._changed.notify_all()
            raise failure

    def _flush(self) -> WriteResult:
        with self._flushing:
            result = self._commit(self._in_flight) if self._in_flight else None
            with self._lock:
                if self._waiting:
                    self._in_flight = Flush(self._store, self._buffer)
                    self._buffer, self._room = Buffer(), 0
            if self._in_flight:
                return self._commit(self._in_flight)
            return result or WriteResult(self._store.known.version)

    def _commit(self, flush: Flush) -> WriteResult:
        result = flush.run()
        with self._lock:
            kept = flush.errors[: self._options.buffer_rows - len(self._errors)]
            self._errors += kept
            self._lost_errors += len(flush.errors) - len(kept)
            self._in_flight = None
            self._changed.notify_all()
        return result

    def _flush_forever(self) -> None:
        while True:
            with self._lock:
                self._changed.wait_for(
                    lambda: self._closed or (self._waiting >= self._flush_at and not self._failure),
                    self._options.interval,
                )
                if self._closed:
                    return
            try:
                with guarded(self._store.storage):
                    self._flush()
            except Exception as error:
                with self._lock:
                    self._failure, self._room = error, 0
                    self._changed.notify_all()

    def _finish(self) -> None:
        with self._lock:
            self._closed, self._room = True, 0
            self._changed.notify_all()
        if self._worker.is_alive():
            self._worker.join()
        self._failure = None  # This flush takes those rows again, and raises if it fails too.
        self._flush()

"""Prometheus metrics, made from the service's events."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, start_http_server

from lakehouse.connectors.compactor import events
from lakehouse.errors import LakehouseError

HOST = "127.0.0.1"


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, namespace="lakehouse", registry=self.registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, namespace="lakehouse", registry=self.registry)

        self._rounds = counter("rounds", "Passes over all tables.")
        self._last_round = gauge("last_round_timestamp_seconds", "When the last pass ended.")
        self._compactions = counter("compactions", "Compactions that did work.", "table")
        self._bytes = counter("compacted_bytes", "Size of the files rewritten.", "table")
        self._seconds = counter("compaction_seconds", "Time spent compacting.", "table")
        self._cleaned = counter("cleaned_bytes", "Size of the files deleted.", "table")
        self._errors = counter("errors", "Steps that failed.", "table", "step")
        self._log_files = gauge("log_files", "Log files in the newest version.", "table")
        self._pending = gauge("pending_rows", "Rows in logs that are not settled.", "table")
        self._dead = gauge("dead_rows", "Replaced or deleted rows still in files.", "table")
        self._surveyed: set[str] = set()

    def record(self, event: events.Event) -> None:
        match event:
            case events.Surveyed():
                self._surveyed.add(event.table)
                self._log_files.labels(event.table).set(event.log_files)
                self._pending.labels(event.table).set(event.pending_rows)
                self._dead.labels(event.table).set(event.dead_rows)
            case events.Compacted(dry_run=False):
                self._compactions.labels(event.table).inc()
                self._bytes.labels(event.table).inc(event.bytes)
                self._seconds.labels(event.table).inc(event.seconds)
            case events.Cleaned(dry_run=False):
                self._cleaned.labels(event.table).inc(event.bytes)
            case events.Failed():
                self._errors.labels(event.table, event.step).inc()
            case events.RoundEnded():
                self._rounds.inc()
                self._last_round.set_to_current_time()
                # A dropped table's backlog would otherwise raise alerts for ever.
                for table in self._surveyed.difference(event.tables):
                    self._surveyed.remove(table)
                    for gauge in (self._log_files, self._pending, self._dead):
                        gauge.remove(table)

    @contextmanager
    def served(self, port: int) -> Iterator[str]:
        """Serve on loopback, and give the URL. Port 0 takes a free one."""
        try:
            server, thread = start_http_server(port, addr=HOST, registry=self.registry)
        except OSError as error:
            raise LakehouseError(f"cannot serve metrics on {HOST}:{port}: {error}") from None
        try:
            yield f"http://{HOST}:{server.server_port}/metrics"
        finally:
            server.shutdown()
            server.server_close()
            thread.join()

"""The compaction service's events as lines of text or JSON."""

from dataclasses import asdict
from datetime import UTC, datetime

from rich.filesize import decimal

from lakehouse.cli.output import count, print_error, print_json, printable, say
from lakehouse.connectors.compactor import events


class Log:
    """One round tells of every table. A watch stays silent while there is nothing to do."""

    def __init__(self, as_json: bool, watching: bool) -> None:
        self._as_json = as_json
        self._watching = watching
        self._had_tables = True

    def started(self, uri: str, interval: float, metrics: str | None) -> None:
        text = f"watching {uri} every {interval:g} s" + (
            f"; metrics at {metrics}" if metrics else ""
        )
        self._write("info", "started", {"uri": uri, "interval": interval, "metrics": metrics}, text)

    def stopped(self) -> None:
        self._write("info", "stopped", {}, "stopped")

    def record(self, event: events.Event) -> None:
        if isinstance(event, events.Surveyed):
            return
        if isinstance(event, events.RoundEnded):
            if self._watching and self._had_tables and not (event.tables or event.failures):
                self._write("warning", "empty", {}, "there is no table here yet")
            self._had_tables = bool(event.tables)
            return
        if isinstance(event, events.Failed) and not self._watching:
            print_error(event.error)
            if not self._as_json:
                return
        routine = isinstance(event, events.Idle) or (
            isinstance(event, events.Cleaned) and not event.files
        )
        if not (routine and self._watching):
            level = "error" if isinstance(event, events.Failed) else "info"
            headline, *details = _describe(event)
            self._write(level, event.name, asdict(event), f"{event.table}: {headline}", *details)

    def _write(self, level: str, name: str, fields: dict[str, object], *lines: str) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        if self._as_json:
            print_json({"time": now, "level": level, "event": name, **fields})
            return
        for line in lines:
            say(printable(f"{now} {level.upper():<5} {line}" if self._watching else line))


def _describe(event: events.Event) -> list[str]:
    match event:
        case events.Compacted():
            return _describe_compaction(event)
        case events.Cleaned():
            return [describe_clean(event.dry_run, event.files, event.bytes, event.oldest_version)]
        case events.Published():
            return [f"published version {event.version} as {event.format}"]
        case events.Deferred():
            return ["has work, but this round's budget is spent"]
        case events.Failed():
            return [f"could not {event.step}: {event.error}"]
    return ["nothing to compact"]


def describe_clean(dry_run: bool, files: int, size: int, oldest_version: int) -> str:
    return (
        f"{'would delete' if dry_run else 'deleted'} {count(files, 'file')} ({decimal(size)}); "
        f"versions from {oldest_version} on stay readable"
    )


def _describe_compaction(event: events.Compacted) -> list[str]:
    files = sum(job.files for job in event.jobs)
    work = [
        f"{plan if event.dry_run else done} {what}"
        for amount, plan, done, what in (
            (event.settled_logs, "settle", "settled", count(event.settled_logs, "log")),
            (files, "rewrite", "rewrote", f"{count(files, 'file')} ({decimal(event.bytes)})"),
            (
                event.expired_tombstones,
                "expire",
                "expired",
                count(event.expired_tombstones, "tombstone"),
            ),
        )
        if amount
    ]
    if not event.dry_run:
        return [f"{', '.join(work)} in {event.seconds:.1f} s; now at version {event.version}"]
    splits = any(job.reason == "split shared logs" for job in event.jobs)
    return [
        f"would {', '.join(work)}",
        *(
            f"  {job.tablet or 'table'}: {job.reason}, {count(job.files, 'file')}, "
            f"{decimal(job.bytes)}"
            for job in event.jobs
        ),
        *(["  then plan again, tablet by tablet"] if splits else []),
    ]

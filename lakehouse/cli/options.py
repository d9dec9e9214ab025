"""Arguments and options that several commands share."""

from __future__ import annotations

import math
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
import typer

from lakehouse.cli.output import Format

if TYPE_CHECKING:
    from lakehouse.table import Table

TableUri = Annotated[str, typer.Argument(metavar="URI", help="The table: a path or fsspec URL.")]
WarehouseUri = Annotated[
    str, typer.Argument(metavar="WAREHOUSE", help="A folder of tables: a path or fsspec URL.")
]
StorageOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--storage-option",
        metavar="K=V",
        help="An fsspec option, such as endpoint_url=URL. Repeat for more.",
    ),
]
SingleWriter = Annotated[
    bool,
    typer.Option(
        "--single-writer",
        help="Write to storage with no atomic create. Nothing else may write meanwhile.",
    ),
]
FormatOption = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="How to print rows.")
]
OutputOption = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", dir_okay=False, help="Write to this file, in the format of its suffix."
    ),
]
AsOf = Annotated[
    str | None,
    typer.Option("--as-of", metavar="WHEN", help="A version, an ISO 8601 time or a savepoint."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan and change nothing.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]

# Credentials stay text even when they are all digits.
_TEXT_OPTION = re.compile("key|secret|token|pass|user|name|profile|account|_id$")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_storage_options(pairs: list[str] | None) -> dict[str, Any] | None:
    """Read K=V pairs. Booleans, numbers and JSON objects get their type; the rest is text."""
    options: dict[str, Any] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not (name and equals):
            # The pair is not quoted back: it may be a secret.
            raise typer.BadParameter("expected K=V", param_hint="--storage-option")
        options[name] = text
        if not _TEXT_OPTION.search(name):
            with suppress(orjson.JSONDecodeError):
                options[name] = orjson.loads(text.lower() if text in ("True", "False") else text)
    return options or None


def parse_as_of(text: str) -> int | datetime | str:
    """A version if all digits, a time if ISO 8601 with dashes, else a savepoint's name."""
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return int(text)
    if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return text


def optional_as_of(text: str | None) -> int | datetime | str | None:
    return None if text is None else parse_as_of(text)


def parse_size(text: str) -> int:
    """Read `500MB`, `2GiB` or a number of bytes."""
    if match := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", text.lower()):
        power = " kmgt".index(match[2] or " ")
        if size := int(float(match[1]) * (1024 if match[3] else 1000) ** power):
            return size
    raise typer.BadParameter(f"{text!r} is not a size such as 500MB or 2GiB")


def parse_duration(text: str) -> timedelta:
    """Read `90s`, `15m`, `12h`, `7d`, `2w` or `0`."""
    if text == "0":
        return timedelta(0)
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", text)
    if not match or (seconds := float(match[1]) * _SECONDS[match[2]]) > 36_500 * _SECONDS["d"]:
        raise typer.BadParameter(
            f"{text!r} is not a duration such as 90s, 15m, 12h, 7d or 2w, of up to 100 years"
        )
    return timedelta(seconds=seconds)


Retain = Annotated[
    timedelta | None,
    typer.Option(
        parser=parse_duration,
        metavar="AGE",
        show_default="7d",
        help="Keep the versions that were current within this time.",
    ),
]


def _not_nan(seconds: float) -> float:
    if math.isnan(seconds):
        raise typer.BadParameter("it must be a number")
    return seconds


DEFAULT_INTERVAL = 10.0
Watch = Annotated[bool, typer.Option("--watch", help="Keep going until SIGTERM or Ctrl-C.")]
Interval = Annotated[
    float,
    typer.Option(
        metavar="SECONDS", min=0.01, max=86_400, callback=_not_nan, help="Pause between rounds."
    ),
]


def retention(retain: timedelta | None) -> timedelta:
    return timedelta(days=7) if retain is None else retain


def split_names(values: list[str] | None) -> list[str]:
    """Flatten an option that may be repeated or hold names separated by commas."""
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def open_table(uri: str, storage_option: list[str] | None, single_writer: bool = False) -> Table:
    import lakehouse as lh

    return lh.open_table(
        uri, storage_options=parse_storage_options(storage_option), single_writer=single_writer
    )


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """Give an event that SIGTERM or SIGINT sets. A second signal ends the process at once."""
    stop = threading.Event()
    signals = (signal.SIGTERM, signal.SIGINT)

    def request_stop(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        # The interrupted thread may hold the event's lock, inside `wait`.
        threading.Thread(target=stop.set).start()

    previous = {number: signal.signal(number, request_stop) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

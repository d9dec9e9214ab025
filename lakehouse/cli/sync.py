"""`lakehouse sync`: keep tables in step with a database or a topic."""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lakehouse.cli import options
from lakehouse.cli.output import note, say

app = typer.Typer(no_args_is_help=True, help="Keep tables in step with a database or a topic.")

Once = Annotated[bool, typer.Option("--once", help="Stop when caught up.")]
Interval = Annotated[
    float, typer.Option(min=0, max=3600, metavar="SECONDS", help="The time between commits.")
]


class MessageFormat(StrEnum):
    JSON = "json"
    DEBEZIUM = "debezium"


@app.command()
def mysql(
    url: Annotated[
        str,
        typer.Argument(
            metavar="URL",
            help="`mysql://USER@HOST[:PORT]/DATABASE`. The password is read from "
            "`LAKEHOUSE_MYSQL_PASSWORD` unless the URL holds one.",
        ),
    ],
    warehouse: options.WarehouseUri,
    tables: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="The tables, separated by commas. By default, all."),
    ] = None,
    once: Once = False,
    resnapshot: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Replace these tables' rows by a new copy."),
    ] = None,
    ignore_cascades: Annotated[
        bool,
        typer.Option(
            "--ignore-cascades",
            help="Accept cascading foreign keys. The rows that they change are missed.",
        ),
    ] = False,
    interval: Interval = 0.5,
    storage_option: options.StorageOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Mirror MySQL or MariaDB tables: copy them, then follow the binlog."""
    import lakehouse as lh
    from lakehouse.connectors.mysql.sync import sync_mysql

    if tables and not options.split_names(tables):
        raise typer.BadParameter("names no table", param_hint="--tables")
    catalog = lh.Catalog(
        warehouse,
        storage_options=options.parse_storage_options(storage_option),
        single_writer=single_writer,
    )
    with _running() as stop:
        rows = sync_mysql(
            url,
            catalog,
            options.split_names(tables),
            once=once,
            resnapshot=options.split_names(resnapshot),
            interval=interval,
            ignore_cascades=ignore_cascades,
            stop=stop,
        )
    say(f"Synced {rows:,} rows.")


@app.command()
def kafka(
    brokers: Annotated[
        str, typer.Argument(metavar="BROKERS", help="HOST:PORT, or several with commas.")
    ],
    topic: Annotated[str, typer.Argument(metavar="TOPIC", help="The topic to read.")],
    uri: options.TableUri,
    format: Annotated[
        MessageFormat, typer.Option(case_sensitive=False, help="What the messages hold.")
    ] = MessageFormat.JSON,
    once: Once = False,
    dead_letter: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Put bad messages here and go on."),
    ] = None,
    op_field: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The field of a JSON row that says upsert or delete."),
    ] = None,
    encoding: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=KIND",
            help="How a column is written: days, s, ms, us, ns, bits or `base64:SCALE`.",
        ),
    ] = None,
    ignore_unknown: Annotated[
        bool, typer.Option("--ignore-unknown", help="Pass over fields that are not columns.")
    ] = False,
    from_beginning: Annotated[
        bool, typer.Option("--from-beginning", help="Set the stored offsets aside.")
    ] = False,
    config: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="A librdkafka option. Repeat for more.")
    ] = None,
    config_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", exists=True, dir_okay=False, help="K=V lines; the place for passwords."
        ),
    ] = None,
    interval: Interval = 0.5,
    storage_option: options.StorageOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Apply a topic's JSON rows or Debezium events to a table, each exactly once."""
    from lakehouse.connectors.kafka.sync import sync_kafka

    settings = _read_properties(config_file) if config_file else {}
    settings |= _pairs(config or (), "--config")
    encodings = _pairs(encoding or (), "--encoding")
    table = options.open_table(uri, storage_option, single_writer)
    with _running() as stop:
        result = sync_kafka(
            brokers,
            topic,
            table,
            format=format,
            once=once,
            dead_letter=dead_letter,
            op_field=op_field,
            encodings=encodings,
            ignore_unknown=ignore_unknown,
            from_beginning=from_beginning,
            interval=interval,
            config=settings,
            stop=stop,
        )
    aside = f", of which {result.rejected:,} went to {dead_letter}" if result.rejected else ""
    say(f"Synced {result.messages:,} messages{aside}.")


def _read_properties(path: Path) -> dict[str, str]:
    try:
        lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
    except UnicodeDecodeError:
        raise typer.BadParameter("is not UTF-8 text", param_hint="--config-file") from None
    return _pairs((line for line in lines if line and line[0] not in "#!"), "--config-file")


def _pairs(items: Iterable[str], option: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in items]
    if not all(name and equals for name, equals, _ in pairs):
        # The item is not quoted back: it may be a secret.
        raise typer.BadParameter("expected K=V", param_hint=option)
    return {name.strip(): value.strip() for name, _, value in pairs}


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))


@contextmanager
def _running() -> Iterator[threading.Event]:
    """Show the connector's log on stderr, and give the event that a signal sets."""
    logger, handler = logging.getLogger("lakehouse.connectors"), _Notes()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with options.stop_on_signal() as stop:
            yield stop
    finally:
        logger.removeHandler(handler)

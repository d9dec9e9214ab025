"""Commands that cross to other formats and other storage: publish, import and replicate."""

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from lakehouse.cli import options
from lakehouse.cli.output import count, note, print_error, print_json, progress_bar, say
from lakehouse.errors import StorageError

SourceOptions = Annotated[
    list[str] | None,
    typer.Option("--source-option", metavar="K=V", help="A storage option for the source alone."),
]
TargetOptions = Annotated[
    list[str] | None,
    typer.Option("--target-option", metavar="K=V", help="A storage option for the target alone."),
]


def publish(
    uri: options.TableUri,
    format: Annotated[
        Literal["delta", "iceberg"], typer.Option(case_sensitive=False, help="The format to write.")
    ],
    storage_option: options.StorageOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Let Delta or Iceberg readers see the table, and print the location to give them."""
    table = options.open_table(uri, storage_option, single_writer)
    with progress_bar("Publishing"):
        location = table.publish(format)
    say(location)


def import_table(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="A Hudi or Delta table, or a folder of Parquet."),
    ],
    uri: Annotated[str, typer.Argument(metavar="URI", help="Where to create the table.")],
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="The primary key. A Hudi table brings its own."),
    ] = None,
    precombine: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Instead of the source's; '' for none."),
    ] = None,
    partition_by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Instead of the source's; '' for none."),
    ] = None,
    table_type: Annotated[
        Literal["mor", "cow"] | None, typer.Option(help="Instead of the source's, or of mor.")
    ] = None,
    deduplicate: Annotated[
        bool,
        typer.Option("--deduplicate", help="Keep one row of a repeated key, instead of failing."),
    ] = False,
    storage_option: options.StorageOptions = None,
    source_option: SourceOptions = None,
    target_option: TargetOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Create a table from a Hudi table, a Delta table or a folder of Parquet files."""
    from lakehouse.connectors import importing

    with progress_bar("Importing"):
        result = importing.import_table(
            source,
            uri,
            key=_given(key),
            precombine=_given(precombine),
            partition_by=_given(partition_by),
            table_type=table_type,
            deduplicate=deduplicate,
            source_options=options.parse_storage_options(_both(storage_option, source_option)),
            storage_options=options.parse_storage_options(_both(storage_option, target_option)),
            single_writer=single_writer,
        )
    for remark in result.notes:
        note(remark)
    dropped = f"; dropped {count(result.dropped, 'duplicate row')}" if result.dropped else ""
    rows = count(result.rows, "row")
    say(f"imported {rows} from {result.format} into {result.table.uri}{dropped}")


def replicate(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The table to copy.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="Where the copy is kept.")],
    watch: options.Watch = False,
    interval: options.Interval = options.DEFAULT_INTERVAL,
    json: options.Json = False,
    storage_option: options.StorageOptions = None,
    source_option: SourceOptions = None,
    target_option: TargetOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Keep a copy of a table on other storage. Only new files are copied."""
    target_options = options.parse_storage_options(_both(storage_option, target_option))
    table = options.open_table(source, _both(storage_option, source_option))

    def run_round(quiet_if_idle: bool) -> None:
        result = table.replicate(target, target_options, single_writer)
        if quiet_if_idle and not (result.commits or result.deleted_files):
            return
        if json:
            print_json(asdict(result))
            return
        deleted = f"; deleted {count(result.deleted_files, 'file')}" if result.deleted_files else ""
        say(
            f"the replica is at version {result.version}: copied {count(result.commits, 'commit')} "
            f"and {count(result.files, 'file')} ({count(result.bytes, 'byte')}){deleted}"
        )

    if not watch:
        run_round(quiet_if_idle=False)
        return
    with options.stop_on_signal() as stop:
        run_round(quiet_if_idle=False)  # A wrong location or credential fails here, at once.
        while not stop.wait(interval):
            try:
                run_round(quiet_if_idle=True)
            except StorageError as error:  # An outage passes. A diverged target does not.
                print_error(str(error))


def _given(names: list[str] | None) -> list[str] | None:
    return options.split_names(names) if names else None


def _both(shared: list[str] | None, own: list[str] | None) -> list[str]:
    return [*(shared or ()), *(own or ())]

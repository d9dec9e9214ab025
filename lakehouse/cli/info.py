"""`lakehouse info`: a table's definition and state."""

from typing import Annotated

import typer
from rich.filesize import decimal

from lakehouse.cli import options
from lakehouse.cli.output import Format, count, print_json, printable, say, show


def info(
    uri: options.TableUri,
    partitions: Annotated[
        bool, typer.Option("--partitions", help="Print one row for each tablet instead.")
    ] = False,
    files: Annotated[
        bool, typer.Option("--files", help="Print one row for each file instead.")
    ] = False,
    json: options.Json = False,
    format: options.FormatOption = Format.TABLE,
    storage_option: options.StorageOptions = None,
) -> None:
    """Show a table's definition, size and compaction backlog."""
    if partitions and files:
        raise typer.BadParameter("give --partitions or --files, not both")
    format = Format.JSON if json else format
    if not (partitions or files) and format not in (Format.TABLE, Format.JSON, Format.JSONL):
        raise typer.BadParameter(f"--format {format} needs --partitions or --files")
    table = options.open_table(uri, storage_option)
    if partitions or files:
        show(table.partitions() if partitions else table.files(), format, max_rows=None)
        return

    import polars as pl

    from lakehouse.ui.summary import summarize

    summary = summarize(table)
    if format is not Format.TABLE:
        print_json(summary)
        return
    facts = {
        "Table": summary.uri,
        "Type": summary.table_type,
        "Version": str(summary.version),
        "Primary key": ", ".join(summary.primary_key),
        "Precombine": ", ".join(summary.precombine),
        "Partitioned by": ", ".join(summary.partition_by),
        "Rows": f"{summary.rows:,}"
        + (f", and {summary.pending_rows:,} in pending logs" if summary.pending_rows else ""),
        "Size": f"{decimal(summary.bytes)} in {count(summary.files, 'file')}, "
        f"{count(summary.tablets, 'tablet')}",
        "Backlog": f"{count(summary.log_files, 'log file')}, "
        f"{count(summary.dead_rows, 'dead row')}",
        "Savepoints": ", ".join(f"{name} ({at})" for name, at in summary.savepoints.items()),
        "Published as": ", ".join(summary.published),
        "Properties": ", ".join(f"{name}={value}" for name, value in summary.properties.items()),
    }
    say("\n".join(f"{label:<16}{printable(text)}" for label, text in facts.items() if text) + "\n")
    columns = pl.DataFrame(
        {"column": c.name, "type": c.type, "nullable": c.nullable, "default": c.default}
        for c in summary.columns
    )
    show(columns, max_rows=None)

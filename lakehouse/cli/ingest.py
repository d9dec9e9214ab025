"""`lakehouse ingest`: files into a table."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from lakehouse.cli import options
from lakehouse.cli.output import count, note, print_json, printable, progress_bar, say

if TYPE_CHECKING:
    import polars as pl

_NEW = "A new table"
_READING = "Reading the files"


def ingest(
    uri: options.TableUri,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE...", help="Paths or URLs. `-` or none is standard input."),
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="The primary key.", rich_help_panel=_NEW),
    ] = None,
    precombine: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLS", help="The row with the greater value wins.", rich_help_panel=_NEW
        ),
    ] = None,
    partition_by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLS", help="Partition by these values.", rich_help_panel=_NEW),
    ] = None,
    table_type: Annotated[
        Literal["mor", "cow"] | None,
        typer.Option(help="Merge on read (the default) or copy on write.", rich_help_panel=_NEW),
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type",
            metavar="COL=TYPE",
            help="A column's SQL type, such as zip=string. Repeat for more.",
            rich_help_panel=_NEW,
        ),
    ] = None,
    format: Annotated[
        Literal["csv", "tsv", "jsonl", "json", "parquet"] | None,
        typer.Option(help="By default from the suffix or first bytes.", rich_help_panel=_READING),
    ] = None,
    encoding: Annotated[
        str, typer.Option(help="Such as cp1252 or utf-16.", rich_help_panel=_READING)
    ] = "utf-8",
    separator: Annotated[
        str | None,
        typer.Option(metavar="CHAR", help="By default from the header.", rich_help_panel=_READING),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(
            help="The decimal mark; the other groups thousands.", rich_help_panel=_READING
        ),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option(help="How to read 01/02/2024.", rich_help_panel=_READING),
    ] = None,
    null: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="Read this as missing. Repeat for more.", rich_help_panel=_READING
        ),
    ] = None,
    verbatim: Annotated[
        bool,
        typer.Option(
            "--verbatim",
            help="Keep spaces, guarding apostrophes and a row of totals.",
            rich_help_panel=_READING,
        ),
    ] = False,
    unknown_columns: Annotated[
        Literal["error", "ignore", "add"],
        typer.Option(help="What to do with columns that the table lacks."),
    ] = "error",
    op_column: Annotated[
        str | None, typer.Option(metavar="COL", help="Apply the rows as changes; `d` deletes.")
    ] = None,
    json: options.Json = False,
    storage_option: options.StorageOptions = None,
    single_writer: options.SingleWriter = False,
) -> None:
    """Upsert CSV, TSV, JSON Lines or Parquet. Creates the table if it is missing."""
    if not files and sys.stdin.isatty():
        raise typer.BadParameter("name a file, or pipe one in", param_hint="FILE")
    separator = "\t" if separator in (r"\t", "tab") else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n\0'):
        raise typer.BadParameter("expected one ASCII character, or tab", param_hint="--separator")
    try:
        "".encode(encoding)
    except LookupError:
        raise typer.BadParameter(f"{encoding!r} is unknown", param_hint="--encoding") from None
    storage_options = options.parse_storage_options(storage_option)

    from lakehouse.connectors.files.ingest import Destination, ingest_files
    from lakehouse.connectors.files.options import ReadOptions

    destination = Destination(
        uri,
        key=tuple(options.split_names(key)),
        precombine=tuple(options.split_names(precombine)),
        partition_by=tuple(options.split_names(partition_by)),
        table_type=table_type,
        storage_options=storage_options,
        single_writer=single_writer,
    )
    reading = ReadOptions(
        format="jsonl" if format == "json" else format,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        date_order=date_order,
        null_values=tuple(null or ()),
        verbatim=verbatim,
        unknown_columns=unknown_columns,
        types=dict(map(_parse_type, types or ())),
    )
    with progress_bar("Ingesting"):
        result = ingest_files(files or ["-"], destination, reading, op_column)
    for remark in result.notes:
        note(printable(f"note: {remark}"))
    if json:
        print_json(
            {"version": result.version, "rows": result.rows, "created": bool(result.created)}
        )
        return
    if result.created:
        columns = ", ".join(f"{name} {dtype}" for name, dtype in result.created.items())
        say(printable(f"created a table of {columns}"))
    say(f"wrote {count(result.rows, 'row')}; now at version {result.version}")


def _parse_type(pair: str) -> tuple[str, pl.DataType]:
    import polars as pl

    name, _, sql_type = pair.rpartition("=")
    if name and re.fullmatch(r"[\w ]+(\([0-9, ]+\))?(\[\])*", sql_type):
        with suppress(pl.exceptions.PolarsError):
            return name, pl.select(pl.sql_expr(f"CAST(NULL AS {sql_type})")).dtypes[0]
    raise typer.BadParameter(
        f"{pair!r} is not COL=TYPE with a type such as string, bigint, double, decimal(10,2), "
        "boolean, date, timestamp or timestamptz",
        param_hint="--type",
    )

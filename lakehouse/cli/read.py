"""Commands that print rows: scan, get, changes and history."""

from __future__ import annotations

import csv
from typing import TYPE_CHECKING, Annotated

import typer

from lakehouse.cli import options
from lakehouse.cli.output import Format, show
from lakehouse.errors import DataError, DefinitionError

if TYPE_CHECKING:
    import polars as pl

Columns = Annotated[
    list[str] | None, typer.Option(metavar="COLS", help="Only these columns, separated by commas.")
]
Limit = Annotated[
    int | None, typer.Option(metavar="N", min=0, max=2**32 - 2, help="At most N rows.")
]


def scan(
    uri: options.TableUri,
    columns: Columns = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Only rows that meet this SQL condition.")
    ] = None,
    limit: Limit = None,
    as_of: options.AsOf = None,
    read_optimized: Annotated[
        bool, typer.Option("--read-optimized", help="Read the newest version with no pending log.")
    ] = False,
    format: options.FormatOption = Format.TABLE,
    output: options.OutputOption = None,
    storage_option: options.StorageOptions = None,
) -> None:
    """Print a table's rows, in no set order."""
    table = options.open_table(uri, storage_option)
    rows = table.scan(as_of=options.optional_as_of(as_of), read_optimized=read_optimized)
    if where is not None:
        rows = _filter(rows, where)
    _show(_select(rows, columns), limit, format, output)


def get(
    uri: options.TableUri,
    keys: Annotated[
        list[str],
        typer.Argument(metavar="KEY...", help="Separate the parts of a composite key by commas."),
    ],
    columns: Columns = None,
    as_of: options.AsOf = None,
    format: options.FormatOption = Format.TABLE,
    output: options.OutputOption = None,
    storage_option: options.StorageOptions = None,
) -> None:
    """Print the rows of these keys. Absent keys are left out."""
    table = options.open_table(uri, storage_option)
    wanted = _parse_keys(keys, {name: table.schema[name] for name in table.primary_key})
    rows = table.get(wanted, as_of=options.optional_as_of(as_of))
    show(_select(rows.lazy(), columns), format, output, max_rows=None)


def changes(
    uri: options.TableUri,
    since: Annotated[
        str, typer.Option(metavar="WHEN", help="After this version, time or savepoint.")
    ],
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Up to this one; by default the newest.")
    ] = None,
    limit: Limit = None,
    format: options.FormatOption = Format.TABLE,
    output: options.OutputOption = None,
    storage_option: options.StorageOptions = None,
) -> None:
    """Print the net change of each key between two versions."""
    table = options.open_table(uri, storage_option)
    rows = table.changes(options.parse_as_of(since), options.optional_as_of(until))
    _show(rows, limit, format, output)


def history(
    uri: options.TableUri,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the newest N commits.")
    ] = None,
    format: options.FormatOption = Format.TABLE,
    output: options.OutputOption = None,
    storage_option: options.StorageOptions = None,
) -> None:
    """Print the commits, oldest first."""
    table = options.open_table(uri, storage_option)
    show(table.history(limit=limit), format, output, max_rows=None)


def _show(
    rows: pl.LazyFrame, limit: int | None, format: Format, output: options.OutputOption
) -> None:
    if limit is None:
        show(rows, format, output)
    else:
        show(rows.head(limit), format, output, max_rows=None)


def _select(rows: pl.LazyFrame, columns: list[str] | None) -> pl.LazyFrame:
    import polars as pl

    names = rows.collect_schema().names()
    wanted = dict.fromkeys(options.split_names(columns))
    for name in wanted:
        if name not in names:
            raise DefinitionError(f"the table has no column {name!r}; it has {', '.join(names)}")
    return rows.select(pl.nth(names.index(name)) for name in wanted) if wanted else rows


def _filter(rows: pl.LazyFrame, condition: str) -> pl.LazyFrame:
    import polars as pl

    # In brackets, or a stray last word would pass for an alias.
    return rows.filter(pl.sql_expr(f"({condition}\n)"))


def _parse_keys(keys: list[str], types: dict[str, pl.DataType]) -> pl.DataFrame:
    import polars as pl

    from lakehouse.connectors.files.spelling import Spelling
    from lakehouse.connectors.files.values import parse

    rows = [
        [key] if len(types) == 1 else next(csv.reader([key.replace("\r", "")]), []) for key in keys
    ]
    for key, parts in zip(keys, rows, strict=True):
        if len(parts) != len(types):
            raise typer.BadParameter(f"{key!r} must give {','.join(types)}", param_hint="KEY")
    columns = []
    for (name, dtype), texts in zip(types.items(), zip(*rows, strict=True), strict=True):
        values, _ = parse(pl.Series(texts), dtype, Spelling())
        if values.has_nulls():
            text = texts[values.is_null().arg_true()[0]]
            raise DataError(f"{text!r} does not fit the key column {name!r} of type {dtype}")
        columns.append(values.alias(name))
    return pl.DataFrame(columns)

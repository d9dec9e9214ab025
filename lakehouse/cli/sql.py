"""`lakehouse sql`: statements from the command line, a file, standard input or a prompt."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer

from lakehouse.cli.options import (
    FormatOption,
    OutputOption,
    SingleWriter,
    StorageOptions,
    WarehouseUri,
    parse_storage_options,
)
from lakehouse.cli.output import Format, count, failures, note, print_error, show
from lakehouse.errors import DefinitionError


def sql(
    warehouse: WarehouseUri,
    statements: Annotated[
        str | None, typer.Argument(help="Spark SQL, with semicolons between statements.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--file",
            "-f",
            exists=True,
            dir_okay=False,
            allow_dash=True,
            help="Read the statements from this UTF-8 file.",
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
    output: OutputOption = None,
    storage_option: StorageOptions = None,
    single_writer: SingleWriter = False,
) -> None:
    """Run Spark SQL on a folder of tables. With no statements, read them from a prompt."""
    if statements is not None and file is not None:
        raise typer.BadParameter("give statements or --file, not both")
    import lakehouse as lh
    from lakehouse.sql import SqlSession

    session = SqlSession(
        lh.Catalog(warehouse, parse_storage_options(storage_option), single_writer)
    )
    # A file, a Parquet stream or a JSON array holds one result: the last.
    one_result = output is not None or format in (Format.PARQUET, Format.JSON)

    def run(text: str) -> None:
        last = None
        for result in session.results(text):
            if isinstance(result, lh.WriteResult):
                note(f"{count(result.rows, 'row')}, version {result.version}")
            elif one_result:
                last = last if result is None else result
            elif result is not None:
                show(result, format)
        if last is not None:
            show(last, format, output)

    if statements is None and file is None and sys.stdin.isatty():
        _prompt(run)
    else:
        run(_read(file) if statements is None else statements)


def _read(file: Path | None) -> str:
    from lakehouse.sql.refusals import MAX_CHARACTERS

    with sys.stdin.buffer if file is None or str(file) == "-" else file.open("rb") as stream:
        try:
            # One more than the limit, so that the session refuses it.
            return TextIOWrapper(stream, "utf-8-sig").read(MAX_CHARACTERS + 1)
        except UnicodeDecodeError:
            raise DefinitionError(f"{file or 'Standard input'} is not UTF-8 text") from None


def _prompt(run: Callable[[str], None]) -> None:
    """Run each statement when its semicolon is typed. An error or Ctrl-C ends only that one."""
    from lakehouse.sql.syntax import is_complete

    with suppress(ImportError):
        import_module("readline")  # Gives input() history and editing, where it exists.
    note("End each statement with a semicolon. Ctrl-D or `exit` leaves.")
    text = ""
    while True:
        try:
            text += input("      ...> " if text.strip() else "lakehouse> ") + "\n"
            if text.strip(" ;\n").lower() in ("exit", "quit"):
                break
            if not is_complete(text):
                continue
            run(text)
        except EOFError:
            note("The unfinished statement was not run." if text.strip() else "")
            break
        except KeyboardInterrupt:
            note("")
        except failures() as error:
            print_error(str(error))
        text = ""

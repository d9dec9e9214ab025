"""What commands print. Rows and results go to stdout; notes, errors and progress to stderr.

Nothing here reads Rich markup, and control characters reach a terminal only as escapes.
"""

from __future__ import annotations

import errno
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING

import orjson
import typer
from rich import box
from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from lakehouse.errors import LakehouseError

if TYPE_CHECKING:
    import polars as pl

TABLE_ROWS = 200

# C0 and C1 controls, and the characters that reorder text.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    RAW_CSV = "raw-csv"
    JSON = "json"
    JSONL = "jsonl"
    PARQUET = "parquet"


def printable(text: str) -> str:
    """One line of text that a terminal shows and does not obey."""
    # JSON's escapes, so that a line of JSON keeps its meaning.
    return _CONTROL.sub(lambda match: _ESCAPES.get(match[0], f"\\u{ord(match[0]):04x}"), text)


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(message: str) -> None:
    """Print a command's result."""
    print(_printable_lines(message), flush=True)


def note(message: str) -> None:
    """Print a remark that must stay out of piped rows."""
    print(_printable_lines(message), file=sys.stderr, flush=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def failures() -> tuple[type[BaseException], ...]:
    """What a command can fail with through no fault of ours. Lazy plans raise Polars's errors."""
    errors = sys.modules.get("polars.exceptions")
    lazy = [errors.PolarsError, errors.PanicException] if errors else []
    return (LakehouseError, OSError, *lazy)


def print_error(message: str) -> None:
    note(f"error: {message}")


def print_json(value: object) -> None:
    say(orjson.dumps(value, default=str).decode())


def show(
    rows: pl.DataFrame | pl.LazyFrame,
    format: Format = Format.TABLE,
    output: Path | None = None,
    max_rows: int | None = TABLE_ROWS,
) -> None:
    """Print rows, or write them to `output`. Only the table format is cut, at `max_rows`."""
    if output is not None:
        _save(rows.lazy(), _format_of(output) if format is Format.TABLE else format, output)
    elif format is Format.TABLE:
        _print_table(rows.lazy(), max_rows)
    elif not sys.stdout.isatty():
        sys.stdout.flush()
        _pipe(rows.lazy(), format)
    elif format is Format.PARQUET:
        raise typer.BadParameter("Parquet is not for a terminal: redirect it, or give --output")
    else:
        buffer = io.BytesIO()
        _write(rows.lazy(), format, buffer)
        say(buffer.getvalue().decode().removesuffix("\n"))


def _pipe(rows: pl.LazyFrame, format: Format) -> None:
    import polars as pl

    try:
        _write(rows, format, sys.stdout.buffer)
    except (OSError, pl.exceptions.PolarsError) as error:
        # Polars writes to the descriptor itself, and keeps only the text of the error.
        if str(error).endswith(f"(os error {errno.EPIPE})"):
            raise BrokenPipeError(errno.EPIPE, str(error)) from None
        raise
    sys.stdout.buffer.flush()


def _format_of(path: Path) -> Format:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in ("csv", "json", "jsonl", "parquet"):
        raise typer.BadParameter(f"cannot tell the format of {path.name!r}: give --format")
    return Format(suffix)


def _save(rows: pl.LazyFrame, format: Format, path: Path) -> None:
    """A failed query leaves an earlier file as it was, and no part of a new one."""
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            return _write(rows, format, device)
    path = path.resolve()
    with TemporaryDirectory(dir=path.parent, prefix=".lakehouse-") as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            _write(rows, format, file)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    return None


def _write(rows: pl.LazyFrame, format: Format, file: IO[bytes]) -> None:
    from lakehouse.connectors.files import export

    match format:
        case Format.CSV | Format.RAW_CSV:
            export.write_csv(rows, file, guard_formulas=format is Format.CSV)
        case Format.JSON:
            export.write_json(rows, file)
        case Format.JSONL:
            export.write_json_lines(rows, file)
        case _:
            rows.sink_parquet(file)


def _print_table(rows: pl.LazyFrame, max_rows: int | None) -> None:
    from lakehouse.connectors.files.cells import as_text

    frame = (rows if max_rows is None else rows.head(max_rows + 1)).collect()
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, dtype in frame.schema.items():
        table.add_column(Text(printable(name)), justify="right" if dtype.is_numeric() else "left")
    for row in as_text(frame.slice(0, max_rows).lazy()).collect().iter_rows():
        table.add_row(*(Text("null", "dim") if c is None else Text(printable(c)) for c in row))
    # Wide enough that no value is cut or folded; `less -S` scrolls a wide table.
    Console(width=1 << 24).print(table)
    if max_rows is not None and frame.height > max_rows:
        note(f"Only the first {max_rows:,} rows are shown. Other formats print all: see --format.")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Give a `(done, total)` callback. The bar shows on a terminal only, and leaves no trace."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        *Progress.get_default_columns()[1:3],
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task(printable(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)

"""Parses CSV of any shape, in sequence. Unlike Polars, Arrow refuses a row of too few fields."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import csv

from lakehouse.connectors.files import blocks
from lakehouse.connectors.files.header import Header


def parse_rows(
    path: Path, start: int, header: Header, null_values: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """Text columns named by position. Raises `pa.ArrowInvalid` at a malformed or overlong row."""
    read = csv.ReadOptions(
        column_names=header.positions, block_size=2 * blocks.MAX_ROW_BYTES, use_threads=False
    )
    parse = csv.ParseOptions(
        delimiter=header.separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "skip" if header.is_blank(row.text) else "error",
    )
    convert = csv.ConvertOptions(
        column_types=dict.fromkeys(header.positions, pa.string()),
        null_values=["", *null_values],
        strings_can_be_null=True,
        quoted_strings_can_be_null=header.all_quoted,
    )
    with pa.OSFile(str(path)) as file:
        file.seek(start)
        yield from map(pl.DataFrame, csv.open_csv(file, read, parse, convert))


def is_well_quoted(path: Path, start: int, separator: str) -> bool:
    """Whether each quoted value ends where its field does. Arrow forgives those that do not."""
    edge = rf"\x{ord(separator):02x}\r\n"
    inside = '"(?:[^"]|"")*'
    field = f'(?:{inside}" *|[^"{edge}][^{edge}]*|)'
    opened = b""
    for block in blocks.cut(path, start):
        if not opened and b'"' not in block.data:
            continue
        text = pl.Series([(opened + block.data).decode("latin-1")])
        if text.str.contains(rf"\A(?:{field}[{edge}])*{field}\z").item():
            opened = b""
        elif text.str.contains(rf"\A(?:{field}[{edge}])*{inside}\z").item():
            opened = b'"'
        else:
            return False
    return not opened

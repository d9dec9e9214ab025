"""Parses the rows below a header.

Arrow does it, because it refuses a row with too few fields where Polars fills in nulls.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import csv

from lakehouse.connectors.files import blocks
from lakehouse.connectors.files.header import Header

_ARROW_TYPES = {
    pl.Int32: pa.int32(),
    pl.Int64: pa.int64(),
    pl.Float64: pa.float64(),
    pl.Date: pa.date32(),
}


class UnparsableError(Exception):
    """The rows are malformed, or one is too long."""


def parse_rows(
    path: Path, header: Header, types: Mapping[str, pl.DataType], null_values: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """Frames whose columns are named by position, and are text or of their type in `types`.

    Where a quick way of reading fails, the next takes over at the row that it had reached.
    """
    converted = {
        str(at): arrow_type
        for at, name in enumerate(header.names)
        if (arrow_type := _ARROW_TYPES.get(type(types.get(name, pl.String()))))
    }
    done = 0
    for read, known in ((_in_blocks, converted), (_in_blocks, {}), (_in_sequence, {})):
        seen = 0
        try:
            for frame in read(path, header.end, _options(header, known, null_values)):
                seen += frame.height
                if seen > done:
                    yield frame.tail(seen - done)
                    done = seen
        except (pa.ArrowInvalid, UnparsableError):
            continue
        return
    raise UnparsableError


def is_well_quoted(path: Path, header: Header) -> bool:
    """Whether each quoted value ends where its field does. Arrow forgives those that do not."""
    edge = rf"\x{ord(header.separator):02x}\r\n"
    inside = '"(?:[^"]|"")*'
    field = f'(?:{inside}"|[^"{edge}][^{edge}]*|)'
    opened = b""
    for block in blocks.cut(path, header.end):
        text = pl.Series([(opened + block.data).decode("latin-1")])
        if text.str.contains(rf"\A(?:{field}[{edge}])*{field}\z").item():
            opened = b""
        elif text.str.contains(rf"\A(?:{field}[{edge}])*{inside}\z").item():
            opened = b'"'
        else:
            return False
    return not opened


def _in_blocks(path: Path, start: int, options: dict[str, Any]) -> Iterator[pl.DataFrame]:
    return blocks.map_ahead(partial(_parse_block, options), blocks.cut(path, start))


def _parse_block(options: dict[str, Any], block: blocks.Block) -> pl.DataFrame:
    frame = pl.DataFrame(csv.read_csv(pa.BufferReader(block.data), **options))
    # A cut inside quotes leaves a row short, which Arrow refuses, or its last value open.
    last = frame.to_series(frame.width - 1).tail(1).cast(pl.String)
    if not block.whole_lines or last.str.ends_with("\n").any():
        raise UnparsableError
    return frame


def _in_sequence(path: Path, start: int, options: dict[str, Any]) -> Iterator[pl.DataFrame]:
    with pa.OSFile(str(path)) as file:
        file.seek(start)
        yield from map(pl.DataFrame, csv.open_csv(file, **options))


def _options(
    header: Header, types: Mapping[str, pa.DataType], null_values: Sequence[str]
) -> dict[str, Any]:
    names = [str(at) for at in range(len(header.names))]
    return {
        "read_options": csv.ReadOptions(
            column_names=names, block_size=2 * blocks.BLOCK_BYTES, use_threads=False
        ),
        "parse_options": csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip" if header.is_blank(row.text) else "error",
        ),
        "convert_options": csv.ConvertOptions(
            column_types={name: types.get(name, pa.string()) for name in names},
            null_values=["", *null_values],
            strings_can_be_null=True,
            quoted_strings_can_be_null=header.all_quoted,
        ),
    }

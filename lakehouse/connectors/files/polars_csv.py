"""Parses a block of CSV quickly, if it can prove the block regular.

Polars fills a short row with nulls, drops stray quotes and takes a lone CR for text.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs

from lakehouse.connectors.files.blocks import Block
from lakehouse.connectors.files.header import Header
from lakehouse.connectors.files.shortcut import Shortcut, holds

_QUOTE, _CR, _LF = b'"\r\n'
_CACHED_BYTES = 1 << 20


@dataclass(frozen=True)
class Parsed:
    # Named by position: text, or a shortcut's `parsed_as`.
    cells: pl.DataFrame
    # By the header's name, the columns whose shortcut held for every cell.
    values: Mapping[str, pl.Series] = field(default_factory=dict)


def parse_block(
    block: Block, header: Header, null_values: Sequence[str], shortcuts: Mapping[str, Shortcut]
) -> Parsed | None:
    """The block must start where a row does."""
    data = block.data if block.data.endswith(b"\n") else block.data + b"\n"
    if header.all_quoted:
        null_values = [*null_values, ""]
    elif any(f'"{text}"'.encode() in data for text in null_values):
        return None  # Polars cannot tell a quoted "NA" from a bare one.
    if not block.whole_lines or _has_lone_return(data) or _has_stray_quote(data, header.separator):
        return None
    scan = partial(
        pl.scan_csv,
        data,
        has_header=False,
        separator=header.separator,
        null_values=list(null_values) or None,
    )
    parsed = _parse(scan, header, shortcuts) or _parse(scan, header, {})
    return parsed if parsed and _has_full_rows(data, header.separator, parsed.cells) else None


def _parse(
    scan: Callable[..., pl.LazyFrame], header: Header, shortcuts: Mapping[str, Shortcut]
) -> Parsed | None:
    """One query does it all, so that each cell is looked at while it is in the CPU's cache."""
    schema: dict[str, pl.DataType] = dict.fromkeys(header.positions, pl.String())
    taken = {at: name for at, name in zip(schema, header.names, strict=True) if name in shortcuts}
    extras = {}
    for at, name in taken.items():
        schema[at] = shortcuts[name].parsed_as
        extras[f"value {at}"] = shortcuts[name].value(pl.col(at))
        extras[f"doubt {at}"] = shortcuts[name].doubt(pl.col(at))
    try:
        read = scan(schema=schema).with_columns(**extras).collect(engine="streaming")
    except (pl.exceptions.PolarsError, OSError):
        return None
    values = {}
    for at, name in taken.items():
        if holds(read[at], read[f"value {at}"], read[f"doubt {at}"]):
            values[name] = read[f"value {at}"]
        elif schema[at] != pl.String:
            return None
    return Parsed(read[header.positions], values)


def _has_lone_return(data: bytes) -> bool:
    if _CR not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    return bool(((codes[:-1] == _CR) & (codes[1:] != _LF)).any())


def _has_stray_quote(data: bytes, separator: str) -> bool:
    """Quotes must open and close fields by turns. A doubled one counts as closing and opening."""
    if _QUOTE not in data:
        return False
    codes, opened = np.frombuffer(data, np.uint8), 0
    for start in range(0, len(codes), _CACHED_BYTES):
        quotes = np.flatnonzero(codes[start : start + _CACHED_BYTES] == _QUOTE)
        # Before the first byte comes the last, a line feed.
        quotes[opened::2] += start - 1
        quotes[1 - opened :: 2] += start + 1
        if codes.take(quotes).tobytes().translate(None, f'{separator}"\r\n'.encode()):
            return True
        opened ^= len(quotes) % 2
    return bool(opened)


def _has_full_rows(data: bytes, separator: str, cells: pl.DataFrame) -> bool:
    # Polars finds no rows in text that starts as a compressed file does, with `x^`.
    if cells.height and not cells.to_series(cells.width - 1).has_nulls():
        return True
    between = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(separator)))
    if _QUOTE in data:
        texts = cells.select(cs.string())
        between -= sum(int(each.str.count_matches(separator, literal=True).sum()) for each in texts)
    # With one column, an empty line would pass for a row.
    return cells.width > 1 and between == cells.height * (cells.width - 1) > 0

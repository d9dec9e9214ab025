"""Parses a block of CSV quickly, if it can prove the block regular.

Polars fills a short row with nulls, drops stray quotes and takes a lone CR for text.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from lakehouse.connectors.files import csv_bytes
from lakehouse.connectors.files.blocks import Block
from lakehouse.connectors.files.cells import PolarsType
from lakehouse.connectors.files.header import Header
from lakehouse.connectors.files.shortcut import Shortcut, ShortcutFor

# Polars's parser reads these as a cast does. At dates it would guess.
_INTEGERS = (pl.Int32, pl.Int64)
_NUMBERS = (*_INTEGERS, pl.Float64)


@dataclass(frozen=True)
class Parsed:
    # Named by position: text, or the numbers of a column in `values`.
    cells: pl.DataFrame
    # By the header's name, the columns whose shortcut held for every cell.
    values: Mapping[str, pl.Series] = field(default_factory=dict)


def parse_block(
    block: Block, header: Header, null_values: Sequence[str], shortcut_for: ShortcutFor
) -> Parsed | None:
    """The block must start where a row does."""
    data = block.data if block.data.endswith(b"\n") else block.data + b"\n"
    if header.all_quoted:
        null_values = [*null_values, ""]
    elif any(f'"{text}"'.encode() in data for text in null_values):
        return None  # Polars cannot tell a quoted "NA" from a bare one.
    returns, quotes = csv_bytes.returns_in(data), csv_bytes.dropped_quotes(data, header.separator)
    if not block.whole_lines or returns is None or quotes is None:
        return None
    scan = partial(
        pl.scan_csv,
        data,
        has_header=False,
        separator=header.separator,
        null_values=list(null_values) or None,
    )
    shortcuts = {name: found for name in header.names if (found := shortcut_for(name))}
    parsed = None
    if not any(each.may_be_code for each in shortcuts.values()):
        parsed = _parse(scan, header, shortcuts, _NUMBERS)
    elif not any(null_values):
        parsed = _parse(scan, header, shortcuts, _INTEGERS)
        if parsed and not csv_bytes.explains_every_byte(parsed.cells, data, returns, quotes):
            parsed = None
    parsed = parsed or _parse(scan, header, shortcuts, ())
    return (
        parsed if parsed and csv_bytes.has_full_rows(data, header.separator, parsed.cells) else None
    )


def _parse(
    scan: Callable[..., pl.LazyFrame],
    header: Header,
    shortcuts: Mapping[str, Shortcut],
    native: Collection[PolarsType],
) -> Parsed | None:
    """One query does it all, so that each cell is looked at while it is in the CPU's cache."""
    schema: dict[str, pl.DataType] = dict.fromkeys(header.positions, pl.String())
    taken = {at: name for at, name in zip(schema, header.names, strict=True) if name in shortcuts}
    extras = {}
    for at, name in taken.items():
        shortcut, cell = shortcuts[name], pl.col(at)
        if shortcut.dtype in native and (shortcut.may_be_code or not shortcut.inferred):
            schema[at] = shortcut.dtype
        extras[f"value {at}"], extras[f"doubt {at}"] = shortcut.columns(
            cell, schema[at] == pl.String
        )
    try:
        read = scan(schema=schema).with_columns(**extras).collect(engine="streaming")
    except (pl.exceptions.PolarsError, OSError):
        return None
    values = {}
    for at, name in taken.items():
        found = shortcuts[name].values(read[at], read[f"value {at}"], read[f"doubt {at}"])
        if found is not None:
            values[name] = found
        elif schema[at] != pl.String:
            return None
    return Parsed(read[header.positions], values)

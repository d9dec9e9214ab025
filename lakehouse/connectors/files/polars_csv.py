"""Parses a block of CSV quickly, if it can prove the block regular.

Polars fills a short row with nulls, drops stray quotes and takes a lone CR for text.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs

from lakehouse.connectors.files.blocks import Block
from lakehouse.connectors.files.cells import PolarsType
from lakehouse.connectors.files.header import Header
from lakehouse.connectors.files.shortcut import Shortcut, ShortcutFor

_QUOTE, _CR, _LF = b'"\r\n'
_CACHED_BYTES = 2 << 20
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
    returns, quotes = _returns(data), _dropped_quotes(data, header.separator)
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
    if not any(each.may_be_code for each in shortcuts.values()):
        parsed = _parse(scan, header, shortcuts, _NUMBERS)
    elif any(null_values):
        parsed = None
    elif parsed := _parse(scan, header, shortcuts, _INTEGERS):
        # 007 was read as 7, so every byte must be accounted for.
        cells = parsed.cells
        if returns and _count(data, _LF) != cells.height:
            returns -= _count_in_text(cells, "\r")
        marks = cells.height * cells.width + returns + quotes
        parsed = parsed if marks + sum(map(_shortest_text, cells)) == len(data) else None
    parsed = parsed or _parse(scan, header, shortcuts, ())
    return parsed if parsed and _has_full_rows(data, header.separator, parsed.cells) else None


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


def _returns(data: bytes) -> int | None:
    """How many CRs there are. None: one has no LF after it."""
    _, after = _neighbours(data, _CR)
    return None if after.strip(b"\n") else len(after)


def _dropped_quotes(data: bytes, separator: str) -> int | None:
    """How many quotes are no part of a value. None: they do not open and close fields by turns.

    A doubled one counts as closing and opening.
    """
    before, after = (np.frombuffer(each, np.uint8) for each in _neighbours(data, _QUOTE))
    opening, closing = before[::2].tobytes(), after[1::2].tobytes()
    if len(after) % 2 or (opening + closing).translate(None, f'{separator}"\r\n'.encode()):
        return None
    return len(after) - opening.count(_QUOTE)


def _neighbours(data: bytes, mark: int) -> tuple[bytes, bytes]:
    """The bytes before and after each `mark`. A block follows an LF, and ends in one."""
    if mark not in data:
        return b"", b""
    codes, before, after = pl.Series(np.frombuffer(data, np.uint8)), [b"\n"] * (data[0] == mark), []
    for start in range(0, len(data) - 1, _CACHED_BYTES):
        part = codes.slice(start, _CACHED_BYTES + 1)
        found, last = part == mark, len(part) - 1
        before.append(part.slice(0, last).filter(found.slice(1)).to_numpy().tobytes())
        after.append(part.slice(1).filter(found.slice(0, last)).to_numpy().tobytes())
    return b"".join(before), b"".join(after)


def _count(data: bytes, mark: int) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == mark))


def _shortest_text(cells: pl.Series) -> int:
    """The fewest bytes that spell these strings or integers."""
    if cells.dtype == pl.String:
        return int(cells.str.len_bytes().sum())
    numbers = cells.drop_nulls().to_numpy()
    sizes = np.abs(numbers)
    powers = (10**digits for digits in range(1, len(str(sizes.max(initial=0)))))
    longer = sum(np.count_nonzero(sizes >= power) for power in powers)
    return len(numbers) + int(np.count_nonzero(numbers < 0) + longer)


def _has_full_rows(data: bytes, separator: str, cells: pl.DataFrame) -> bool:
    # Polars finds no rows in text that starts as a compressed file does, with `x^`.
    if cells.height and not cells.to_series(cells.width - 1).has_nulls():
        return True
    between = _count(data, ord(separator))
    if _QUOTE in data:
        between -= _count_in_text(cells, separator)
    # With one column, an empty line would pass for a row.
    return cells.width > 1 and between == cells.height * (cells.width - 1) > 0


def _count_in_text(cells: pl.DataFrame, mark: str) -> int:
    texts = cells.select(cs.string())
    return sum(int(each.str.count_matches(mark, literal=True).sum()) for each in texts)

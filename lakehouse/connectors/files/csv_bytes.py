"""Counts the marks in a block of CSV, to prove that Polars reads it without a loss."""

import numpy as np
import polars as pl
import polars.selectors as cs

_QUOTE, _CR, _LF = b'"\r\n'
_CACHED_BYTES = 2 << 20


def returns_in(data: bytes) -> int | None:
    """How many CRs there are. None: one has no LF after it."""
    _, after = _neighbours(data, _CR)
    return None if after.strip(b"\n") else len(after)


def dropped_quotes(data: bytes, separator: str) -> int | None:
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


def explains_every_byte(cells: pl.DataFrame, data: bytes, returns: int, quotes: int) -> bool:
    """Not if some integer was spelled at more than its length, such as 007 or +7."""
    if returns and _count(data, _LF) != cells.height:
        returns -= _count_in_text(cells, "\r")
    marks = cells.height * cells.width + returns + quotes
    return marks + sum(map(_shortest_text, cells)) == len(data)


def _shortest_text(cells: pl.Series) -> int:
    """The fewest bytes that spell these strings or integers."""
    if cells.dtype == pl.String:
        return int(cells.estimated_size())  # Of text it is exact, and kept for the next to ask.
    signs = int((cells < 0).sum())
    sizes = cells.cast(pl.Int128).abs() if signs else cells
    fewest, most = (len(str(end or 0)) for end in (sizes.min(), sizes.max()))
    longer = sum(int((sizes >= 10**digits).sum()) for digits in range(fewest, most))
    return cells.count() * fewest + signs + longer


def has_full_rows(data: bytes, separator: str, cells: pl.DataFrame) -> bool:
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

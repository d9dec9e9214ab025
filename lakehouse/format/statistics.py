"""The bounds and null counts by which scans skip a file."""

from mmap import mmap
from typing import Any

import polars as pl
import pyarrow as pa

from lakehouse.format.definition import Definition
from lakehouse.format.schema import Column, Schema
from lakehouse.format.types import is_ordered
from lakehouse.format.values import physical, to_text

Statistics = dict[str, list[Any]]  # By field id: lower bound, upper bound, nulls.

_COLUMNS_WITH_STATISTICS = 32
_LONGEST_STATISTIC = 32
# Finding the extremes of text is slow, and the Parquet writer finds them anyway.
FOOTER_FROM_ROWS = 200_000
_FEW_ROWS = 2048
_WHOLE_IN_FOOTER = 48  # Bytes. The writer may have cut and rounded a longer value.


def takes_text_from_footer(rows: pl.DataFrame) -> bool:
    # Arrow cannot read the footer of a file with 128-bit integers.
    return rows.height >= FOOTER_FROM_ROWS and "Int128" not in str(rows.dtypes)


def statistics_of(
    rows: pl.DataFrame, definition: Definition, first: str | None, last: str | None, lasting: bool
) -> Statistics:
    """In a large file, text columns have no bounds until `fill_from_footer`.

    Nor have they in a sizeable file that will not last, unless they partition it.
    """
    schema = definition.schema
    lead, from_footer = definition.key[0], takes_text_from_footer(rows)
    stats = {str(schema[lead].id): [first, last, 0]}
    hurried = not lasting and rows.height > _FEW_ROWS
    wanted = {*definition.entry_columns, *definition.partitioning.columns}
    for position, name in enumerate(rows.columns):
        if (
            name != lead
            and name in schema
            and (position < _COLUMNS_WITH_STATISTICS or name in wanted)
        ):
            values = rows.get_column(name)
            later = values.dtype == pl.String and (from_footer or (hurried and name not in wanted))
            bounds = (None, None) if later else _extremes(values, schema[name])
            stats[str(schema[name].id)] = [*bounds, values.null_count()]
    return stats


def fill_from_footer(stats: Statistics, schema: Schema, parquet: bytes | mmap) -> None:
    import pyarrow.parquet as pq  # Slow to import, and small writes never get here.

    footer = pq.read_metadata(pa.BufferReader(parquet))
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    for index, leaf in enumerate(footer.schema):
        # The path of a nested field is longer than its name.
        column = schema[leaf.name] if leaf.path == leaf.name and leaf.name in schema else None
        entry = stats.get(str(column.id)) if column and column.dtype == pl.String else None
        if column is None or entry is None or entry[0] is not None:
            continue
        chunks = [(group.num_rows, group.column(index).statistics) for group in groups]
        filled = [each for rows, each in chunks if each is None or each.null_count != rows]
        if filled and all(each is not None and each.has_min_max for each in filled):
            low, high = min(each.min_raw for each in filled), max(each.max_raw for each in filled)
            texts = [each[:_WHOLE_IN_FOOTER].decode(errors="ignore") for each in (low, high)]
            texts[1] = _above(texts[1]) if len(high) > _WHOLE_IN_FOOTER else texts[1]
            if texts[1] is not None:
                entry[:2] = _extremes(pl.Series(texts), column)


def _extremes(values: pl.Series, column: Column) -> tuple[str | None, str | None]:
    """Bounds that hold under Polars' order, in which NaN is greatest. None: unknown."""
    if not is_ordered(column.dtype):
        return None, None
    values = physical(values)
    low: Any = values.min()
    high: Any = values.nan_max() if column.dtype.is_float() else values.max()
    if isinstance(low, str | bytes) and column.dtype != pl.Enum:
        low = low[:_LONGEST_STATISTIC]
        if len(high) > _LONGEST_STATISTIC:
            high = _above(high[:_LONGEST_STATISTIC])
    return to_text(low), to_text(high)


def _above(prefix: str | bytes) -> str | bytes | None:
    """A value above all that start with `prefix`."""
    if isinstance(prefix, bytes):
        kept = prefix.rstrip(b"\xff")
        return kept[:-1] + bytes([kept[-1] + 1]) if kept else None
    for end in reversed(range(len(prefix))):
        if ord(prefix[end]) + 1 < 0xD800:  # Stays clear of surrogates.
            return prefix[:end] + chr(ord(prefix[end]) + 1)
    return None

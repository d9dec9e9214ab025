"""Explains a source's repeated keys, and the ways on."""

from collections.abc import Sequence

import polars as pl

from lakehouse.connectors.importing.source import Source
from lakehouse.format.keys import describe_key
from lakehouse.format.schema import PRIVATE
from lakehouse.format.types import is_key_type

_ROWS = f"{PRIVATE}rows"


def describe_duplicates(
    source: Source, key: Sequence[str], precombine: Sequence[str]
) -> str | None:
    """None if no key is there twice. Holds the key and partition columns in memory."""
    key = list(key)
    places = [name for name in source.partition_columns if name in source.schema]
    wider = list(dict.fromkeys([*key, *places]))
    rows = pl.concat([source.schema.to_frame()[wider], *source.frames(wider)]).drop_nulls(key)
    repeated = rows.group_by(key).len(_ROWS).filter(pl.col(_ROWS) > 1).sort(key)
    if repeated.is_empty():
        return None

    surplus = int(repeated[_ROWS].sum()) - repeated.height
    winner = f"the greatest {', '.join(precombine)}" if precombine else "the last that is read"
    ways = [f"--deduplicate keeps one row of each key ({winner}) and drops {surplus:,}"]
    if rows.is_duplicated().any():
        where = " within a partition too" if places else ""
        ways.append("--key with more columns may keep every row")
    else:
        where = ", each time in another partition"
        if all(is_key_type(rows[name].dtype) and not rows[name].has_nulls() for name in wider):
            ways.insert(0, f"--key {','.join(wider)} keeps every row")
    found = "1 key is" if repeated.height == 1 else f"{repeated.height:,} keys are"
    return (
        f"the source has duplicates: {found} there more than once{where}, such as "
        f"{describe_key(repeated[key], 0)} with {repeated[_ROWS][0]:,} rows. Nothing was imported. "
        f"{'; '.join(ways)}"
    )

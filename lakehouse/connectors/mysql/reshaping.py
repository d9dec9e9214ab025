"""The changes of columns that keep a table in the shape of its source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from lakehouse.connectors.mysql.alter import Alteration
from lakehouse.connectors.mysql.columns import MAX_PRECISION, Column

if TYPE_CHECKING:
    from lakehouse.connectors.mysql.source_table import SourceTable
    from lakehouse.table import Table
    from lakehouse.write.batch_ids import BatchId


class UnfitError(Exception):
    """The table cannot take the source's shape."""


@dataclass(frozen=True)
class Reshaping:
    """Its parts apply in this order."""

    dropped: Sequence[str]
    renamed: Mapping[str, str]
    widened: Mapping[str, pl.DataType]
    added: Mapping[Column, object]  # with the value of the old rows

    @classmethod
    def following(cls, table: Table, change: Alteration) -> Reshaping:
        widened, schema = {}, table.schema
        for old, new in change.changed.items():
            if (dtype := common_dtype(schema[old], new.type.dtype)) is None:
                raise UnfitError(
                    f"the column {old!r} became {new.type}, which {schema[old]} cannot hold"
                )
            if dtype != schema[old]:
                widened[new.name] = dtype
        renamed = {old: new.name for old, new in change.changed.items() if old != new.name}
        return cls(change.dropped, renamed, widened, change.added)

    @classmethod
    def fitting(cls, table: Table, source: SourceTable) -> Reshaping:
        """For rows that are about to be replaced: a column that cannot widen is made anew."""
        ours, theirs = table.schema, source.schema
        old_key = [name for name in table.primary_key if name not in theirs]
        new_key = [name for name in source.key if name not in ours]
        renamed = dict(zip(old_key, new_key, strict=False))
        kept = {
            old: dtype
            for old in ours
            if (new := theirs.get(renamed.get(old, old))) is not None
            and (dtype := common_dtype(ours[old], new)) is not None
        }
        key = {renamed.get(name, name) if name in kept else None for name in table.primary_key}
        if key != set(source.key) or table.precombine:
            wanted = ", ".join(f"{name} {theirs[name]}" for name in source.key)
            raise UnfitError(f"takes the primary key ({wanted}) and no precombine column")
        names = {renamed.get(name, name) for name in kept}
        return cls(
            [name for name in ours if name not in kept],
            renamed,
            {renamed.get(n, n): dtype for n, dtype in kept.items() if dtype != ours[n]},
            dict.fromkeys(column for column in source.columns if column.name not in names),
        )

    def __bool__(self) -> bool:
        return bool(self.dropped or self.renamed or self.widened or self.added)

    def commit(self, table: Table, batch: BatchId) -> None:
        with table.alter(batch_id=batch) as change:
            for name in self.dropped:
                change.drop_column(name)
            # Through names that no source column can have, since two columns may swap theirs.
            for old in self.renamed:
                change.rename_column(old, f"{old} renamed ")
            for old, new in self.renamed.items():
                change.rename_column(f"{old} renamed ", new)
            for name, dtype in self.widened.items():
                change.widen_column(name, dtype)
            for column, value in self.added.items():
                change.add_column(column.name, column.type.dtype, default=value)


def common_dtype(stored: pl.DataType, new: pl.DataType) -> pl.DataType | None:
    """The narrowest widening of `stored` that also holds every value of `new`, if any."""
    if stored == new:
        return stored
    if stored.is_float() and new.is_float():
        return pl.Float64()
    if isinstance(stored, pl.Decimal) and isinstance(new, pl.Decimal):
        scale = max(stored.scale, new.scale)
        digits = max((d.precision or MAX_PRECISION) - d.scale for d in (stored, new)) + scale
        return pl.Decimal(digits, scale) if digits <= MAX_PRECISION else None
    if stored.is_integer() and new.is_integer():
        empty = [pl.DataFrame(schema={"value": dtype}) for dtype in (stored, new)]
        wider = pl.concat(empty, how="vertical_relaxed").dtypes[0]
        return wider if wider.is_integer() and wider != pl.Int128 else None
    return None

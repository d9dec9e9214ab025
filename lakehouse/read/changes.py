"""What differs between two versions, from only the files and rows that differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
from pyroaring import FrozenBitMap

from lakehouse.errors import DefinitionError
from lakehouse.format.datafile import DataFile
from lakehouse.format.masks import NO_ROWS, Masks, union
from lakehouse.format.schema import CHANGE_TYPE, PRIVATE
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import AsOf, Store
from lakehouse.read.filescan import FileScan
from lakehouse.read.scan import plan_files, reading, require_retained
from lakehouse.read.settle import settle
from lakehouse.read.unstable import deferred, is_harmless, project, shielded


def live_only_in(
    one: Snapshot, other: Snapshot, names: Sequence[str], tombstones: bool = False
) -> list[pl.LazyFrame]:
    """The live entries of `one` that in `other` are masked, absent or patched otherwise."""

    def wanted(files: list[DataFile]) -> list[DataFile]:
        return [file for file in files if tombstones or file.kind != "deletes"]

    differing: Masks = {
        path: newly
        for path, rows in union([other.masks, one.patched(other), other.patched(one)]).items()
        if (newly := _minus(rows, one.masks.get(path, NO_ROWS))) and path in other.files
    }
    whole = wanted(one.files.without(other.files))
    shared = wanted(one.files.named(differing))
    parts = ((whole, None), (shared, differing))
    return [FileScan(one, files).lazy(names, only=only) for files, only in parts if files]


def _minus(dead: FrozenBitMap, before: FrozenBitMap) -> FrozenBitMap:
    return NO_ROWS if dead is before else dead - before


def changes(store: Store, since: AsOf, until: AsOf | None) -> pl.LazyFrame:
    latest = store.latest()
    old, new = store.at(store.version_at(since, latest), latest), store.at(until, latest)
    if old.version > new.version:
        raise DefinitionError(f"`since` is version {old.version}, after `until`, {new.version}")
    types = {**new.definition.schema.types, CHANGE_TYPE: pl.String()}
    if new.rows_version <= old.version:
        return pl.LazyFrame(schema=types)
    if latest.oldest_version <= new.rows_version < new.version:
        new = store.read(new.rows_version)  # The same rows, before maintenance moved them.
    return deferred(types, _Planner(store, old, new))


@dataclass(frozen=True)
class _Planner:
    store: Store
    old: Snapshot
    new: Snapshot

    def __call__(self, names: list[str], filters: list[pl.Expr], limit: int | None) -> pl.LazyFrame:
        with reading(self.store, self.old):
            require_retained(self.store, self.old)
            rows = _net_changes(settle(self.old), settle(self.new))
        for each in filters:
            rows = (rows if is_harmless(each) else shielded(rows)).filter(each)
        rows = rows if limit is None else rows.head(limit)
        return project(rows, names)


def _net_changes(old: Snapshot, new: Snapshot) -> pl.LazyFrame:
    old_schema, schema, key = old.definition.schema, new.definition.schema, new.definition.key
    old_names = {column.id: column.name for column in old_schema}
    names = list(schema.types)
    # A restore can bring a dropped column back, and with it change rows whose files are the same.
    if any(column.id < old_schema.next_id and column.id not in old_names for column in schema):
        gone, come = [plan_files(old).lazy(list(old_schema.types))], [plan_files(new).lazy(names)]
    else:
        gone, come = live_only_in(old, new, list(old_schema.types)), live_only_in(new, old, names)
    after = pl.concat([pl.LazyFrame(schema=schema.types), *come])
    before = pl.concat([pl.LazyFrame(schema=old_schema.types), *gone]).select(
        pl.col(old_names[column.id]).cast(column.dtype, strict=False).alias(column.name)
        if column.id in old_names
        else column.constant(column.initial)
        for column in schema
    )
    if not (gone and come):  # A load, say: no need to hold it in memory.
        sides = ((before, "delete"), (after, "insert"))
        return pl.concat(rows.with_columns(pl.lit(kind).alias(CHANGE_TYPE)) for rows, kind in sides)

    values = [name for name in names if name not in key]
    was = {name: f"{PRIVATE}was_{name}" for name in values}
    had, has = pl.col(f"{PRIVATE}had"), pl.col(f"{PRIVATE}has")
    pairs = (
        before.rename(was)
        .with_columns(pl.lit(True).alias(had.meta.output_name()))
        .join(
            after.with_columns(pl.lit(True).alias(has.meta.output_name())),
            on=key,
            how="full",
            coalesce=True,
        )
        .filter(
            pl.any_horizontal(
                had.is_null(),
                has.is_null(),
                *(pl.col(n).ne_missing(pl.col(was[n])) for n in values),
            )
        )
        .collect()
        .lazy()
    )

    def label(partner: pl.Expr, paired: str, alone: str) -> pl.Expr:
        return pl.when(partner).then(pl.lit(paired)).otherwise(pl.lit(alone)).alias(CHANGE_TYPE)

    earlier = (pl.col(was.get(name, name)).alias(name) for name in names)
    return pl.concat(
        [
            pairs.filter(had).select(*earlier, label(has, "update_preimage", "delete")),
            pairs.filter(has).select(*names, label(had, "update_postimage", "insert")),
        ]
    )

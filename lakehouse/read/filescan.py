"""Reads a list of files under the current schema, with native Polars scans."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from lakehouse.errors import CorruptionError
from lakehouse.format.datafile import DELETED_AT, DataFile
from lakehouse.format.keys import Flags, Indices
from lakehouse.format.masks import Masks, bitmap, positions_of
from lakehouse.format.schema import PRIVATE, Column, Stored
from lakehouse.format.snapshot import Snapshot
from lakehouse.read.fetching import fetch_columns
from lakehouse.read.overlay import overlay
from lakehouse.read.unstable import at_rows, from_frames, is_harmless, project, shielded

ROW = f"{PRIVATE}row"  # A row's number in a FileScan: its files' positions, end to end.

_DELETED_AT = Column(0, (Stored(0, DELETED_AT, pl.Int64()),))
_ROWS_PER_SCAN = 2**28  # Polars counts rows in 32 bits.
_SPARSE = 32  # With fewer than one row in this many, list them, so that the rest is not decoded.


class FileScan:
    """`checked`: fetch whole files and test their checksums, which Polars cannot do."""

    def __init__(
        self, snapshot: Snapshot, files: Sequence[DataFile], checked: bool = False
    ) -> None:
        self.checked = checked
        self.snapshot = snapshot
        self.files = files

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum([0, *(file.rows for file in self.files)], dtype=np.int64)

    def file_of(self, rows: Indices) -> Indices:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def masks_of(self, rows: Indices) -> Masks:
        rows = np.sort(rows)
        return {
            self.files[i].path: bitmap(rows[at] - self.starts[i]) for i, at in self._spans(rows)
        }

    def is_live(self, rows: Indices) -> Flags:
        """For a few distinct rows, cheaper than applying the masks in the scan."""
        masks, live = self.snapshot.masks, np.ones(len(rows), dtype=bool)
        order = rows.argsort()
        ordered = rows[order]
        for index, span in self._spans(ordered):
            if mask := masks.get(self.files[index].path):
                positions = ordered[span] - self.starts[index]
                if dead := bitmap(positions) & mask:
                    live[order[span][positions.searchsorted(positions_of(dead))]] = False
        return live

    def _spans(self, sorted_rows: Indices) -> Iterator[tuple[int, slice]]:
        """Each file that has some of the rows, and which of them."""
        cuts = sorted_rows.searchsorted(self.starts).tolist()
        return ((i, slice(*ends)) for i, ends in enumerate(pairwise(cuts)) if ends[0] < ends[1])

    def lazy(
        self, names: Sequence[str], filters: Sequence[pl.Expr] = (), only: Masks | None = None
    ) -> pl.LazyFrame:
        """The live rows, or those at `only`, in file order. `names` may include ROW."""
        schema = self.snapshot.definition.schema
        filtered = (name for each in filters for name in each.meta.root_names())
        columns = [
            _DELETED_AT if name == DELETED_AT else schema[name]
            for name in dict.fromkeys([*names, *filtered])
            if name != ROW
        ]
        pushable = cache(lambda: bool(filters) and all(map(is_harmless, filters)))
        parts = [
            self._part(first, files, columns, ROW in names, filters, pushable, only)
            for first, files in self._groups(columns, only)
        ]
        types = {column.name: column.dtype for column in columns} | {ROW: pl.Int64()}
        rows = pl.concat(parts) if parts else pl.LazyFrame(schema=types)
        for each in filters:
            rows = rows.filter(each)
        return project(rows, names)

    def entries(self, filters: Sequence[pl.Expr]) -> pl.DataFrame:
        """The key and precombine columns, and ROW. Files in memory take no query."""
        names = self.snapshot.definition.entry_columns
        layout, masks = self.snapshot.definition.schema.layout, self.snapshot.masks
        ready = [
            file.content.rows[names]
            for file in self.files
            if file.content and file.layout == layout and file.path not in masks
        ]
        if filters or not ready or len(ready) < len(self.files):
            return self.lazy([*names, ROW], filters).collect()
        rows = pl.concat(ready)
        return rows.hstack([pl.Series(ROW, np.arange(rows.height))])

    def _groups(
        self, columns: list[Column], only: Masks | None
    ) -> Iterator[tuple[int, list[DataFile]]]:
        """Neighbours that one scan can read, with the index of the first."""

        @cache
        def shape(layout: int) -> tuple[Stored | None, ...]:
            return tuple(column.stored_in(layout) for column in columns or self._fallback)

        def kind(index: int) -> tuple[Any, ...] | None:
            file = self.files[index]
            if only is not None and file.path not in only:
                return None
            place = "memory" if file.content else self._cached(file) is not None
            return place, shape(file.layout), self.starts[index] // _ROWS_PER_SCAN

        for readable, group in groupby(range(len(self.files)), kind):
            if readable:
                indices = list(group)
                yield indices[0], [self.files[index] for index in indices]

    @property
    def _fallback(self) -> list[Column]:
        """What to read for the row count alone."""
        definition = self.snapshot.definition
        return [definition.schema[definition.key[0]]]

    def _cached(self, file: DataFile) -> bytes | None:
        objects = self.snapshot.objects
        return objects.cached(file.path) if objects.storage.remote else None

    def _part(
        self,
        first: int,
        files: list[DataFile],
        columns: list[Column],
        numbered: bool,
        filters: Sequence[pl.Expr],
        pushable: Callable[[], bool],
        only: Masks | None,
    ) -> pl.LazyFrame:
        layout = files[0].layout
        stored = [column.stored_in(layout) for column in columns]
        present = stored if any(stored) else [self._fallback[0].stored_in(layout)]
        types = {each.name: each.dtype for each in present if each}
        rows = self.stored(files, types).with_row_index(ROW)
        keep = self._keep(first, files, only, pushable, types)
        if keep is not None:
            rows = rows.filter(keep)
            if filters and not pushable():
                rows = shielded(rows)

        def current(column: Column, then: Stored | None) -> pl.Expr:
            if then is None:
                return column.constant(column.initial)
            value = pl.col(then.name)
            return (value if then.dtype == column.dtype else value.cast(column.dtype)).alias(
                column.name
            )

        rows = rows.select(*map(current, columns, stored), ROW)
        patches = self.snapshot.patches_of({column.id for column in columns})
        laid = {
            c.name: overlay(c, patches[c.id], files, pl.col(ROW))
            for c in columns
            if c.id in patches
        }
        patched = {name: value for name, value in laid.items() if value is not None}
        if patched and pushable():  # Polars moves no filter past an overlay.
            early = [each for each in filters if patched.keys().isdisjoint(each.meta.root_names())]
            rows = rows.filter(early) if early else rows
        number = [pl.col(ROW).cast(pl.Int64) + int(self.starts[first])] if numbered else []
        changed = [*patched.values(), *number]
        return rows.with_columns(changed) if changed else rows

    def _keep(
        self,
        first: int,
        files: list[DataFile],
        only: Masks | None,
        pushable: Callable[[], bool],
        types: dict[str, pl.DataType],
    ) -> pl.Expr | None:
        masks = self.snapshot.masks if only is None else only
        starts = self.starts[first : first + len(files) + 1] - self.starts[first]
        marked = []
        for file, start in zip(files, starts, strict=False):
            if mask := masks.get(file.path):
                if mask.max() >= file.rows:
                    raise CorruptionError(f"the mask of {file.path} names a row past its end")
                marked.append(positions_of(mask) + np.uint32(start))
        if not marked:
            return None if only is None else pl.lit(False)
        positions, height = np.concatenate(marked), int(starts[-1])
        if only is not None and len(positions) * _SPARSE < height:
            return at_rows(pl.col(ROW), pl.Series(positions), types)
        # A mask of flags is faster, and keeps dead rows from other filters; but then those
        # cannot skip row groups.
        if only is None and pushable():
            return ~pl.col(ROW).is_in(pl.Series(positions).implode())
        flags = np.full(height, only is None)
        flags[positions] = only is not None
        bits = pa.py_buffer(np.packbits(flags, bitorder="little"))
        return pl.lit(pl.Series(pa.Array.from_buffers(pa.bool_(), height, [None, bits])))

    def stored(self, files: list[DataFile], types: dict[str, pl.DataType]) -> pl.LazyFrame:
        """Every entry of `files`, which all have these columns and are all in one place."""
        names, storage = list(types), self.snapshot.objects.storage
        if files[0].content:
            return pl.concat([file.content.rows[names] for file in files if file.content]).lazy()
        options: dict[str, Any] = {"schema": types, "extra_columns": "ignore", "glob": False}
        cached = [data for file in files if (data := self._cached(file))]
        if len(cached) == len(files):
            return pl.scan_parquet(cached, **options)
        if self.checked:
            return pl.scan_parquet(
                storage.each(self.snapshot.objects.read_checked, files), **options
            )
        if (access := storage.native_access()) is None:
            return from_frames(types, lambda: (fetch_columns(storage, f, names) for f in files))
        return pl.scan_parquet(
            [access.prefix + file.path for file in files],
            hive_partitioning=False,
            storage_options=access.options,
            credential_provider=access.credentials,
            **options,
        )

"""Finds the rows that meet a condition, and keeps its columns on the handle for the next one."""

import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.masks import NO_ROWS, Masks
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.unstable import is_harmless

_MOST_VALUES_KEPT = 8_000_000  # Of 8 bytes, mostly: a sixth of the cache, which the keys need more.


def matching_rows(scan: FileScan, predicate: pl.Expr) -> Masks:
    """The positions of the live rows that pass."""
    # Dead rows are cheaper to drop from the matches, if the predicate may meet them.
    snapshot = scan.snapshot.unmasked() if is_harmless(predicate) else scan.snapshot
    kind = _KeepingScan if _is_worth_keeping(scan, predicate) else FileScan
    rows = kind(snapshot, scan.files).lazy([ROW], [predicate]).collect().to_series().to_numpy()
    dead, found = scan.snapshot.masks, scan.masks_of(rows)
    return {path: live for path in found if (live := found[path] - dead.get(path, NO_ROWS))}


def _is_worth_keeping(scan: FileScan, predicate: pl.Expr) -> bool:
    """Files are sorted by key, so a test of that reads little. Text may be of any size."""
    definition, names = scan.snapshot.definition, set(predicate.meta.root_names())
    types = [definition.schema[name].dtype for name in names]
    return (
        definition.key[0] not in names
        and 0 < scan.starts[-1] * len(names) <= _MOST_VALUES_KEPT
        and all(map(_has_fixed_size, types))
    )


def _has_fixed_size(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean


class _KeepingScan(FileScan):
    """What it keeps is as stored, so later masks, patches and schemas apply to it as to a file."""

    def stored(self, files: list[DataFile], types: dict[str, pl.DataType]) -> pl.LazyFrame:
        objects, names = self.snapshot.objects, tuple(types)
        if not all(
            map(_has_fixed_size, types.values())
        ):  # A key, in place of a column added since.
            return super().stored(files, types)
        parts = {file.path: objects.cached((file.path, names)) for file in files}
        if absent := [file for file in files if parts[file.path] is None]:
            rows = super().stored(absent, types).collect()
            for file in absent:
                parts[file.path] = part = rows[: file.rows]
                rows = rows[file.rows :]
                if not file.content:
                    objects.remember((file.path, names), part, part.estimated_size())
        kept: pl.DataFrame = pl.concat(parts.values())
        return kept.lazy()

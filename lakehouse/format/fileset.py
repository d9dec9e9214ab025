"""The data files of one version: a columnar checkpoint, and what changed since."""

import io
import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, count
from math import isqrt
from typing import Any

import numpy as np
import polars as pl

from lakehouse.format.datafile import DataFile
from lakehouse.format.keys import Flags, Indices
from lakehouse.format.objects import ObjectRef, Objects, encode_arrow
from lakehouse.format.records import from_fields
from lakehouse.format.schema import Column
from lakehouse.format.values import from_text

# In the order of DataFile's fields.
_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("path", "kind", "tablet"), pl.String),
    "sequence": pl.Int64,
    "direct": pl.Boolean,
    **dict.fromkeys(("layout", "rows", "memory"), pl.Int64),
    **dict.fromkeys(("first_key", "last_key"), pl.List(pl.String)),
    "bytes": pl.Int64,
    "checksum": pl.String,
}
_STATISTICS: dict[str, Any] = {"min": pl.String, "max": pl.String, "nulls": pl.Int64}
# Each commit repeats the changes since the checkpoint.
CHANGES_PER_CHECKPOINT = 48


class Checkpoint:
    """Decodes a column only when it is asked for."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._columns: dict[str, pl.Series] = {}
        self._files: dict[int, DataFile] = {}
        self._lock = threading.Lock()
        self._after: tuple[int, list[DataFile]] | None = None
        self.names = list(pl.read_ipc_schema(io.BytesIO(data)))

    def columns(self, names: Sequence[str]) -> pl.DataFrame:
        with self._lock:
            if missing := [name for name in names if name not in self._columns]:
                read = pl.read_ipc(self._data, columns=missing).rechunk()
                self._columns |= read.to_dict()
        return pl.DataFrame([self._columns[name] for name in names])

    @cached_property
    def paths(self) -> dict[str, int]:
        return dict(zip(self.columns(["path"]).to_series().to_list(), count()))

    def files(self, places: Indices) -> list[DataFile]:
        wanted = places.tolist()
        if new := [place for place in wanted if place not in self._files]:
            for place, row in zip(new, self.columns(list(_COLUMNS))[new].iter_rows(), strict=True):
                self._files[place] = DataFile(*row[:8], tuple(row[8]), tuple(row[9]), *row[10:])  # type: ignore[call-arg]
        return [self._files[place] for place in wanted]

    def files_after(self, sequence: int) -> list[DataFile]:
        known = self._after
        if known is None or known[0] != sequence:
            later = self.columns(["sequence"]).to_series() > sequence
            known = self._after = (sequence, self.files(np.flatnonzero(later)))
        return known[1]


@dataclass(frozen=True)
class FileSet:
    """Its frames and series have one row for each file, the checkpoint's first."""

    objects: Objects = field(compare=False)
    checkpoint: ObjectRef | None = None
    added: tuple[DataFile, ...] = ()
    removed: frozenset[str] = frozenset()  # From the checkpoint.

    def __reduce__(self) -> tuple[Any, ...]:
        return FileSet, (self.objects, self.checkpoint, self.added, self.removed)

    @cached_property
    def _stored(self) -> Checkpoint | None:
        return self.objects.load(self.checkpoint, Checkpoint) if self.checkpoint else None

    @cached_property
    def _kept(self) -> pl.Series | None:
        if self._stored is None or not self.removed:
            return None
        kept = np.ones(len(self._stored.paths), dtype=bool)
        kept[[self._stored.paths[path] for path in self.removed if path in self._stored.paths]] = (
            False
        )
        return pl.Series(kept)

    @cached_property
    def _added_paths(self) -> frozenset[str]:
        return frozenset(file.path for file in self.added)

    def __contains__(self, path: str) -> bool:
        if path in self._added_paths:
            return True
        return self._stored is not None and path in self._stored.paths and path not in self.removed

    @cached_property
    def _columns(self) -> dict[str, pl.Series]:
        return {}

    @cached_property
    def _statistics(self) -> dict[Any, tuple[pl.Series, pl.Series, pl.Series]]:
        return {}

    def frame(self, *names: str) -> pl.DataFrame:
        """Fields of DataFile, or statistics: `min_3` is the text of field 3's minimum."""
        if self._stored is not None:  # In one read.
            self._stored.columns([name for name in names if name in self._stored.names])
        return pl.DataFrame(list(map(self.column, names)))

    def column(self, name: str) -> pl.Series:
        if name not in self._columns:
            values = self._recent(name)
            if (stored := self._stored) is not None:
                known = name in stored.names
                older = stored.columns([name if known else "rows"]).to_series()
                older = older if self._kept is None else older.filter(self._kept)
                values = (older.clone() if known else values.clear(len(older))).append(values)
            self._columns[name] = values
        return self._columns[name]

    def _recent(self, name: str) -> pl.Series:
        if name in _COLUMNS:
            return pl.Series(name, [getattr(file, name) for file in self.added], _COLUMNS[name])
        statistic, _, field_id = name.partition("_")
        index = list(_STATISTICS).index(statistic)
        stats = (file.stats.get(field_id) for file in self.added)
        return pl.Series(name, [each and each[index] for each in stats], _STATISTICS[statistic])

    def statistics(self, column: Column) -> tuple[pl.Series, pl.Series, pl.Series]:
        """Lower bounds, upper bounds and null counts. Null: unknown."""
        names = [f"{name}_{column.id}" for name in _STATISTICS]
        if (known := self._statistics.get(key := (column.id, column.name, column.dtype))) is None:
            low, high, nulls = self.frame(*names)
            low, high = (from_text(each, column.dtype).alias(column.name) for each in (low, high))
            known = self._statistics[key] = (low, high, nulls)
        return known

    def select(self, chosen: Flags | pl.Series) -> list[DataFile]:
        flags = np.asarray(chosen, dtype=bool)
        split = len(flags) - len(self.added)
        recent = list(compress(self.added, flags[split:].tolist()))
        if self._stored is None:
            return recent
        places = np.flatnonzero(flags[:split])
        if self._kept is not None:
            places = np.flatnonzero(self._kept.to_numpy())[places]
        return self._stored.files(places) + recent

    def where(self, condition: pl.Expr) -> list[DataFile]:
        fields = self.frame(*dict.fromkeys(condition.meta.root_names()))
        return self.select(fields.select(condition.fill_null(False)).to_series())

    def named(self, paths: Collection[str]) -> list[DataFile]:
        return self.select(self.column("path").is_in(list(paths))) if paths else []

    def all(self) -> list[DataFile]:
        return self.after(-1) if self._stored is None else self.where(pl.col("rows") > 0)

    def after(self, sequence: int) -> list[DataFile]:
        stored = self._stored.files_after(sequence) if self._stored else []
        kept = [file for file in stored if file.path not in self.removed]
        return kept + [file for file in self.added if file.sequence > sequence]

    def change(self, added: Iterable[DataFile] = (), removed: Collection[str] = ()) -> "FileSet":
        added, gone = tuple(added), set(removed)
        if not (added or gone):
            return self  # With the columns that it has worked out.
        return replace(
            self,
            added=(*(file for file in self.added if file.path not in gone), *added),
            removed=self.removed | (gone - self._added_paths),
        )

    def without(self, other: "FileSet") -> list[DataFile]:
        """The files that are here and not in `other`."""
        if self.checkpoint == other.checkpoint and other.removed <= self.removed:
            return [file for file in self.added if file.path not in other]
        return self.where(~pl.col("path").is_in(other.frame("path").to_series().implode()))

    @property
    def needs_checkpoint(self) -> bool:
        # Writing one costs in proportion to the table, so large tables wait longer.
        stored = isqrt(self.checkpoint.bytes // 200) if self.checkpoint else 0
        return len(self.added) + len(self.removed) // 4 > max(CHANGES_PER_CHECKPOINT, stored)

    def encode_checkpoint(self, as_shared_logs: bool = False) -> bytes:
        ids = {field_id for file in self.added for field_id in file.stats}
        names = [f"{name}_{each}" for each in sorted(ids, key=int) for name in _STATISTICS]
        frame = self.frame(
            *dict.fromkeys([*_COLUMNS, *names, *(self._stored.names if self._stored else ())])
        )
        if as_shared_logs:
            kind = pl.col("kind").replace("base", "log")
            frame = frame.with_columns(kind, tablet=pl.lit(None, pl.String))
        return encode_arrow(frame.rechunk())

    def to_json(self) -> dict[str, Any]:
        added = [file.to_json() for file in self.added]
        checkpoint = self.checkpoint and vars(self.checkpoint)
        return {"checkpoint": checkpoint, "added": added, "removed": sorted(self.removed)}

    @classmethod
    def from_json(cls, objects: Objects, body: dict[str, Any]) -> "FileSet":
        checkpoint = body["checkpoint"] and from_fields(ObjectRef, body["checkpoint"])
        added = tuple(map(DataFile.from_json, body["added"]))
        return cls(objects, checkpoint, added, frozenset(body["removed"]))

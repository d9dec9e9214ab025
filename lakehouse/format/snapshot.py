"""A table at one version. A draft of the next version is a snapshot too, partly in memory."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from lakehouse.errors import CorruptionError
from lakehouse.format.datafile import DataFile
from lakehouse.format.definition import Definition
from lakehouse.format.fileset import FileSet
from lakehouse.format.keys import Flags
from lakehouse.format.masks import (
    NO_ROWS,
    Masks,
    masks_from_json,
    masks_to_json,
    stored_masks,
    union,
)
from lakehouse.format.objects import ObjectRef, Objects
from lakehouse.format.patches import Patch, PatchRef, load_patches
from lakehouse.format.records import from_fields
from lakehouse.format.schema import Column
from timeline import Instant

Run = Sequence[DataFile]  # The files of one batch. No key is in two of them.

_COUNTERS = (
    *("settled_through", "next_sequence", "rows_version", "restores"),
    *("oldest_version", "strays_before"),
)


class Batch(NamedTuple):
    """The last batch that a producer committed."""

    number: int
    note: str | None = None


@dataclass(frozen=True, eq=False)
class Snapshot:
    version: int
    definition: Definition
    files: FileSet
    mask_objects: tuple[ObjectRef, ...] = ()
    recent_masks: Masks = field(default_factory=dict)  # Not in an object yet.
    patch_objects: tuple[PatchRef, ...] = ()  # Each column's oldest first.
    # By field id. Only a proposal has any, and no read sees them.
    fresh_patches: Mapping[int, Patch] = field(default_factory=dict)
    settled_through: int = 0  # Files of a later sequence are pending.
    next_sequence: int = 1
    rows_version: int = 0  # The last version that may have changed a row or tombstone.
    restores: int = 0
    oldest_version: int = 0  # Earlier ones were cleaned, savepoints aside.
    strays_before: int = 0  # Files named before this time may be deleted unless committed.
    batches: dict[str, Batch] = field(default_factory=dict)
    savepoints: dict[str, int] = field(default_factory=dict)
    # The version that each other format shows, and during a publish, the one it is about to.
    published: dict[str, list[int]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, tuple(getattr(self, each.name) for each in fields(self))

    @property
    def objects(self) -> Objects:
        return self.files.objects

    @cached_property
    def masks(self) -> Masks:
        """May also name files that are gone."""
        return union([stored_masks(self.objects, self.mask_objects), self.recent_masks])

    @cached_property
    def pending(self) -> list[DataFile]:
        if self.next_sequence == self.settled_through + 1:
            return []
        return sorted(self.files.after(self.settled_through), key=lambda file: file.sequence)

    @property
    def is_settled(self) -> Flags:
        """A flag for each file."""
        return self.files.column("sequence").to_numpy() <= self.settled_through

    @property
    def pinned(self) -> set[int]:
        """The versions that outlive retention."""
        return set(self.savepoints.values()).union(*self.published.values())

    def has_cleaned(self, version: int) -> bool:
        return version < self.oldest_version and version not in self.pinned

    def live_rows(self, file: DataFile) -> int:
        return file.rows - len(self.masks.get(file.path, NO_ROWS))

    def file_frame(self, *names: str) -> pl.DataFrame:
        """`FileSet.frame`, with `path` and `dead_rows`."""
        dead = {path: len(positions) for path, positions in self.masks.items()}
        counts = pl.col("path").replace_strict(dead, default=0, return_dtype=pl.Int64)
        return self.files.frame("path", *names).with_columns(dead_rows=counts)

    @property
    def references(self) -> list[ObjectRef]:
        return [*self.mask_objects, *self.patch_objects, *filter(None, [self.files.checkpoint])]

    def object_paths(self) -> set[str]:
        """Every file outside the timeline that this version needs."""
        return {*self.files.column("path"), *(ref.path for ref in self.references)}

    def patches_of(self, columns: Collection[int]) -> dict[int, list[Patch]]:
        """By field id, oldest first."""
        refs = [ref for ref in self.patch_objects if ref.column in columns]
        found: dict[int, list[Patch]] = {}
        for ref, patch in zip(refs, load_patches(self.objects, refs), strict=True):
            found.setdefault(ref.column, []).append(patch)
        return found

    def patched(self, beside: "Snapshot | None" = None, column: int | None = None) -> Masks:
        """The positions that have a patch here, in `column` or any, and may lack it in `beside`."""
        shared = beside.patch_objects if beside else ()
        refs = [r for r in self.patch_objects if r not in shared and column in (None, r.column)]
        rows = union(patch.rows for patch in load_patches(self.objects, refs))
        return {path: positions for path, positions in rows.items() if path in self.files}

    def statistics(self, column: Column) -> tuple[pl.Series, ...]:
        """`FileSet.statistics`, unknown for the files in which the column is patched."""
        known = self.files.statistics(column)
        if not (patches := self.patches_of([column.id]).get(column.id)):
            return known
        stale = self.files.column("path").is_in([path for each in patches for path in each.rows])
        return tuple(each.zip_with(~stale, each.clear(len(each))) for each in known)

    def with_runs(self, runs: Sequence[Run]) -> "Snapshot":
        """With `runs` pending, in order, after all that is here."""
        numbered = enumerate(runs, self.next_sequence)
        added = [replace(file, sequence=number) for number, run in numbered for file in run]
        files = self.files.change(added)
        return replace(self, files=files, next_sequence=self.next_sequence + len(runs))

    def with_masks(self, masks: Masks, files: Iterable[DataFile]) -> "Snapshot":
        """With more entries of `files` dead. A file with no live entry leaves the table."""
        if not masks:
            return self
        emptied = [
            file.path
            for file in files
            if file.path in masks
            and masks[file.path].union_cardinality(self.masks.get(file.path, NO_ROWS)) == file.rows
        ]
        fresh = union([self.recent_masks, masks])
        return replace(self, files=self.files.change(removed=emptied), recent_masks=fresh)

    def narrowed(self, files: Sequence[DataFile]) -> "Snapshot":
        """Only `files` and their masks: small enough to send to a worker."""
        masks = {file.path: self.masks[file.path] for file in files if file.path in self.masks}
        listed = FileSet(self.objects, added=tuple(files))
        return replace(self, files=listed, mask_objects=(), recent_masks=masks, batches={})

    def unmasked(self) -> "Snapshot":
        return replace(self, mask_objects=(), recent_masks={})

    def emptied(self) -> "Snapshot":
        bare = replace(self.unmasked(), files=FileSet(self.objects), patch_objects=())
        return bare.marked_settled()

    def marked_settled(self) -> "Snapshot":
        return replace(self, settled_through=self.next_sequence - 1)

    def to_state(self) -> dict[str, Any]:
        return {
            "definition": self.definition.json,
            "files": self.files.to_json(),
            "masks": [vars(ref) for ref in self.mask_objects],
            "recent_masks": masks_to_json(self.recent_masks),
            "patches": [vars(ref) for ref in self.patch_objects],
            **{name: getattr(self, name) for name in _COUNTERS},
            "batches": {name: list(batch) for name, batch in self.batches.items()},
            "savepoints": self.savepoints,
            "published": self.published,
        }

    @classmethod
    def of(cls, objects: Objects, instant: Instant, like: "Snapshot | None" = None) -> "Snapshot":
        """`like` lends its definition if that is the same, with all that it has worked out."""
        state: Any = instant.state
        try:
            same = like is not None and like.definition.json == state["definition"]
            return cls(
                instant.version,
                like.definition if like and same else Definition.from_json(state["definition"]),
                FileSet.from_json(objects, state["files"]),
                tuple(from_fields(ObjectRef, ref) for ref in state["masks"]),
                masks_from_json(state["recent_masks"]),
                tuple(from_fields(PatchRef, ref) for ref in state["patches"]),
                batches={name: Batch(*batch) for name, batch in state["batches"].items()},
                savepoints=dict(state["savepoints"]),
                published=dict(state["published"]),
                **{name: state[name] for name in _COUNTERS},
            )
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise CorruptionError(f"commit {instant.version} is malformed: {error!r}") from None

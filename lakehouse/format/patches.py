"""Patches: new values of one column for rows that stay where they are."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from lakehouse.errors import CorruptionError
from lakehouse.format.keys import copied
from lakehouse.format.masks import MERGE_FACTOR, Masks, bitmap, positions_of, union
from lakehouse.format.objects import ObjectRef, Objects

# Of all of a version's patches, in memory: a reader loads those of the columns that it needs.
MAX_PATCH_BYTES = 16 * 2**20


@dataclass(frozen=True)
class PatchRef(ObjectRef):
    column: int  # Its field id.
    memory: int


@dataclass(frozen=True, eq=False)
class Patch:
    """`values` are in the order of `rows`: file by file, and then by position."""

    rows: Masks
    values: pl.Series

    @property
    def memory(self) -> int:
        return patch_bytes(self.values)

    @cached_property
    def starts(self) -> dict[str, int]:
        """Where each file's values begin."""
        ends = np.cumsum([0, *map(len, self.rows.values())]).tolist()
        return dict(zip(self.rows, ends, strict=False))


def patch_bytes(values: pl.Series) -> int:
    return int(values.estimated_size()) + 4 * len(values)


def merged(patches: Sequence[Patch], paths: Sequence[str], dtype: pl.DataType) -> Patch:
    """What `patches`, oldest first, set in the files at `paths`, in the order of those."""
    firsts = np.cumsum([0, *(len(each.values) for each in patches)]).tolist()
    rows, chosen = {}, [np.empty(0, np.int64)]
    for path in paths:
        parts = [(p, at) for p, at in zip(patches, firsts, strict=False) if path in p.rows][::-1]
        if parts:
            places = [
                np.arange(len(each.rows[path])) + at + each.starts[path] for each, at in parts
            ]
            rows[path] = union({path: each.rows[path]} for each, _ in parts)[path]
            if len(parts) > 1:  # The newest value of each position.
                positions = np.concatenate([positions_of(each.rows[path]) for each, _ in parts])
                places = [np.concatenate(places)[np.unique(positions, return_index=True)[1]]]
            chosen += places
    values = pl.concat([pl.Series(dtype=dtype), *(each.values.cast(dtype) for each in patches)])
    return Patch(rows, copied(values.rechunk()[np.concatenate(chosen)]))


def encode_patch(patch: Patch) -> bytes:
    counts = [len(positions) for positions in patch.rows.values()]
    columns = {
        "path": pl.Series(list(patch.rows))[np.repeat(np.arange(len(counts)), counts)],
        "position": np.concatenate([positions_of(each) for each in patch.rows.values()]),
        "value": patch.values,
    }
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer, compression_level=1, statistics=False)
    return buffer.getvalue()


def load_patches(objects: Objects, refs: Sequence[PatchRef]) -> list[Patch]:
    return objects.load_each(refs, partial(_load_patch, objects))


def _load_patch(objects: Objects, ref: PatchRef) -> Patch:
    def decode(data: bytes) -> Patch:
        try:
            paths, positions, values = pl.read_parquet(data, columns=["path", "position", "value"])
            counts, names = paths.rle().struct.unnest()
            parts = np.split(positions.to_numpy(), counts.to_numpy().cumsum()[:-1])
            rows = dict(zip(names, map(bitmap, parts), strict=True))
            if sum(map(len, rows.values())) == len(values):
                return Patch(rows, values.rechunk())
        except (pl.exceptions.PolarsError, ValueError, TypeError):
            pass
        raise CorruptionError(f"{ref.path} is not a patch")

    return objects.load(ref, decode, 2 * ref.memory)


def restacked(
    objects: Objects,
    refs: Sequence[PatchRef],
    fresh: Mapping[int, Patch],
    types: Mapping[int, pl.DataType],
    is_live: Callable[[str], bool],
) -> Iterator[PatchRef | tuple[int, Patch]]:
    """The patches to keep, and those to write, each column's oldest first.

    As with masks, each kept one is several times the size of the next.
    """
    loaded = list(zip(refs, load_patches(objects, refs), strict=True))
    for column in sorted(types.keys() & {*fresh, *(ref.column for ref in refs)}):
        stored = ((ref, patch) for ref, patch in loaded if ref.column == column)
        stack = [(ref, patch) for ref, patch in stored if any(map(is_live, patch.rows))]
        top = [fresh[column]] if column in fresh else []
        while stack and stack[-1][0].memory <= MERGE_FACTOR * sum(each.memory for each in top):
            top.insert(0, stack.pop()[1])
        yield from (ref for ref, _ in stack)
        if paths := [*filter(is_live, dict.fromkeys(path for each in top for path in each.rows))]:
            yield column, merged(top, paths, types[column])

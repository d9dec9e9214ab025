"""Masks: the positions of the dead entries of each file."""

from array import array
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from pyroaring import FrozenBitMap

from lakehouse.errors import CorruptionError
from lakehouse.format.objects import ObjectRef, Objects, encode_arrow

Masks = Mapping[str, FrozenBitMap]
Positions = NDArray[np.uint32]
NO_ROWS = FrozenBitMap()

_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)
MERGE_FACTOR = 4
_ALWAYS_MERGE_ROWS = 4096
_ROWS_IN_COMMIT = 4096
_ROWS_PER_PATH = 40  # A path takes the space of about this many positions.


def bitmap(positions: NDArray[Any]) -> FrozenBitMap:
    return FrozenBitMap(array("I", positions.astype(np.uint32).tobytes()))


def positions_of(mask: FrozenBitMap) -> Positions:
    return np.frombuffer(mask.to_array(), dtype=np.uint32)


def union(parts: Iterable[Masks]) -> Masks:
    merged: dict[str, FrozenBitMap] = {}
    for part in parts:
        shared = {path: merged[path] | part[path] for path in merged.keys() & part.keys()}
        merged.update(part)
        merged.update(shared)
    return merged


def load_masks(objects: Objects, refs: Iterable[ObjectRef]) -> list[Masks]:
    def load(ref: ObjectRef) -> Masks:
        return objects.load(ref, lambda data: decode_masks(data, ref.path))

    return objects.load_each(list(refs), load)


def stored_masks(objects: Objects, refs: tuple[ObjectRef, ...]) -> Masks:
    if (masks := objects.cached(refs)) is None:
        masks = union(load_masks(objects, refs))
        objects.remember(refs, masks, 4 * sum(ref.bytes for ref in refs))
    return cast(Masks, masks)


def encode_masks(masks: Masks) -> bytes:
    bitmaps = [mask.serialize() for mask in masks.values()]
    return encode_arrow(pl.DataFrame({"path": list(masks), "positions": bitmaps}))


def decode_masks(data: bytes, path: str) -> Masks:
    try:
        table = pa.ipc.open_file(data, options=_ONE_THREAD).read_all()
        rows = zip(table["path"].to_pylist(), table["positions"].to_pylist(), strict=True)
        return {name: FrozenBitMap.deserialize(mask) for name, mask in rows}
    except (ValueError, TypeError, LookupError, OSError, pa.ArrowException):
        raise CorruptionError(f"{path} is not a mask object") from None


def masks_to_json(masks: Masks) -> dict[str, str]:
    return {path: b64encode(mask.serialize()).decode() for path, mask in masks.items()}


def masks_from_json(body: dict[str, str]) -> Masks:
    return {path: FrozenBitMap.deserialize(b64decode(text)) for path, text in body.items()}


def fits_in_commit(masks: Masks) -> bool:
    """Then a small write needs no object for its masks."""
    return sum(_ROWS_PER_PATH + len(mask) for mask in masks.values()) <= _ROWS_IN_COMMIT


def restack(
    objects: Objects, refs: tuple[ObjectRef, ...], fresh: Masks, is_live: Callable[[str], bool]
) -> tuple[list[ObjectRef], Masks]:
    """The objects to keep, and what goes into one new object.

    Each kept object is several times the size of the next, so a version has few, and a position
    is rewritten only a few times.
    """

    def live(masks: Masks) -> Masks:
        return {path: dead for path, dead in masks.items() if is_live(path)}

    def size(masks: Masks) -> int:
        return sum(map(len, masks.values()))

    stored = zip(refs, map(live, load_masks(objects, refs)), strict=True)
    stack = [(ref, masks) for ref, masks in stored if masks]
    top = live(fresh)
    while top and stack and size(stack[-1][1]) <= max(MERGE_FACTOR * size(top), _ALWAYS_MERGE_ROWS):
        top = union([stack.pop()[1], top])
    return [ref for ref, _ in stack], top

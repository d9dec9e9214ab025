"""Stages an update of a few columns as patches, which spares it reading the other columns."""

from dataclasses import dataclass

from lakehouse.format.keys import sort_by_key, starts_of_keys
from lakehouse.format.patches import MAX_PATCH_BYTES, Patch, patch_bytes
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.types import is_ordered
from lakehouse.read.locate import locate
from lakehouse.read.settle import is_cheap_to_settle, settle
from lakehouse.write.conforming import columns_of, conform
from lakehouse.write.inputs import Chunk
from lakehouse.write.staging import Operation

_MOST_COLUMNS = 32  # Each takes a file.


@dataclass(frozen=True)
class Patching:
    """Positions hold for `settled` only. After a lost race, `chunk` is staged as whole rows."""

    settled: Snapshot
    patches: dict[int, Patch]
    operation: Operation
    chunk: Chunk
    skipped: int


def can_patch(snapshot: Snapshot, names: list[str]) -> bool:
    """Whether these columns, none of them a key column, may change with their rows in place."""
    definition = snapshot.definition
    most = min(_MOST_COLUMNS, (len(definition.schema.types) - len(definition.key)) // 2)
    fixed = {*definition.entry_columns, *definition.partitioning.columns}
    return (
        # Other formats have no patches.
        not (definition.copy_on_write or snapshot.published)
        and 0 < len(names) <= most
        and all(name in definition.schema and name not in fixed for name in names)
        and all(is_ordered(definition.schema[name].dtype) for name in names)
    )


def stage_patches(snapshot: Snapshot, operation: Operation, chunk: Chunk) -> Patching | None:
    """None: it takes whole rows to write the chunk, or to say why it is refused."""
    definition = snapshot.definition
    if operation.name not in ("update", "upsert", "put") or not len(chunk):
        return None
    names = [name for name in columns_of(chunk) if name not in definition.key]
    if not can_patch(snapshot, names):
        return None
    rows, key = conform(definition, chunk), list(definition.key)
    given = rows.frame[[*key, *names]]
    memory = sum(map(patch_bytes, given[names]))
    if (
        rows.left_out.keys() & names
        or any(definition.schema[name].not_null and given[name].has_nulls() for name in names)
        or memory + sum(ref.memory for ref in snapshot.patch_objects) > MAX_PATCH_BYTES
        or (snapshot.pending and not is_cheap_to_settle(snapshot, given.height))
    ):
        return None
    given = sort_by_key(given, key)
    if not starts_of_keys(given[key]).all():
        return None
    settled = settle(snapshot)
    found = locate(settled, given[key])
    skipped = given.height - int((~found.is_tombstone).sum())
    if skipped and (skipped == given.height or operation.strict or operation.name != "update"):
        return None
    patches = {definition.schema[name].id: found.patch(given[name]) for name in names}
    return Patching(settled, patches, operation, chunk, skipped)

"""Changes to a table's tablets: dropping a range, and partitioning anew."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import polars as pl

from lakehouse.errors import DataError
from lakehouse.format import names
from lakehouse.format.fileset import FileSet
from lakehouse.format.keys import describe_key
from lakehouse.format.partition_spec import PartitionBy
from lakehouse.format.partitioning import Level, Partitioning
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.transaction import Proposal, Transaction
from lakehouse.read.filescan import ROW, FileScan
from lakehouse.read.settle import settle
from lakehouse.read.unstable import batches
from lakehouse.services.compaction import compact
from lakehouse.services.rewriting import Resources
from lakehouse.write.committing import WriteResult


def without_range(snapshot: Snapshot, lower: Any, upper: Any) -> Snapshot:
    """Its tablets' files leave unread; its rows in shared logs are masked."""
    draft = settle(snapshot)
    schema, partitioning = draft.definition.schema, draft.definition.partitioning
    level, place = partitioning.find_range(lower, upper, schema)
    segment = pl.col("tablet").str.split("/").list.get(partitioning.levels.index(level))
    owned = draft.files.where(segment == level.folders(place, schema)[0])
    draft = replace(draft, files=draft.files.change(removed=[file.path for file in owned]))
    shared = FileScan(
        draft, draft.files.where(pl.col("tablet").is_null() & (pl.col("kind") == "log"))
    )
    rows = shared.lazy([*level.columns, ROW]).collect()
    inside = rows[ROW].filter(level.assign(rows) == place)
    return draft.with_masks(shared.masks_of(inside.to_numpy()), shared.files)


def repartition(store: Store, spec: PartitionBy, resources: Resources) -> WriteResult:
    """One commit makes every file a shared log of the new tablets; a compaction then sorts them.

    So writers carry on throughout, and a crash leaves work that any compaction finishes.
    """
    checked: set[Hashable] = set()

    def propose(snapshot: Snapshot) -> Proposal | None:
        definition = snapshot.definition
        partitioning = Partitioning.of(spec, definition.schema)
        if partitioning == definition.partitioning:
            return None
        draft = snapshot
        if partitioning.bounded:
            draft = settle(snapshot)
            _require_ranges(draft, partitioning.bounded, checked)
        checkpoint = draft.files.encode_checkpoint(as_shared_logs=True)
        files = FileSet(draft.objects, transaction.write_object(names.CHECKPOINTS, checkpoint))
        draft = replace(
            draft, files=files, definition=replace(definition, partitioning=partitioning)
        )
        return Proposal(draft, "alter", "repartition")

    with Transaction(store) as transaction:
        version = transaction.run(propose).version
    compact(store, full=True, expire_tombstones=None, resources=resources)
    return WriteResult(version)


def _require_ranges(snapshot: Snapshot, level: Level, checked: set[Hashable]) -> None:
    """`checked` spares a later attempt the files that an earlier one read."""
    files = snapshot.files.where(pl.col("kind") != "deletes")
    ids = {snapshot.definition.schema[name].id for name in level.columns}
    state = (snapshot.restores, *(ref for ref in snapshot.patch_objects if ref.column in ids))
    files = [file for file in files if (file.path, state) not in checked]
    for values in batches(FileScan(snapshot, files).lazy(level.columns)):
        if (homeless := level.assign(values).is_null()).any():
            shown = describe_key(values, homeless.arg_true()[0])
            raise DataError(f"a stored row has {shown}, which is in none of the new ranges")
    checked.update((file.path, state) for file in files)

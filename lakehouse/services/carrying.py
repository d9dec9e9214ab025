"""Lets a compaction that lost a race commit anyway, so that it neither starves nor blocks."""

from collections.abc import Sequence
from dataclasses import replace

from pyroaring import FrozenBitMap

from lakehouse.format.keys import sort_by_key
from lakehouse.format.masks import NO_ROWS, Masks, union
from lakehouse.format.patches import Patch, merged
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.tasks import pack
from lakehouse.read.filescan import FileScan
from lakehouse.read.keyranges import overlap
from lakehouse.read.locate import locate
from lakehouse.read.lookup import distinct
from lakehouse.services.rewriting import Rewritten, base_files, combine, swap_in

_KEYS_PER_STEP = 2_000_000


class Carrier:
    """An output row lives exactly if its input row still does.

    So rows that died since, or that another compaction moved, are masked in the output by key;
    and those that were patched since are patched there.
    """

    def __init__(self, basis: Snapshot, results: Sequence[Rewritten], started: int) -> None:
        self._basis = basis
        self._results = results
        self._started = started
        self._carried: Masks = basis.masks  # Input positions that are accounted for.
        self._dead_outputs: Masks = {}
        self._patched_in = basis  # Its patches are accounted for.
        self._output_patches: dict[int, Patch] = {}

    def onto(self, snapshot: Snapshot) -> Snapshot | None:
        """The draft, or None if the work is of no use any more."""
        basis = self._basis
        if snapshot is basis:
            return swap_in(snapshot, combine(self._results), {})
        if (
            snapshot.restores != basis.restores
            or snapshot.definition.partitioning != basis.definition.partitioning
            or snapshot.strays_before > self._started
        ):
            return None
        result = combine(self._unopposed(snapshot))
        if not any(file.path in snapshot.files for file in result.inputs):
            return None
        self._carry(snapshot, result)
        self._carry_patches(snapshot, result)
        draft = swap_in(snapshot, result, self._dead_outputs)
        return replace(draft, fresh_patches=dict(self._output_patches))

    def _unopposed(self, snapshot: Snapshot) -> Sequence[Rewritten]:
        """Without the jobs whose base files would overlap ones that appeared meanwhile."""
        tablets = {f.tablet for each in self._results for f in each.outputs if f.kind == "base"}
        known = {file.path for files in base_files(self._basis, tablets).values() for file in files}
        rivals = {
            tablet: [file for file in files if file.path not in known]
            for tablet, files in base_files(snapshot, tablets).items()
        }
        self._results = [
            result
            for result in self._results
            if not any(
                overlap(snapshot.definition, output, rival)
                for output in result.outputs
                if output.kind == "base"
                for rival in rivals[output.tablet]
            )
        ]
        return self._results

    def _carry(self, snapshot: Snapshot, result: Rewritten) -> None:
        died: dict[str, FrozenBitMap] = {}
        for path, moved in result.moved.items():
            dead = moved & snapshot.masks.get(path, NO_ROWS) if path in snapshot.files else moved
            if newly := dead - self._carried.get(path, NO_ROWS):
                died[path] = newly
        outputs = self._basis.unmasked().narrowed(result.outputs)
        inputs = [file for file in result.inputs if file.path in died]
        for some in pack(inputs, lambda file: len(died[file.path]), _KEYS_PER_STEP):
            keys = FileScan(self._basis, some).lazy(self._basis.definition.key, only=died).collect()
            found = locate(outputs, distinct(keys))
            self._dead_outputs = union([self._dead_outputs, found.scan.masks_of(found.rows)])
        self._carried = union([self._carried, died])

    def _carry_patches(self, snapshot: Snapshot, result: Rewritten) -> None:
        before, self._patched_in = self._patched_in, snapshot
        definition = snapshot.definition
        outputs = replace(self._basis, definition=definition).unmasked().narrowed(result.outputs)
        ids = {ref.column for ref in snapshot.patch_objects if ref not in before.patch_objects}
        for column in (column for column in definition.schema if column.id in ids):
            live = {
                path: (rows & result.moved[path]) - snapshot.masks.get(path, NO_ROWS)
                for path, rows in snapshot.patched(before, column.id).items()
                if path in result.moved
            }
            scan = FileScan(snapshot, snapshot.files.named(live))
            rows = scan.lazy([*definition.key, column.name], only=live).collect()
            rows = sort_by_key(rows, definition.key)
            patch = locate(outputs, rows[list(definition.key)]).patch(rows[column.name])
            patches = [*filter(None, [self._output_patches.get(column.id)]), patch]
            paths = [file.path for file in result.outputs]
            self._output_patches[column.id] = merged(patches, paths, column.dtype)

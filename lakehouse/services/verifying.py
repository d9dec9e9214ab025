"""Checks every retained file against its checksum, and the latest version against the rules."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, pairwise
from math import ceil

import polars as pl

from lakehouse.boundary import guarded
from lakehouse.errors import CorruptionError, DataError, NotFoundError
from lakehouse.format.datafile import DataFile
from lakehouse.format.keys import KeyRange, describe_key, key_texts, sort_order, starts_of_keys
from lakehouse.format.objects import ObjectRef, Objects
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import Store
from lakehouse.format.tasks import in_parallel
from lakehouse.read.filescan import FileScan
from lakehouse.read.keyranges import files_in, overlap, split_range
from lakehouse.read.settle import ENTRIES_PER_STEP
from timeline import Missing, archive


@dataclass(frozen=True)
class VerifyResult:
    """`files` were checked. Each problem names its file or key."""

    version: int
    files: int
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


def verify(store: Store, progress: Callable[[int, int], None] | None = None) -> VerifyResult:
    problems: list[str] = []

    @contextmanager
    def noting(subject: str = "") -> Iterator[None]:
        try:
            with guarded(store.storage):
                yield
        except (CorruptionError, DataError) as error:
            text = str(error).removeprefix(f"table {store.storage}: ")
            problems.append(text if subject in text else f"{subject}: {text}")
        except NotFoundError:
            pass  # Cleaned while we look.

    store.latest()
    while True:
        # A store of its own, so that nothing comes from a cache.
        fresh = Store(store.timeline, store.head()[0])
        latest = fresh.known
        files: dict[str, DataFile | ObjectRef] = {}
        for version in sorted({*latest.pinned, *range(latest.oldest_version, latest.version + 1)}):
            with noting():
                _note_files(fresh.read(version), files)
        if not problems:
            with noting():
                archive.history(store.timeline, 0, latest.version)
        checked = 0

        def check(file: DataFile | ObjectRef, total: int = len(files)) -> str | None:
            nonlocal checked
            problem = _damage(store.objects, file)
            checked += 1
            if progress:
                progress(checked, total)
            return problem

        problems += filter(None, in_parallel(check, files.values()))
        if not problems:
            for file in latest.files.all():
                with noting(file.path):
                    _check_file(latest, file)
            with noting():
                _check_table(latest)
        now = store.latest()
        if not problems or (now.oldest_version, now.pinned) == (
            latest.oldest_version,
            latest.pinned,
        ):
            return VerifyResult(latest.version, len(files), tuple(dict.fromkeys(problems)))
        problems.clear()  # A cleaner may have deleted what we missed.


def _note_files(snapshot: Snapshot, files: dict[str, DataFile | ObjectRef]) -> None:
    checkpoint = snapshot.files.checkpoint
    files.update((each.path, each) for each in snapshot.files.added)
    # Later versions on the same checkpoint only ever have fewer of its files, restores aside.
    if checkpoint and (checkpoint.path not in files or snapshot.restores):
        files.update((file.path, file) for file in snapshot.files.all())
    files.update((each.path, each) for each in snapshot.references)


def _damage(objects: Objects, file: DataFile | ObjectRef) -> str | None:
    try:
        objects.read_checked(file)
    except (Missing, CorruptionError) as error:
        return str(error)
    return None


def _check_file(snapshot: Snapshot, file: DataFile) -> None:
    definition = snapshot.definition
    keys = FileScan(snapshot.unmasked(), [file]).lazy(definition.key).collect()
    if keys.height != file.rows or key_texts(keys[[0, -1]]) != [file.first_key, file.last_key]:
        raise CorruptionError("its rows or key range differ from what the timeline says")
    if sort_order(keys) is not None or not starts_of_keys(keys).all():
        raise CorruptionError("its keys are not sorted and distinct")
    names = [] if file.kind == "deletes" else definition.partitioning.columns
    rows = FileScan(snapshot, [file]).lazy(names).collect()  # Also checks the mask.
    level = definition.partitioning.bounded
    if names and level and level.assign(rows).has_nulls():
        raise CorruptionError("it holds a row that is in no range")
    if file.tablet and {*definition.partitioning.tablets(rows, definition.schema)} - {file.tablet}:
        raise CorruptionError("it holds rows of another tablet")


def _check_table(snapshot: Snapshot) -> None:
    definition = snapshot.definition
    settled = snapshot.files.where(pl.col("sequence") <= snapshot.settled_through)
    patched = snapshot.patched()
    for file in settled:
        if file.path in patched and patched[file.path].max() >= file.rows:
            raise CorruptionError(f"a patch of {file.path} names a row past its end")
    bases = [file for file in settled if file.kind == "base"]
    bases.sort(key=lambda file: (file.tablet, definition.comparable_key(file.first_key)))
    for _, files in groupby(bases, lambda file: file.tablet):
        for one, other in pairwise(files):
            if overlap(definition, one, other):
                raise CorruptionError(f"the base files {one.path} and {other.path} overlap")
    rows = sum(map(snapshot.live_rows, settled))
    for step in split_range(snapshot, settled, KeyRange(), ceil(rows / ENTRIES_PER_STEP), rows):
        scan = FileScan(snapshot, files_in(definition, settled, step))
        keys = scan.lazy(definition.key, step.filters(definition.key_types)).collect()
        if (twice := keys.is_duplicated()).any():
            raise CorruptionError(f"the key {describe_key(keys, twice.arg_true()[0])} lives twice")

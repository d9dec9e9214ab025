"""A version's rows: prune the files, settle what those need, and let Polars read them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypeVar

import polars as pl

from lakehouse.boundary import guarded
from lakehouse.errors import DefinitionError, NotFoundError
from lakehouse.format.partition_spec import column_names
from lakehouse.format.snapshot import Snapshot
from lakehouse.format.store import AsOf, Store
from lakehouse.format.tasks import pack
from lakehouse.format.transaction import READ_ERRORS
from lakehouse.read.filescan import FileScan
from lakehouse.read.pruning import prune
from lakehouse.read.settle import settle
from lakehouse.read.unstable import deferred, depends_on_other_rows, pushed_filters, shielded

R = TypeVar("R")


@contextmanager
def reading(store: Store, snapshot: Snapshot) -> Iterator[None]:
    with guarded(store.storage):
        try:
            yield
        except READ_ERRORS:
            if store.was_cleaned(snapshot.version):
                raise NotFoundError(f"version {snapshot.version} was cleaned") from None
            raise


def require_retained(store: Store, snapshot: Snapshot) -> None:
    """Says why a lazy read would fail, where that takes no request."""
    now = store.known if store.storage.remote else store.latest()
    if now.has_cleaned(snapshot.version):
        raise NotFoundError(f"version {snapshot.version} was cleaned")


def read_now(store: Store, as_of: AsOf | None, read: Callable[[Snapshot], R]) -> R:
    """If a cleaner takes the latest version away meanwhile, reads the one that is latest then."""
    while True:
        snapshot = store.at(as_of)
        try:
            with reading(store, snapshot):
                return read(snapshot)
        except NotFoundError:
            if as_of is not None:
                raise


def plan_files(snapshot: Snapshot, filters: Sequence[pl.Expr] = ()) -> FileScan:
    """The files that may hold a row passing `filters`, with masks that are right for such rows."""
    keep, keys = prune(snapshot, filters)
    files = snapshot.files.select(keep)
    if snapshot.pending and files:
        # A stored row can only lose to a pending one, but a pending one to a row in any file.
        narrow = filters and all(file.sequence <= snapshot.settled_through for file in files)
        snapshot = settle(snapshot, keys, keep.to_numpy() if narrow else None)
        files = [file for file in files if file.path in snapshot.files]
    return FileScan(snapshot, sorted(files, key=lambda file: file.layout))


def filters_of(snapshot: Snapshot, predicate: pl.Expr) -> list[pl.Expr]:
    """The parts of a user's predicate that can prune."""
    if not isinstance(predicate, pl.Expr):
        raise DefinitionError(f"a condition is a Polars expression, not {predicate!r}")
    try:
        return pushed_filters(snapshot.definition.schema.types, predicate)
    except pl.exceptions.PolarsError as error:
        raise DefinitionError(f"bad condition: {str(error).splitlines()[0]}") from None


@dataclass(frozen=True)
class _Planner:
    store: Store
    snapshot: Snapshot

    def __call__(self, names: list[str], filters: list[pl.Expr], limit: int | None) -> pl.LazyFrame:
        with reading(self.store, self.snapshot):
            require_retained(self.store, self.snapshot)
            plan = plan_files(self.snapshot, filters)
            if limit is None:
                return plan.lazy(names, filters)
            before = accumulate(map(plan.snapshot.live_rows, plan.files), initial=0)
            enough = [file for file, rows in zip(plan.files, before, strict=False) if rows < limit]
            return FileScan(plan.snapshot, enough).lazy(names).head(limit)


def scan(store: Store, snapshot: Snapshot, read_optimized: bool = False) -> pl.LazyFrame:
    if read_optimized and snapshot.pending:
        # Masks only ever come from settled logs, so the rest is the table as it was before.
        files = snapshot.files.change(removed=[file.path for file in snapshot.pending])
        snapshot = replace(snapshot, files=files).marked_settled()
    return deferred(snapshot.definition.schema.types, _Planner(store, snapshot))


@dataclass(frozen=True)
class ScanTask:
    """A share of a scan that can be pickled and run anywhere. `rows` is before the filter."""

    snapshot: Snapshot
    columns: tuple[str, ...]
    where: pl.Expr | None
    rows: int
    bytes: int

    def scan(self) -> pl.LazyFrame:
        with guarded(self.snapshot.objects.storage):
            filters = [] if self.where is None else [self.where]
            files = FileScan(self.snapshot, self.snapshot.files.added)
            return shielded(files.lazy(self.columns, filters))


def scan_tasks(
    snapshot: Snapshot, columns: Sequence[str] | None, where: pl.Expr | None, task_bytes: int
) -> list[ScanTask]:
    schema = snapshot.definition.schema
    names = tuple(
        schema.types
        if columns is None
        else (schema[name].name for name in column_names(columns, "columns"))
    )
    filters = [] if where is None else filters_of(snapshot, where)
    if where is not None and depends_on_other_rows(schema.types, where):
        raise DefinitionError("a scan in tasks takes a condition on single rows, not an aggregate")
    plan = plan_files(snapshot, filters)
    return [
        ScanTask(
            plan.snapshot.narrowed(files),
            names,
            where,
            sum(map(plan.snapshot.live_rows, files)),
            sum(file.memory for file in files),
        )
        for files in pack(plan.files, lambda file: file.memory, task_bytes)
    ]

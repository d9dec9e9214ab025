"""The same calls on each engine, each in the fastest form that the engine has."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import deltalake
import lance
import polars as pl

import lakehouse as lh
from benchmarks.data import ORDERING, Layout, Query, upserted
from benchmarks.results import DELTA, LANCE, OURS, PARQUET


class Engine(ABC):
    """Writes go through one lasting handle. Reads open the table afresh, unless named warm."""

    name: ClassVar[str]

    def __init__(self, folder: Path, layout: Layout) -> None:
        self.path, self.layout = folder / self.name, layout

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the table, and no open handle."""
        return type(self), (self.path.parent, self.layout)

    def native(self, rows: pl.DataFrame) -> Any:
        """What the writes take. Converting is not timed."""
        return rows

    @abstractmethod
    def open(self) -> Any: ...

    @cached_property
    def handle(self) -> Any:
        return self.open()

    @abstractmethod
    def load(self, rows: Any) -> None: ...

    @abstractmethod
    def upsert(self, rows: Any) -> None: ...

    @abstractmethod
    def scan(self) -> pl.LazyFrame: ...

    def query(self, query: Query) -> pl.DataFrame:
        return query(self.scan()).collect()

    def get(self, key: object, warm: bool) -> pl.DataFrame:
        return self.scan().filter(pl.col(self.layout.key[0]) == key).collect()

    @contextmanager
    def tuned_for_lookups(self) -> Iterator[None]:
        yield

    def maintain(self) -> None:  # noqa: B027
        """The upkeep that the engine leaves to its user."""

    def stored_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.path.rglob("*") if path.is_file())

    def drop(self) -> None:
        vars(self).pop("handle", None)
        if self.path.exists():
            shutil.rmtree(self.path)


class Lakehouse(Engine):
    name = OURS
    settings: ClassVar[dict[str, Any]] = {}

    def open(self) -> lh.Table:
        return lh.open_table(self.path)

    def load(self, rows: pl.DataFrame | pl.LazyFrame) -> None:
        self.handle = lh.create_table(
            self.path,
            rows.collect_schema(),
            self.layout.key,
            precombine=ORDERING,
            partition_by=self.layout.partition,
            **self.settings,
        )
        self.handle.upsert(rows)

    def upsert(self, rows: pl.DataFrame) -> None:
        self.handle.upsert(rows)

    def scan(self) -> pl.LazyFrame:
        return self.open().scan()

    def get(self, key: object, warm: bool) -> pl.DataFrame:
        return (self.handle if warm else self.open()).get([key])


class CopyOnWrite(Lakehouse):
    settings: ClassVar = {"table_type": "cow"}


class Unmaintained(Lakehouse):
    settings: ClassVar = {"auto_compact": False}

    def upsert(self, rows: pl.DataFrame) -> None:
        """A new handle holds no keys, so its small logs stay pending."""
        self.open().upsert(rows)


class Delta(Engine):
    name = DELTA

    def native(self, rows: pl.DataFrame) -> Any:
        return rows.to_arrow()

    def open(self) -> deltalake.DeltaTable:
        return deltalake.DeltaTable(self.path)

    def load(self, rows: Any) -> None:
        deltalake.write_deltalake(self.path, rows, partition_by=self.layout.partition)

    def merge(self, rows: Any) -> Any:
        # A key never changes partition in these workloads, so deltalake may prune by it.
        columns = [*self.layout.key, *filter(None, [self.layout.partition])]
        same = " AND ".join(f"target.{name} = source.{name}" for name in columns)
        return self.handle.merge(rows, same, "source", "target", streamed_exec=False)

    def upsert(self, rows: Any) -> None:
        self.merge(rows).when_matched_update_all(_NEWER).when_not_matched_insert_all().execute()

    def scan(self) -> pl.LazyFrame:
        return pl.scan_delta(str(self.path))

    def get(self, key: object, warm: bool) -> pl.DataFrame:
        rows = pl.scan_delta(self.handle) if warm else self.scan()
        return rows.filter(pl.col(self.layout.key[0]) == key).collect()

    def maintain(self) -> None:
        self.handle.optimize.compact()


class Lance(Engine):
    """It has no partitions. Its index slows merges tenfold, so only lookups get one."""

    name = LANCE

    def native(self, rows: pl.DataFrame) -> Any:
        return rows.to_arrow()

    def open(self) -> lance.LanceDataset:
        return lance.dataset(self.path)

    def load(self, rows: Any) -> None:
        self.handle = lance.write_dataset(rows, self.path)

    def merge(self) -> Any:
        return self.handle.merge_insert(list(self.layout.key))

    def upsert(self, rows: Any) -> None:
        self.merge().when_matched_update_all(_NEWER).when_not_matched_insert_all().execute(rows)

    def scan(self) -> pl.LazyFrame:
        return pl.scan_lance(str(self.path))

    def get(self, key: object, warm: bool) -> pl.DataFrame:
        dataset = self.handle if warm else self.open()
        return pl.DataFrame(dataset.to_table(filter=f"{self.layout.key[0]} = {key!r}"))

    @contextmanager
    def tuned_for_lookups(self) -> Iterator[None]:
        self.handle.create_scalar_index(self.layout.key[0], "BTREE", name="key")
        yield
        self.handle.drop_index("key")

    def maintain(self) -> None:
        self.handle.optimize.compact_files()


class Parquet(Engine):
    """One file, as Polars writes it by default."""

    name = PARQUET

    def open(self) -> Path:
        return self.path / "rows.parquet"

    def load(self, rows: pl.DataFrame) -> None:
        rows.write_parquet(self.handle, mkdir=True)

    def upsert(self, rows: pl.DataFrame) -> None:
        self.load(upserted(self.scan(), rows, self.layout).collect())

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.handle)


_NEWER = f"source.{ORDERING} >= target.{ORDERING}"
KEYED = (Lakehouse, Delta, Lance)

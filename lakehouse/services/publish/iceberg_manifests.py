"""The manifests of one Iceberg snapshot. Those of the one before are kept where they still hold."""

import io
import uuid
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import polars as pl
import pyarrow as pa
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
)
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record

from lakehouse.format.masks import positions_of
from lakehouse.format.tasks import CORES, in_parallel
from lakehouse.services.publish.iceberg import DELETES, METADATA, Index
from lakehouse.services.publish.iceberg_io import StorageIO
from lakehouse.services.publish.iceberg_schema import metrics
from lakehouse.services.publish.view import View

ENTRIES_PER_MANIFEST = 500
_SMALL_MANIFESTS = 8  # This many of one kind merge.
_PATH_ID, _POSITION_ID = 2147483546, 2147483545
_DELETE_SCHEMA = pa.schema(
    pa.field(name, kind, False, {"PARQUET:field_id": str(id)})
    for name, kind, id in (
        ("file_path", pa.large_string(), _PATH_ID),
        ("pos", pa.int64(), _POSITION_ID),
    )
)


class _DeleteManifestWriter(ManifestWriterV2):
    """PyIceberg has a writer for data manifests only."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


class Manifests:
    def __init__(self, view: View, schema: Schema, number: int, snapshot_id: int) -> None:
        self.io = StorageIO(view.snapshot.objects.storage)
        self.index: Index = {}
        self._view, self._schema, self._snapshot_id = view, schema, snapshot_id
        self._stem, self._serial = f"v{number}-{uuid.uuid4().hex}", count()

    def new_path(self, folder: str, suffix: str) -> str:
        return f"{folder}/{self._stem}-{next(self._serial)}.{suffix}"

    def write(self, before: Sequence[ManifestFile], index: Index) -> list[ManifestFile]:
        view = self._view
        kinds = (
            (ManifestContent.DATA, {path: path for path in view.files}),
            (ManifestContent.DELETES, {f"{p}#{m.digest}": p for p, m in view.masks.items()}),
        )
        manifests: list[ManifestFile] = []
        for content, wanted in kinds:
            old = {self.io.path(m.manifest_path): m for m in before if m.content == content}
            manifests += self._update(content, wanted, old, index)
        return manifests

    def _update(
        self,
        content: ManifestContent,
        wanted: dict[str, str],
        old: dict[str, ManifestFile],
        index: Index,
    ) -> Iterator[ManifestFile]:
        """`wanted` gives the data file behind each entry that there should be."""
        kept = [path for path in old if index[path].keys() <= wanted.keys()]
        small = [path for path in kept if len(index[path]) < ENTRIES_PER_MANIFEST]
        if len(small) >= _SMALL_MANIFESTS:
            kept = [path for path in kept if path not in small]
        for path in kept:
            self.index[path] = index[path]
            yield old[path]

        def survivors(path: str) -> list[tuple[str, ManifestEntry]]:
            keys = {self.io.uri(file): key for key, file in index[path].items() if key in wanted}
            stored = old[path].fetch_manifest_entry(self.io) if keys else []
            return [(keys[uri], e) for e in stored if (uri := e.data_file.file_path) in keys]

        carried = self.io.storage.each(survivors, (path for path in old if path not in self.index))
        entries = [entry for part in carried for entry in part]
        known = {key for path in old for key in index[path]}
        fresh = {key: path for key, path in wanted.items() if key not in known}
        describe = self._data_files if content == ManifestContent.DATA else self._delete_files
        for key, file in zip(fresh, describe(list(fresh.values())), strict=True):
            entries.append(
                (key, ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
            )
        for start in range(0, len(entries), ENTRIES_PER_MANIFEST):
            yield self._manifest(content, entries[start : start + ENTRIES_PER_MANIFEST])

    def _manifest(
        self, content: ManifestContent, entries: list[tuple[str, ManifestEntry]]
    ) -> ManifestFile:
        # No entry records a removal: scans ignore those, and their bounds would keep erased values.
        path = self.new_path(METADATA, "avro")
        kind = ManifestWriterV2 if content == ManifestContent.DATA else _DeleteManifestWriter
        output = self.io.new_output(self.io.uri(path))
        spec = UNPARTITIONED_PARTITION_SPEC  # The files' statistics prune as well.
        with kind(spec, self._schema, output, self._snapshot_id, "null") as writer:
            for _, entry in entries:
                (writer.add if entry.sequence_number is None else writer.existing)(entry)
        self.index[path] = {key: self.io.path(e.data_file.file_path) for key, e in entries}
        return writer.to_manifest_file()

    def _data_files(self, paths: list[str]) -> Iterator[DataFile]:
        statistics = self._view.statistics(paths)
        for path in paths:
            file = self._view.files[path]
            counted = metrics(self._schema, file, statistics[path])
            yield self._described(DataFileContent.DATA, path, file.rows, file.bytes, counted)

    def _delete_files(self, paths: list[str]) -> list[DataFile]:
        workers = max(self.io.storage.parallel_calls, CORES)
        return in_parallel(self._delete_file, paths, workers)

    def _delete_file(self, data_path: str) -> DataFile:
        """One for each data file, which its bounds name in full: readers then open no other."""
        target, path = self.io.uri(data_path), self.new_path(DELETES, "parquet")
        dead = pl.Series(positions_of(self._view.masks[data_path].positions)).cast(pl.Int64)
        data = _encode_deletes(target, dead)
        self.io.storage.write(path, data)
        named = {_PATH_ID: target.encode()}
        bounds = {"lower_bounds": named, "upper_bounds": named}
        return self._described(DataFileContent.POSITION_DELETES, path, len(dead), len(data), bounds)

    def _described(
        self, content: DataFileContent, path: str, rows: int, size: int, statistics: dict[str, Any]
    ) -> DataFile:
        return DataFile.from_args(
            content=content,
            file_path=self.io.uri(path),
            file_format=FileFormat.PARQUET,
            partition=Record(),
            record_count=rows,
            file_size_in_bytes=size,
            **statistics,
        )


def _encode_deletes(target: str, positions: pl.Series) -> bytes:
    buffer = io.BytesIO()
    rows = pl.select(file_path=pl.lit(target), pos=positions)
    rows.write_parquet(buffer, compression_level=1, arrow_schema=_DELETE_SCHEMA)
    return buffer.getvalue()

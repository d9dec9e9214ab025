"""The Parquet files under a folder, with the columns that Hive-style folder names give."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow.parquet as pq

from lakehouse.connectors.importing.source import Source
from lakehouse.errors import DataError, NotFoundError
from lakehouse.format.arrow import frame_from_arrow
from lakehouse.format.types import widens
from lakehouse.read.unstable import batches, from_frames
from timeline import Storage
from timeline.paths import FOLDER

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_SUFFIXES = (".parquet", ".parq", ".pq")
_TABLE_LOG = re.compile(rf"(^|/)(_delta_log/|{FOLDER}/|\.hoodie)|\.metadata\.json$")

Folders = tuple[tuple[str, str | None], ...]  # The columns and values in a file's path.


def open_parquet(storage: Storage) -> Source:
    paths, notes = _data_files(storage)
    schemas = storage.each(lambda path: _schema(storage, path), paths)
    types: dict[str, pl.DataType] = {}
    groups: dict[tuple[Folders, tuple[Any, ...]], list[str]] = defaultdict(list)
    for path, schema in zip(paths, schemas, strict=True):
        groups[_folders(path), tuple(schema.items())].append(path)
        for name, dtype in schema.items():
            known = types.get(name, pl.Null())
            if not (widens(known, dtype) or widens(dtype, known)):
                raise DataError(f"column {name!r} is {dtype} in {path}, and {known} in other files")
            types[name] = dtype if widens(known, dtype) else known

    texts: dict[str, list[str | None]] = defaultdict(list)
    for folders, _ in groups:
        for name, text in folders:
            texts[name].append(text)
    types |= {name: _type_of(values) for name, values in texts.items() if name not in types}

    def rows(folders: Folders, stored: dict[str, pl.DataType], files: list[str]) -> pl.LazyFrame:
        given = dict(folders)
        return _scan(storage, files, stored).with_columns(
            pl.col(name).cast(dtype) if name in stored else _value(name, given.get(name), dtype)
            for name, dtype in types.items()
            if stored.get(name) != dtype
        )

    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        parts = [rows(at, dict(stored), files) for (at, stored), files in groups.items()]
        return batches(pl.concat(part.select(names) for part in parts))

    levels = list(texts)
    return Source(pl.Schema(types), frames, (), (), levels, levels, notes=notes)


def _data_files(storage: Storage) -> tuple[list[str], list[str]]:
    """The files to read, and a note on any others. Like Spark, ignores hidden and empty ones."""

    def is_hidden(name: str) -> bool:
        return name.startswith(".") or (name.startswith("_") and "=" not in name)

    files = storage.files()
    if log := next(filter(None, map(_TABLE_LOG.search, files)), None):
        raise DataError(
            f"{storage} holds files of a Delta, Hudi, Iceberg or lakehouse table, which are not "
            f"all live rows: see {log.string}"
        )
    visible = sorted(
        path
        for path, size in files.items()
        if size and path and not any(map(is_hidden, path.split("/")))
    )
    # Hive's files have no suffix.
    paths = [path for path in visible if path.lower().endswith(_SUFFIXES)] or visible
    if not paths:
        raise NotFoundError(f"{storage} is no Hudi table, Delta table or folder of Parquet files")
    others = sorted(set(visible) - set(paths))
    note = f"files left out, as they are not named *.parquet: {len(others):,}, such as "
    return paths, [note + path for path in others[:1]]


def _folders(path: str) -> Folders:
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return tuple(
        (unquote(name), None if text == _HIVE_NULL else unquote(text))
        for name, equals, text in pairs
        if name and equals
    )


def _type_of(values: list[str | None]) -> pl.DataType:
    """Integers or dates only if they print back as they are spelled: "007" stays text."""
    texts = pl.Series(values, dtype=pl.String).drop_nulls()
    for parsed in (texts.cast(pl.Int64, strict=False), texts.str.to_date("%F", strict=False)):
        if len(texts) and parsed.cast(pl.String).equals(texts):
            return parsed.dtype
    return pl.String()


def _value(name: str, text: str | None, dtype: pl.DataType) -> pl.Expr:
    is_date = text is not None and dtype == pl.Date
    return (pl.lit(text).str.to_date("%F") if is_date else pl.lit(text).cast(dtype)).alias(name)


def _schema(storage: Storage, path: str) -> pl.Schema:
    try:
        schema = _scan(storage, [path]).collect_schema()
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{path} is no Parquet file: {str(error).splitlines()[0]}") from None
    if "time_unit='ns'" in repr(schema):
        schema.update(_int96_columns(storage, path))
    return schema


def _int96_columns(storage: Storage, path: str) -> pl.Schema:
    """Spark's INT96 times, as microseconds. As nanoseconds, the year 9999 would turn into 2262."""
    with storage.fs.open(f"{storage.root}/{path}", "rb") as file:
        nanos, micros = (
            pq.ParquetFile(file, coerce_int96_timestamp_unit=unit).schema_arrow
            for unit in ("ns", "us")
        )
    changed = [new.name for old, new in zip(nanos, micros, strict=True) if old != new]
    return frame_from_arrow(micros.empty_table().select(changed)).schema


def _scan(
    storage: Storage, paths: list[str], schema: dict[str, pl.DataType] | None = None
) -> pl.LazyFrame:
    if access := storage.native_access():
        return pl.scan_parquet(
            [access.prefix + path for path in paths],
            schema=schema,
            glob=False,
            hive_partitioning=False,
            storage_options=access.options,
            credential_provider=access.credentials,
        )
    if schema is None:
        return pl.scan_parquet(storage.read(paths[0]))

    def read(path: str) -> pl.DataFrame:
        return pl.scan_parquet(storage.read(path), schema=schema).collect()

    return from_frames(schema, lambda: map(read, paths))

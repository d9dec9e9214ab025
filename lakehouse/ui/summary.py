"""A table at a glance, from its timeline alone. `lakehouse info` prints the same."""

from dataclasses import dataclass

import polars as pl

import lakehouse as lh
from lakehouse.connectors.files.cells import as_text


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    nullable: bool
    default: str | None


@dataclass(frozen=True)
class Summary:
    uri: str
    table_type: str
    version: int
    primary_key: tuple[str, ...]
    precombine: tuple[str, ...]
    partition_by: tuple[str, ...]
    columns: tuple[Column, ...]
    properties: dict[str, object]
    savepoints: dict[str, int]
    published: tuple[str, ...]
    # Live rows of settled files. Pending rows may add to them, replace them or lose.
    rows: int
    pending_rows: int
    dead_rows: int
    tablets: int
    files: int
    log_files: int
    bytes: int


def summarize(table: lh.Table) -> Summary:
    version = table.version
    files = table.files(as_of=version)
    settled = files.filter(~pl.col("pending"), pl.col("kind") != "deletes")
    required = {*table.primary_key, *table.not_null}
    defaults = table.defaults
    return Summary(
        uri=table.uri,
        table_type=table.table_type,
        version=version,
        primary_key=table.primary_key,
        precombine=table.precombine,
        partition_by=tuple(map(str, table.partition_by)),
        columns=tuple(
            Column(name, str(dtype), name not in required, _text(defaults.get(name), dtype))
            for name, dtype in table.schema.items()
        ),
        properties=dict(table.properties),
        savepoints=dict(table.savepoints().iter_rows()),
        published=tuple(table.published),
        rows=int((settled["rows"] - settled["dead_rows"]).sum()),
        pending_rows=int(files.filter("pending")["rows"].sum()),
        dead_rows=int(files["dead_rows"].sum()),
        tablets=files["tablet"].drop_nulls().n_unique(),
        files=files.height,
        log_files=int((files["kind"] == "log").sum()),
        bytes=int(files["bytes"].sum()),
    )


def _text(value: object, dtype: pl.DataType) -> str | None:
    if value is None:
        return None
    return str(as_text(pl.Series([value], dtype=dtype).to_frame().lazy()).collect().item())

"""An Apache Hudi table, through the `hudi` package, which merges its logs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import orjson
import polars as pl

from lakehouse.connectors.importing.source import Source, reader_options
from lakehouse.errors import DataError
from lakehouse.extras import needs_extra
from lakehouse.format.arrow import frame_from_arrow
from lakehouse.format.partition_spec import Range
from timeline import Storage

_BATCH_ROWS = 65_536
_SCHEMAS = ".hoodie/.schema"
_DATE_FORMATS = (
    "hoodie.keygen.timebased.output.dateformat",
    "hoodie.deltastreamer.keygen.timebased.output.dateformat",
)


def open_hudi(storage: Storage, wanted: Sequence[str]) -> Source:
    """Of Hudi's meta columns, only the `wanted` come along."""
    with needs_extra("hudi"):
        import hudi

    require_stable_names(storage)
    builder = hudi.HudiTableBuilder.from_base_uri(storage.uri)
    table = builder.with_storage_options(reader_options(storage)).build()
    config = table.hudi_options()
    stored = frame_from_arrow(table.get_schema_with_meta_fields().empty_table()).schema
    columns = {*table.get_schema().names, *wanted}
    schema = pl.Schema({name: dtype for name, dtype in stored.items() if name in columns})
    # "day:TIMESTAMP" with a custom key generator.
    fields = [each.partition(":") for each in _names(config, "hoodie.table.partition.fields")]

    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        # A table object stays on the timeline that it loaded.
        stream = table.read_stream(hudi.HudiReadOptions().with_batch_size(_BATCH_ROWS))
        return (frame_from_arrow(batch.select(names)) for batch in stream)

    levels, notes = partitioning(config, {name: kind for name, _, kind in fields}, schema)
    return Source(
        schema,
        frames,
        key=_names(config, "hoodie.table.recordkey.fields"),
        precombine=_names(config, "hoodie.table.ordering.fields", "hoodie.table.precombine.field"),
        partition_by=levels,
        partition_columns=[name for name, _, _ in fields],
        table_type="mor" if table.is_mor else "cow",
        notes=notes,
    )


def partitioning(
    config: Mapping[str, str], fields: Mapping[str, str], schema: pl.Schema
) -> tuple[list[str | Range], list[str]]:
    """Our levels for Hudi's partition fields, and notes on those that have none."""
    generator = [config.get(f"hoodie.table.keygenerator.{part}", "") for part in ("class", "type")]
    by_time = "timestamp" in "".join(generator).lower()
    pattern = next((config[name] for name in _DATE_FORMATS if name in config), "yyyyMMdd")
    every = "1d" if "d" in pattern else "1mo" if "M" in pattern else "1y"
    levels: list[str | Range] = []
    notes = []
    for name, kind in fields.items():
        if name not in schema:
            notes.append(f"not partitioned by {name!r}, which is no top-level column")
        elif not (by_time or kind.upper() == "TIMESTAMP"):
            levels.append(name)
        elif isinstance(schema[name], pl.Date | pl.Datetime):
            levels.append(Range(name, every=every))
        else:
            notes.append(f"not partitioned by {name!r}: Hudi reads a time from its {schema[name]}")
    return levels, notes


def _names(config: Mapping[str, str], *options: str) -> list[str]:
    text = next(filter(None, map(config.get, options)), "")
    return [name.strip() for name in text.split(",") if name.strip()]


def require_stable_names(storage: Storage) -> None:
    """With schema-on-read Hudi finds columns by id, but the `hudi` package goes by name.

    It would give nulls for a renamed column, and old values for a name that was used again.
    """
    commits = [name for name in storage.children(_SCHEMAS) if name.endswith(".schemacommit")]
    if not commits:
        return
    history = orjson.loads(storage.read(f"{_SCHEMAS}/{max(commits)}"))["schemas"]
    ids: dict[tuple[int, str], int] = {}
    names: dict[int, str] = {}
    for parent, name, id in (field for schema in history for field in _fields(schema, -1)):
        if ids.setdefault((parent, name), id) != id or names.setdefault(id, name) != name:
            raise DataError(
                f"column {name!r} was renamed or added again, which the hudi package cannot "
                "follow: export the table to Parquet with Spark, and import that"
            )


def _fields(kind: Any, parent: int) -> Iterator[tuple[int, str, int]]:
    if isinstance(kind, dict):
        for field in kind.get("fields", ()):
            yield parent, field["name"], field["id"]
            yield from _fields(field["type"], field["id"])
        for part in ("element", "value"):
            yield from _fields(kind.get(part), parent)

"""An Apache Hudi table, through the `hudi` package, which merges its logs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from lakehouse.connectors.importing.source import Source, reader_options
from lakehouse.errors import DataError
from lakehouse.extras import needs_extra
from lakehouse.format.arrow import frame_from_arrow
from lakehouse.format.partition_spec import Range
from timeline import Storage

_BATCH_ROWS = 65_536
_META = "_hoodie_"
_DATE_FORMATS = (
    "hoodie.keygen.timebased.output.dateformat",
    "hoodie.deltastreamer.keygen.timebased.output.dateformat",
)


def open_hudi(storage: Storage, wanted: Sequence[str]) -> Source:
    """Of Hudi's meta columns, only the `wanted` come along."""
    with needs_extra("hudi"):
        import hudi

    table = hudi.HudiTableBuilder.from_base_uri(storage.uri)
    table = table.with_storage_options(reader_options(storage)).build()
    config = table.hudi_options()
    stored = frame_from_arrow(table.get_schema_with_meta_fields().empty_table()).schema
    columns = {*table.get_schema().names, *wanted}
    schema = pl.Schema({name: dtype for name, dtype in stored.items() if name in columns})
    # "day:TIMESTAMP" with a custom key generator.
    fields = [each.partition(":") for each in _names(config, "hoodie.table.partition.fields")]
    partition_columns = [name for name, _, _ in fields]

    def frames(names: list[str]) -> Iterator[pl.DataFrame]:
        # A table object stays on the timeline that it loaded.
        for batch in table.read_stream(hudi.HudiReadOptions().with_batch_size(_BATCH_ROWS)):
            yield conformed(batch, schema, names, partition_columns)

    levels, notes = partitioning(config, {name: kind for name, _, kind in fields}, schema)
    return Source(
        schema,
        frames,
        key=_names(config, "hoodie.table.recordkey.fields"),
        precombine=_names(config, "hoodie.table.ordering.fields", "hoodie.table.precombine.field"),
        partition_by=levels,
        partition_columns=partition_columns,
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


def conformed(
    batch: Any, schema: pl.Schema, names: list[str], partition_columns: list[str]
) -> pl.DataFrame:
    """A batch has the columns of its file, which may be older than the table's schema."""
    present = set(batch.schema.names)
    missing = [name for name in names if name not in present]
    unknown = sorted(name for name in present if name not in schema and not name.startswith(_META))
    for name in missing:
        if name in partition_columns:
            raise DataError(f"the partition column {name!r} is in the folder names only")
        if unknown:
            raise DataError(
                f"a file has {unknown[0]!r} and lacks {name!r}. If that is a rename, the hudi "
                "package cannot follow it: export the table to Parquet, and import that"
            )
    frame = frame_from_arrow(batch.select([name for name in names if name in present]))
    added = (pl.lit(None, schema[name]).alias(name) for name in missing)
    frame = frame.with_columns(added).select(names) if missing else frame
    wanted = pl.Schema({name: schema[name] for name in names})
    return frame if frame.schema == wanted else frame.cast(wanted)

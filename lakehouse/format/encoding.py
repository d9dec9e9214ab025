"""How rows become the bytes of a Parquet file.

Polars writes every type, on all cores. PyArrow takes one core for a file, but can give each column
its own encoding. That makes a large file smaller by enough to afford short pages and LZ4, with
which both scans and lookups are faster.
"""

from base64 import b64encode
from functools import cache
from typing import IO, Any

import polars as pl
import pyarrow as pa

from lakehouse.format.datafile import Content
from lakehouse.format.field_ids import with_ids

ROW_GROUP_ROWS = 32_768  # At most.
_SMALLEST_ROW_GROUP = 8_192
_PAGE_BYTES = 256 * 1024  # Smaller pages speed lookups up, but make files larger.

_TUNED_FROM_ROWS = 65_536
_TUNED_ROW_GROUP = 16_384
_TUNED_PAGE_ROWS = 2_048
_ARROW_CAN_TUNE = int(pa.__version__.split(".")[0]) >= 23  # Flink holds it to an older one.
_INTEGERS = {
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Date, pl.Datetime, pl.Time),
}
_TUNABLE = {*_INTEGERS, pl.Decimal, pl.Boolean, pl.Float32, pl.Float64, pl.String, pl.Binary}
_DIGITS_IN_64_BITS = 18
_WIDEST_DELTA = 2**48  # Wider ones, as between hashes, take long to pack and save nothing.
# A dictionary pays if each value comes this many times in a row group, on average.
_REPEATS_OF_INTEGER, _REPEATS_OF_OTHER = 16, 2


def can_tune(content: Content) -> bool:
    return (
        _ARROW_CAN_TUNE
        and content.codec is None
        and content.rows.height >= _TUNED_FROM_ROWS
        and all(type(dtype) in _TUNABLE for dtype in content.rows.dtypes)
    )


def write_uniform(content: Content, sink: IO[bytes]) -> None:
    rows = content.rows
    try:
        rows.write_parquet(
            sink,
            compression=content.codec or "snappy",
            compression_level=1 if content.codec == "zstd" else None,
            row_group_size=min(max((rows.height + 1) // 2, _SMALLEST_ROW_GROUP), ROW_GROUP_ROWS),
            data_page_size=_PAGE_BYTES,
            arrow_schema=_arrow_schema(content),
        )
    except pl.exceptions.ComputeError as error:
        # Polars words a full disk as if a file were damaged.
        if cause := str(error).partition("underlying IO error: ")[2]:
            raise OSError(cause) from None
        raise


def write_tuned(content: Content, sink: IO[bytes]) -> None:
    import pyarrow.parquet as pq  # Slow to import, and small writes never get here.

    sample, labelled = content.rows.head(_TUNED_ROW_GROUP), _arrow_schema(content)
    repeated = [column.name for column in sample if _repeats(column)]
    deltas = [c.name for c in sample if c.name not in repeated and _lie_close(c)]
    needed = {*content.definition.entry_columns, *content.definition.partitioning.columns}
    bounded = [c.name for c in sample if c.name in needed or not _is_scattered_text(c)]
    # One by one: a frame whose columns are chunked differently would first be copied.
    newest = pl.CompatLevel.newest()
    columns = [each.to_frame().to_arrow(compat_level=newest).column(0) for each in content.rows]
    schema = pa.schema(
        field.with_type(column.type).with_nullable(column.null_count > 0)
        for field, column in zip(labelled, columns, strict=True)
    )
    with pq.ParquetWriter(
        sink,
        schema,
        use_dictionary=repeated,
        column_encoding=dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        compression={name: "none" if name in deltas else "lz4" for name in schema.names},
        write_statistics=bounded,
        max_rows_per_page=_TUNED_PAGE_ROWS,
        write_batch_size=_TUNED_PAGE_ROWS,
        data_page_version="1.0",
        write_page_index=True,  # Keeps statistics out of the page headers.
        store_decimal_as_integer=True,
        store_schema=False,
    ) as writer:
        writer.add_key_value_metadata({"ARROW:schema": b64encode(labelled.serialize())})
        writer.write_table(pa.table(columns, schema=schema), _TUNED_ROW_GROUP)


def _is_integer(dtype: pl.DataType) -> bool:
    """Whether Parquet stores it as one."""
    if isinstance(dtype, pl.Decimal):
        return (dtype.precision or 38) <= _DIGITS_IN_64_BITS
    return type(dtype) in _INTEGERS


def _repeats(sample: pl.Series) -> bool:
    times = _REPEATS_OF_INTEGER if _is_integer(sample.dtype) else _REPEATS_OF_OTHER
    return sample.n_unique() * times <= len(sample)


def _lie_close(sample: pl.Series) -> bool:
    if not _is_integer(sample.dtype):
        return False
    low, high = _ends(sample.to_physical(), 0)
    return bool(high - low < _WIDEST_DELTA)


def _is_scattered_text(sample: pl.Series) -> bool:
    """Its bounds would hardly ever skip a row, and would add a tenth to the time of a load."""
    if sample.dtype != pl.String:
        return False
    low, high = _ends(sample.head(_TUNED_PAGE_ROWS), "")
    return bool(low[:1] != high[:1])


def _ends(values: pl.Series, none: Any) -> tuple[Any, Any]:
    return values.min() or none, values.max() or none


def _arrow_schema(content: Content) -> Any:
    rows, schema = content.rows, content.definition.schema
    ids = tuple(schema[name].id if name in schema else None for name in rows.columns)
    return _with_field_ids(tuple(rows.schema.items()), ids)


@cache
def _with_field_ids(types: tuple[tuple[str, pl.DataType], ...], ids: tuple[int | None, ...]) -> Any:
    try:
        # The schema goes into the footer, and PyIceberg fails on Arrow's view types.
        plain = pl.Schema(types).to_arrow(compat_level=pl.CompatLevel.oldest())
    except pa.ArrowInvalid:
        return None  # Arrow has no 128-bit integers, and only its schema can carry field ids.
    fields = zip(plain, ids, strict=True)
    return pa.schema(with_ids(each, id) if id else each for each, id in fields)

"""Bucket numbers: 32-bit Murmur3 over the bytes that the Iceberg specification names."""

import polars as pl
import polars_hash  # noqa: F401  Registers the `nchash` and `bytes` namespaces.

_MICROS_PER_UNIT = {"ms": (1000, 1), "us": (1, 1), "ns": (1, 1000)}


def bucket_numbers(values: pl.DataFrame, count: int) -> pl.Series:
    """Several columns hash as the concatenation of their hashes. Null hashes to 0."""
    hashes = [_hash(_bytes_of(column)).fill_null(0) for column in values]
    combined = hashes[0]
    if len(hashes) > 1:
        parts = [_bytes(each, "to_le") for each in hashes]
        combined = _hash(sum(parts[1:], parts[0]))
    return values.select((combined & 0x7FFFFFFF) % count).to_series()


def _hash(data: pl.Expr) -> pl.Expr:
    hashed: pl.Expr = data.nchash.murmur32(seed=0)  # type: ignore[attr-defined]
    return hashed


def _bytes(number: pl.Expr, order: str) -> pl.Expr:
    encoded: pl.Expr = getattr(number.bytes, order)()  # type: ignore[attr-defined]
    return encoded


def _bytes_of(values: pl.Series) -> pl.Expr:
    column, dtype = pl.col(values.name), values.dtype
    if isinstance(dtype, pl.Binary):
        return column
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return column.cast(pl.String)
    if isinstance(dtype, pl.Decimal):
        return _shortest_big_endian(column.to_physical())
    number = column.to_physical().cast(pl.Int64, wrap_numerical=True)
    if isinstance(dtype, pl.Datetime | pl.Duration | pl.Time):
        times, over = _MICROS_PER_UNIT[getattr(dtype, "time_unit", "ns")]
        number = number * times // over
    return _bytes(number, "to_le")


def _shortest_big_endian(number: pl.Expr) -> pl.Expr:
    halves = (number // pl.lit(2**64, pl.Int128), number)
    high, low = (_bytes(half.cast(pl.Int64, wrap_numerical=True), "to_be") for half in halves)
    magnitude = pl.when(number < 0).then(-1 - number).otherwise(number)
    return (high + low).bin.tail((128 - magnitude.bitwise_leading_zeros()) // 8 + 1)

"""Single values as exact text, for statistics, key bounds, range bounds and defaults."""

import base64
import io
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import polars as pl

from lakehouse.format.types import is_ordered

Text = str | None


def physical(values: pl.Series) -> pl.Series:
    """Times as integers: Python's own lack nanoseconds and end with the year 9999."""
    dtype = values.dtype
    return (
        values.cast(pl.Int32 if dtype == pl.Date else pl.Int64) if dtype.is_temporal() else values
    )


def to_text(value: Any) -> Text:
    """The text of one item of a `physical` series."""
    match value:
        case None:
            return None
        case bool():
            return "true" if value else "false"
        case bytes():
            return value.hex()
        case Decimal():
            return format(value, "f")
    return str(value)


def texts_of(values: pl.Series) -> list[Text]:
    return [to_text(value) for value in physical(values).to_list()]


def from_text(texts: pl.Series | Sequence[Text], dtype: pl.DataType) -> pl.Series:
    if not isinstance(texts, pl.Series):
        texts = pl.Series(texts, dtype=pl.String)
    if dtype.is_temporal():
        return texts.cast(pl.Int64).cast(dtype)
    if dtype == pl.Binary:
        return texts.str.decode("hex")
    if dtype == pl.Boolean:
        return texts == "true"
    return texts.cast(dtype)


def shown(value: pl.Series) -> str:
    """A one-item series, for a message."""
    if value.dtype in (pl.Date, pl.Datetime) and value.dt.year().has_nulls():
        return str(value.to_physical()[0])  # Null, or beyond the calendar.
    if value.dtype.is_temporal() and not value.has_nulls():
        return str(value.dt.to_string()[0])
    return (repr if isinstance(value[0], str | bytes) else str)(value[0])[:200]


def comparable(text: str, dtype: pl.DataType) -> Any:
    """A Python value that orders as the key value does."""
    if dtype.is_integer() or dtype.is_temporal():
        return int(text)
    return Decimal(text) if isinstance(dtype, pl.Decimal) else text


def encode_value(value: pl.Series) -> Text:
    """The text of a one-item series of any type."""
    if value.has_nulls():
        return None
    if is_ordered(value.dtype):
        return texts_of(value)[0]
    buffer = io.BytesIO()
    value.to_frame("value").write_ipc_stream(buffer)
    return base64.b64encode(buffer.getvalue()).decode()


def decode_value(text: Text, dtype: pl.DataType) -> pl.Series:
    if text is None:
        return pl.Series(dtype=dtype).clear(1)
    if is_ordered(dtype):
        return from_text([text], dtype)
    return pl.read_ipc_stream(base64.b64decode(text)).to_series()

"""Lists, structs and maps from JSON text."""

from bisect import bisect_left

import polars as pl

from lakehouse.connectors.files.cells import PolarsType
from lakehouse.connectors.files.spelling import Spelling
from lakehouse.connectors.files.values import convert, is_missing, missing


def parse_nested(cells: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """The values, and the position of the first cell that does not fit, if any."""
    cells = cells.set(missing(cells), None)
    values = _decode(cells, dtype)
    if values is not None:
        return values, pl.Series(dtype=pl.UInt32)
    first = bisect_left(
        range(len(cells)), True, key=lambda at: _decode(cells.head(at + 1), dtype) is None
    )
    return cells, pl.Series([first], dtype=pl.UInt32)


def infer_nested(cells: pl.Series) -> pl.DataType | None:
    """The type that holds all these values, if there is one."""
    try:
        return cells.str.json_decode(infer_schema_length=None).dtype
    except pl.exceptions.PolarsError:
        return None


def with_text_for_null(dtype: PolarsType) -> pl.DataType:
    """Give a type to what held only nulls or empty lists."""
    match dtype:
        case pl.List(inner=inner):
            return pl.List(with_text_for_null(inner))
        case pl.Struct(fields=fields):
            return pl.Struct({field.name: with_text_for_null(field.dtype) for field in fields})
    return pl.String() if dtype == pl.Null else dtype if isinstance(dtype, pl.DataType) else dtype()


def _decode(cells: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """None if anything would be lost. Polars itself drops unknown fields without a word."""
    try:
        texts = cells.str.json_decode(_with_text_leaves(dtype))
        if "Struct" in str(dtype) and not _has_fields(dtype, infer_nested(cells)):
            return None
        value, lost = _convert(pl.first(), dtype)
        read = texts.to_frame().select(value.alias("value"), lost.alias("lost"))
    except pl.exceptions.PolarsError:
        return None
    return None if read.height != len(cells) or read["lost"].any() else read["value"]


def _with_text_leaves(dtype: PolarsType) -> pl.DataType:
    match dtype:
        case pl.List(inner=inner) | pl.Array(inner=inner):
            return pl.List(_with_text_leaves(inner))
        case pl.Map(value=value):
            return pl.Map(pl.String, _with_text_leaves(value))
        case pl.Struct(fields=fields):
            return pl.Struct({field.name: _with_text_leaves(field.dtype) for field in fields})
    return pl.String()


def _has_fields(dtype: PolarsType, found: PolarsType | None) -> bool:
    match dtype, found:
        case pl.List(inner=inner) | pl.Array(inner=inner), pl.List(inner=found_inner):
            return _has_fields(inner, found_inner)
        case pl.Map(value=value), pl.Struct(fields=entries):
            return all(_has_fields(value, entry.dtype) for entry in entries)
        case pl.Struct(), pl.Struct(fields=fields):
            known = dtype.to_schema()
            return all(f.name in known and _has_fields(known[f.name], f.dtype) for f in fields)
    return found is not None


def _convert(text: pl.Expr, dtype: PolarsType) -> tuple[pl.Expr, pl.Expr]:
    """The value with its leaves converted, and whether any leaf did not fit."""
    match dtype:
        case pl.List(inner=inner) | pl.Array(inner=inner):
            item, lost = _convert(pl.element(), inner)
            return text.list.eval(item).cast(dtype), text.list.eval(lost).list.any()
        case pl.Map(key=key, value=value):
            entry = pl.Struct({"key": key, "value": value})
            entries, lost = _convert(text.map.entries(), pl.List(entry))
            return entries.list.to_map(), lost
        case pl.Struct(fields=fields):
            members = [_convert(text.struct[at], field.dtype) for at, field in enumerate(fields)]
            whole = pl.struct(
                member.alias(field.name) for field, (member, _) in zip(fields, members, strict=True)
            )
            lost = pl.any_horizontal(lost for _, lost in members)
            return pl.when(text.is_not_null()).then(whole), lost
    leaf = convert(text, dtype, Spelling())
    return leaf, leaf.is_null() & ~is_missing(text)

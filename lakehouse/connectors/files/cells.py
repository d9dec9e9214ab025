"""How values are spelled as text. `values.py` reads each of these spellings back."""

import polars as pl
from polars.datatypes import DataTypeClass

PolarsType = pl.DataType | DataTypeClass

# What a spreadsheet runs as a formula, after any apostrophes that already guard it.
_FORMULA = r"^'*(?:[\t\r\n]|\s*[=+\-@])"
_SIGNED_NUMBER = r"^[+-][0-9]+(?:\.[0-9]+)?$"

# In a text column these stay text: NA may be Namibia.
LOOKS_MISSING = ("NA", "N/A", "NULL", "\\N")


def columns(schema: pl.Schema) -> list[tuple[str, pl.Expr, pl.DataType]]:
    """Each column by position, since `pl.col` takes names such as `*` and `^a$` for patterns."""
    return [(name, pl.nth(at), dtype) for at, (name, dtype) in enumerate(schema.items())]


def is_text(dtype: PolarsType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def as_json_value(value: pl.Expr, dtype: PolarsType) -> pl.Expr:
    """Spell out what JSON has no type for, at any depth: bytes in hex, times in ISO 8601."""
    match dtype:
        case pl.Binary():
            return value.bin.encode("hex")
        case pl.Duration() | pl.Time():
            return value.dt.to_string("iso")
        case pl.Datetime(time_zone=zone):
            return value.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if zone else ""))
        case pl.Array(inner=inner):
            return as_json_value(value.arr.to_list(), pl.List(inner))
        case pl.List(inner=inner):
            return value.list.eval(as_json_value(pl.element(), inner))
        case pl.Map(key=key, value=item):
            entry = pl.element().struct
            return (
                value.map.entries()
                .list.eval(
                    pl.struct(
                        as_cell(entry["key"], key).cast(pl.String).alias("key"),
                        as_json_value(entry["value"], item).alias("value"),
                    )
                )
                .list.to_map()
            )
        case pl.Struct(fields=fields) if fields:
            members = (
                as_json_value(value.struct[at], field.dtype).alias(field.name)
                for at, field in enumerate(fields)
            )
            return pl.when(value.is_not_null()).then(pl.struct(members))
    return value


def as_cell(value: pl.Expr, dtype: PolarsType) -> pl.Expr:
    """A value that fits one CSV cell: nested values become JSON."""
    plain = as_json_value(value, dtype)
    if not dtype.is_nested():
        return plain
    wrapped = pl.struct(plain.alias("v")).struct.json_encode()
    return pl.when(value.is_not_null()).then(wrapped.str.slice(len('{"v":')).str.head(-1))


def as_text(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Every column as strings, for people to read."""
    return rows.select(
        as_cell(value, dtype).cast(pl.String).alias(name)
        for name, value, dtype in columns(rows.collect_schema())
    )


def may_be_untidy(text: pl.Expr) -> pl.Expr:
    """A quick test that holds, among others, for a guarded formula and for spaces at an edge."""
    return (text < "(") | ends_in_space(text)


def ends_in_space(text: pl.Expr) -> pl.Expr:
    """In a third of the time of `ends_with`. Null for empty text."""
    return text.cast(pl.Binary).bin.get(-1, null_on_oob=True) == ord(" ")


def guard_formula(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run. `unguard_formula` undoes it."""
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return pl.when(runs).then("'" + text).otherwise(text)


def unguard_formula(text: pl.Expr) -> pl.Expr:
    guarded = text.str.starts_with("'") & text.str.contains(_FORMULA)
    return pl.when(guarded).then(text.str.slice(1)).otherwise(text)

"""CAST, and the casts that Spark applies unasked."""

from collections.abc import Sequence

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.values import text
from lakehouse.sql.values import types as t
from lakehouse.sql.values.stage import Stage, Value, literal
from lakehouse.sql.values.zones import instant, wall_clock

MICROS_PER_SECOND = 1_000_000
# Polars' calendar ends near the year 262,000, and panics beyond.
MAX_DAYS = 90_000_000


def cast(stage: Stage, value: Value, target: pl.DataType, context: str = "") -> Value:
    source, zone = value.dtype, stage.clock.zone
    if source == target:
        return value
    if source == t.NULL:
        return literal(None, target)
    result = Value(convert(value.expr, source, target, zone), target).folded()
    if _can_fail(source, target):
        if source == t.STRING:
            result = Value(stage.bind(result.expr), target)
        shown, culprit = name_in_message(value)
        stage.fail(
            f"Cannot cast {shown} from {t.type_name(source)} to {t.type_name(target)}{context}: "
            "it is malformed or out of range",
            _lost(value.expr, result.expr, source, target),
            culprit=culprit,
        )
    return result


def name_in_message(value: Value) -> tuple[str, pl.Expr | None]:
    """The words for a value in a fault's message, and the fault's culprit."""
    if value.dtype.is_nested() or value.dtype in (t.BINARY, pl.Duration):
        return "a value", None
    return "'{}'", value.expr


def unify(stage: Stage, values: Sequence[Value], construct: str) -> list[Value]:
    dtype = t.common_type((value.dtype for value in values), construct)
    return [cast(stage, value, dtype) for value in values]


def coerce(stage: Stage, value: Value, target: pl.DataType, construct: str) -> Value:
    """The value as an argument of the given type."""
    if not is_implicit(value.dtype, target):
        raise DefinitionError(
            f"{construct} needs {t.type_name(target)}, not {t.type_name(value.dtype)}"
        )
    return cast(stage, value, target)


def is_implicit(source: pl.DataType, target: pl.DataType) -> bool:
    if source in (target, t.NULL):
        return True
    if source.is_nested() or target.is_nested():
        return t.same_shape(source, target) and all(
            map(is_implicit, t.parts_of(source), t.parts_of(target))
        )
    return (
        t.STRING in (source, target)
        or (source.is_numeric() and target.is_numeric())
        or (t.is_datetime(source) and t.is_datetime(target))
        or (source == pl.Duration and target == pl.Duration)
    )


def _can_fail(source: pl.DataType, target: pl.DataType) -> bool:
    if source in (target, t.NULL) or target in (t.STRING, t.BINARY):
        return False
    if source.is_nested():
        return any(map(_can_fail, t.parts_of(source), t.parts_of(target)))
    if source == t.STRING or getattr(target, "time_unit", "") == "ns":
        return True
    if source.is_integer() and target.is_integer():
        (low, high), (least, most) = t.bounds(source), t.bounds(target)
        return low < least or high > most
    if isinstance(target, pl.Decimal) and (source.is_integer() or source.is_decimal()):
        exact = t.as_decimal(source)
        return t.whole_digits(exact) + (exact.scale > target.scale) > t.whole_digits(target)
    return target.is_integer() or target.is_decimal() or source.is_numeric() > target.is_numeric()


def _lost(before: pl.Expr, after: pl.Expr, source: pl.DataType, target: pl.DataType) -> pl.Expr:
    """Whether the conversion turned a value, at any depth, into null."""
    if source.is_nested():
        return _count(after, target) < _count(before, source)
    return after.is_null() & before.is_not_null()


def _count(expr: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    parts = t.parts_of(dtype)
    if isinstance(dtype, pl.Struct):
        return pl.sum_horizontal(_count(expr.struct[i], part) for i, part in enumerate(parts))
    if isinstance(dtype, pl.Map):
        return _count(expr.map.entries(), pl.List(t.entry_type(dtype)))
    if parts:
        return expr.list.eval(_count(pl.element(), parts[0])).list.sum().fill_null(0)
    return expr.is_not_null().cast(t.BIGINT)


def convert(expr: pl.Expr, source: pl.DataType, target: pl.DataType, zone: str) -> pl.Expr:
    """The cast, null where it fails."""
    converted: pl.Expr | None = None
    if source == target:
        converted = expr
    elif source == t.NULL or target == t.computable(source):
        converted = expr.cast(target, strict=False)
    elif source != t.computable(source):
        usual = t.computable(source)
        converted = convert(expr.cast(usual, strict=False), usual, target, zone)
    elif target == t.STRING:
        converted = text.write(expr, source, zone)
    elif source == t.STRING:
        converted = text.read(expr, target, zone)
    elif t.same_shape(source, target):
        converted = _convert_nested(expr, source, target, zone)
    elif source.is_temporal() or target.is_temporal():
        converted = _convert_time(expr, source, target, zone)
    elif all(dtype.is_numeric() or dtype == t.BOOLEAN for dtype in (source, target)):
        converted = _convert_number(expr, source, target)
    if converted is None:
        raise DefinitionError(
            f"A cast from {t.type_name(source)} to {t.type_name(target)} is not supported"
        )
    return converted


def _convert_nested(expr: pl.Expr, source: pl.DataType, target: pl.DataType, zone: str) -> pl.Expr:
    parts = list(zip(t.parts_of(source), t.parts_of(target), strict=True))
    if isinstance(target, pl.Struct):
        fields = (
            convert(expr.struct[index], *parts[index], zone).alias(field.name)
            for index, field in enumerate(target.fields)
        )
        return pl.when(expr.is_not_null()).then(pl.struct(fields))
    if isinstance(target, pl.Map):
        entry = convert(pl.element(), t.entry_type(source), t.entry_type(target), zone)
        entries = expr.map.entries().list.eval(entry)
        keyed = entries.list.filter(pl.element().struct[0].is_not_null()).list.to_map()
        return pl.when(keyed.map.len() == expr.map.len()).then(keyed)
    return expr.list.eval(convert(pl.element(), *parts[0], zone))


def _convert_number(expr: pl.Expr, source: pl.DataType, target: pl.DataType) -> pl.Expr | None:
    if target == t.BOOLEAN:
        return expr != 0
    if isinstance(target, pl.Decimal):
        if source.is_float():
            # Spark rounds the shortest digits that identify the double, not its exact value.
            return text.read(expr.cast(t.DOUBLE).cast(t.STRING), target, "UTC")
        if source == t.BOOLEAN:
            expr = expr.cast(t.TINYINT)
        elif isinstance(source, pl.Decimal) and source.scale > target.scale:
            expr = expr.round(target.scale, mode="half_away_from_zero")
    elif isinstance(source, pl.Decimal) and target.is_integer():
        expr = expr.truncate(0)
    elif isinstance(source, pl.Decimal) and source.precision > 15:
        # Polars divides the unscaled value, which rounds twice when a double cannot hold that.
        expr = expr.cast(t.STRING)
    return expr.cast(target, strict=False)


def _convert_time(
    expr: pl.Expr, source: pl.DataType, target: pl.DataType, zone: str
) -> pl.Expr | None:
    if source == pl.Duration and target == pl.Duration:
        return expr.cast(target, strict=False)
    if t.is_instant(source) and target.is_numeric():
        micros = expr.dt.epoch("us")
        if target.is_integer():
            return (micros // MICROS_PER_SECOND).cast(target, strict=False)
        seconds = pl.Decimal(t.MAX_PRECISION, 6)
        return _convert_number(micros.cast(pl.Int128).reinterpret(dtype=seconds), seconds, target)
    if source.is_numeric() and t.is_instant(target):
        in_range = expr.cast(t.DOUBLE).abs() < MAX_DAYS * 86_400
        seconds_given = pl.when(in_range).then(expr.cast(t.BIGINT) if source.is_integer() else expr)
        micros = seconds_given * MICROS_PER_SECOND
        whole = micros.truncate(0) if source.is_decimal() else micros
        return whole.cast(t.BIGINT, strict=False).cast(t.TIMESTAMP).cast(target)
    if not (t.is_datetime(source) and t.is_datetime(target)):
        return None
    if t.is_instant(source) and not t.is_instant(target):
        expr = wall_clock(expr, zone)
    elif t.is_instant(target) and not t.is_instant(source):
        expr = instant(expr.cast(t.TIMESTAMP_NTZ) if source == t.DATE else expr, zone)
    return expr.cast(target, strict=False)

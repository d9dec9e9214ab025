"""Functions that build and take apart arrays, maps and structs."""

from collections.abc import Sequence

import polars as pl

from lakehouse.errors import DefinitionError
from lakehouse.sql.functions.registry import Call, function
from lakehouse.sql.functions.strings import join, slice_bounds
from lakehouse.sql.refusals import MAX_LENGTH, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import cast, unify
from lakehouse.sql.values.comparisons import extreme
from lakehouse.sql.values.stage import Value, literal


def element_type(call: Call, array: Value) -> pl.DataType:
    if array.dtype != pl.List:
        raise DefinitionError(f"{call.name} needs an array, not {t.type_name(array.dtype)}")
    return t.parts_of(array.dtype)[0]


def entries(call: Call, mapping: Value) -> Value:
    if mapping.dtype != pl.Map:
        raise DefinitionError(f"{call.name} needs a map, not {t.type_name(mapping.dtype)}")
    return Value(mapping.expr.map.entries(), pl.List(t.entry_type(mapping.dtype)))


def struct(fields: Sequence[tuple[str, Value]]) -> Value:
    dtype = t.struct_of([(name, value.dtype) for name, value in fields])
    return Value(pl.struct(value.expr.alias(name) for name, value in fields), dtype)


def field(value: Value, name: str) -> Value:
    """`value.name`, of a struct or of each struct in an array."""
    if value.dtype == pl.List:
        inner = field(Value(pl.element(), t.parts_of(value.dtype)[0]), name)
        return Value(value.expr.list.eval(inner.expr), pl.List(inner.dtype))
    if value.dtype == pl.Map and t.parts_of(value.dtype)[0] == t.STRING:
        return Value(value.expr.map.get(pl.lit(name)), t.parts_of(value.dtype)[1])
    if isinstance(value.dtype, pl.Struct):
        for index, (known, dtype) in enumerate(t.fields_of(value.dtype).items()):
            if known.lower() == name.lower():
                return Value(value.expr.struct[index], dtype)
    raise DefinitionError(f"{t.type_name(value.dtype)} has no field {name!r}")


@function("[]", None, None)
def _subscript(call: Call, value: Value, key: Value) -> Value:
    if value.dtype == pl.Struct:
        return field(value, str(call.constant(key, "field name")))
    return _lookup(call, value, key, first=0)


@function("element_at", None, None)
def _element_at(call: Call, value: Value, key: Value) -> Value:
    return _lookup(call, value, key, first=1)


@function("try_element_at get", None, None)
def _try_element_at(call: Call, value: Value, key: Value) -> Value:
    first = 0 if call.name == "get" else 1
    if first and value.dtype == pl.List:
        call.stage.fail("try_element_at counts from 1, not 0", call.coerce(key, t.INT).expr == 0)
    return call.stage.attempt(lambda: _lookup(call, value, key, first))


def _lookup(call: Call, value: Value, key: Value, first: int) -> Value:
    if value.dtype == pl.Map:
        mapping, key = _with_key(call, value, key)
        return Value(mapping.expr.map.get(key.expr), t.parts_of(value.dtype)[1])
    dtype, index = element_type(call, value), call.coerce(key, t.BIGINT).expr
    size = value.expr.list.len().cast(t.BIGINT)
    offset = pl.when(index < 0).then(size + index).otherwise(index - 1) if first else index
    outside = ((offset < 0) | (offset >= size)) & size.is_not_null()
    call.stage.fail("The index {} is outside the array", outside, culprit=index)
    return Value(value.expr.list.get(offset, null_on_oob=True), dtype)


def _with_key(call: Call, mapping: Value, key: Value) -> tuple[Value, Value]:
    key_type, value_type = t.parts_of(t.parts_of(entries(call, mapping).dtype)[0])
    common = t.common_type((key_type, key.dtype), call.name)
    return cast(call.stage, mapping, pl.Map(common, value_type)), cast(call.stage, key, common)


def _with_element(call: Call, array: Value, element: Value) -> tuple[Value, Value]:
    common = t.common_type((element_type(call, array), element.dtype), call.name)
    return cast(call.stage, array, pl.List(common)), cast(call.stage, element, common)


@function("array", None, optional=1, more=True)
def _array(call: Call, *values: Value) -> Value:
    if not values:
        return literal([], pl.List(t.NULL))
    elements = unify(call.stage, values, call.name)
    return Value(pl.list(*(element.expr for element in elements)), pl.List(elements[0].dtype))


def _pairs(call: Call, values: Sequence[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
    if len(values) % 2:
        raise DefinitionError(f"{call.name} takes an even number of arguments")
    return values[::2], values[1::2]


@function("named_struct", None, more=True)
def _named_struct(call: Call, *values: Value) -> Value:
    pairs = zip(*_pairs(call, values), strict=True)
    return struct([(str(call.constant(name, "field name")), value) for name, value in pairs])


@function("map", None, optional=1, more=True)
def _map(call: Call, *values: Value) -> Value:
    if not values:
        dtype = pl.Map(t.STRING, t.NULL)
        return Value(literal([], pl.List(t.entry_type(dtype))).expr.list.to_map(), dtype)
    keys, items = (unify(call.stage, part, call.name) for part in _pairs(call, values))
    pairs = (struct([("key", k), ("value", v)]) for k, v in zip(keys, items, strict=True))
    return _map_from_entries(call, _array(call, *pairs))


@function("map_from_entries", None)
def _map_from_entries(call: Call, array: Value) -> Value:
    entry = element_type(call, array)
    if entry != pl.Struct or len(t.parts_of(entry)) != 2 or t.parts_of(entry)[0] == t.NULL:
        raise DefinitionError(f"{call.name} needs pairs of a key, not null, and a value")
    dtype, key = pl.Map(*t.parts_of(entry)), pl.element().struct[0]
    pairs = cast(call.stage, array, pl.List(t.entry_type(dtype))).expr
    mapping = pairs.list.filter(key.is_not_null()).list.to_map()
    call.stage.fail(
        "The keys of a map must differ and not be null", mapping.map.len() < pairs.list.len()
    )
    return Value(mapping, dtype)


@function("map_entries", None)
def _map_entries(call: Call, mapping: Value) -> Value:
    return entries(call, mapping)


@function("map_keys map_values", None)
def _map_side(call: Call, mapping: Value) -> Value:
    return field(entries(call, mapping), "key" if call.name == "map_keys" else "value")


@function("map_contains_key", None, None)
def _map_contains_key(call: Call, mapping: Value, key: Value) -> Value:
    mapping, key = _with_key(call, mapping, key)
    found = mapping.expr.map.contains_key(key.expr)
    return Value(pl.when(key.expr.is_not_null()).then(found), t.BOOLEAN)


@function("size cardinality array_size", None)
def _size(call: Call, value: Value) -> Value:
    array = entries(call, value) if value.dtype == pl.Map else value
    element_type(call, array)
    return Value(array.expr.list.len().cast(t.INT), t.INT)


@function("array_contains", None, None)
def _array_contains(call: Call, array: Value, element: Value) -> Value:
    array, element = _with_element(call, array, element)
    has_null = array.expr.list.drop_nulls().list.len() < array.expr.list.len()
    found = array.expr.list.contains(element.expr, nulls_equal=False)
    return Value(pl.when(found | ~has_null).then(found), t.BOOLEAN)


@function("array_append array_prepend", None, None)
def _array_add(call: Call, array: Value, element: Value) -> Value:
    array, element = _with_element(call, array, element)
    parts = [array.expr, pl.list(element.expr)]
    return Value(pl.concat_list(parts if call.name == "array_append" else parts[::-1]), array.dtype)


@function("array_distinct array_compact flatten", None)
def _array_tidy(call: Call, array: Value) -> Value:
    inner, items = element_type(call, array), array.expr.list
    if call.name == "array_distinct":
        return Value(items.unique(maintain_order=True), array.dtype)
    if call.name == "array_compact":
        return Value(items.drop_nulls(), array.dtype)
    element_type(call, Value(pl.element(), inner))
    whole = items.drop_nulls().list.len() == items.len()
    return Value(pl.when(whole).then(items.eval(pl.element().explode(empty_as_null=False))), inner)


@function("array_union", None, None)
def _array_union(call: Call, *arrays: Value) -> Value:
    left, right = unify(call.stage, arrays, call.name)
    element_type(call, left)
    return Value(pl.concat_list(left.expr, right.expr).list.unique(maintain_order=True), left.dtype)


@function("array_min array_max", None)
def _array_extreme(call: Call, array: Value) -> Value:
    dtype = element_type(call, array)
    return Value(array.expr.list.agg(extreme(pl.element(), dtype, call.name == "array_max")), dtype)


@function("sort_array", None, t.BOOLEAN, optional=1)
def _sort_array(call: Call, array: Value, ascending: Value | None = None) -> Value:
    element_type(call, array)
    down = ascending is not None and not call.constant(ascending, "direction")
    return Value(array.expr.list.sort(descending=down, nulls_last=down), array.dtype)


@function("array_sort", None)
def _array_sort(call: Call, array: Value) -> Value:
    element_type(call, array)
    return Value(array.expr.list.sort(nulls_last=True), array.dtype)


@function("array_join", pl.List(t.STRING), t.STRING, t.STRING, optional=1)
def _array_join(call: Call, array: Value, separator: Value, filler: Value | None = None) -> Value:
    texts = array.expr
    if filler is not None:
        texts = texts.list.eval(pl.element().fill_null(call.constant(filler, "text for null")))
    return Value(join(texts, separator.expr), t.STRING)


@function("slice", None, t.INT, t.INT)
def _slice(call: Call, array: Value, start: Value, count: Value) -> Value:
    element_type(call, array)
    invalid = (start.expr == 0) | (count.expr < 0)
    call.stage.fail("slice needs a start other than 0 and a length of 0 or more", invalid)
    size = array.expr.list.len().cast(t.BIGINT)
    offset, length = slice_bounds(size, start.expr, count.expr)
    kept = pl.when(size + start.expr < 0).then(0).otherwise(length).fill_null(0)
    part = array.expr.list.slice(offset.fill_null(0), kept)
    return Value(pl.when(length.is_not_null()).then(part), array.dtype)


@function("sequence", None, None, None, optional=1)
def _sequence(call: Call, *values: Value) -> Value:
    values = tuple(unify(call.stage, values, call.name))
    dtype = values[0].dtype
    if not dtype.is_integer():
        raise unsupported(f"sequence of {t.type_name(dtype)}")
    start, stop, *given = (value.expr.cast(pl.Int128) for value in values)
    step = given[0] if given else pl.when(stop < start).then(-1).otherwise(1)
    steps = pl.when(start == stop).then(0).otherwise((stop - start) // step)
    invalid = ((step == 0) & (start != stop)) | ~steps.is_between(0, MAX_LENGTH - 1)
    call.stage.fail(f"sequence must reach its end within {MAX_LENGTH:,} steps", invalid)
    first = pl.when(~invalid).then(start.cast(t.BIGINT))
    stride = pl.when(step == 0).then(1).otherwise(step).cast(t.BIGINT)
    numbers = pl.int_ranges(
        first, (start + steps * step).cast(t.BIGINT, strict=False) + stride.sign(), stride
    )
    return Value(numbers.cast(pl.List(dtype)), pl.List(dtype))

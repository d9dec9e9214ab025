"""String functions. Positions count characters from 1."""

import hashlib
from collections.abc import Callable
from functools import reduce

import polars as pl
import pyarrow.compute as pc

from lakehouse.sql.functions.registry import Call, check_count, define, function
from lakehouse.sql.refusals import MAX_LENGTH, unsupported
from lakehouse.sql.values import types as t
from lakehouse.sql.values.casts import unify
from lakehouse.sql.values.stage import Value, batched, is_constant

S = t.STRING
_SPACE = pl.lit(" ")


def _length(text: pl.Expr) -> pl.Expr:
    return text.str.len_chars().cast(t.BIGINT)


def slice_bounds(size: pl.Expr, position: pl.Expr, count: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """The offset and length for a position from 1, or from the end if it is negative."""
    position = position.cast(t.BIGINT)
    start = pl.when(position < 0).then(size + position).otherwise((position - 1).clip(0))
    return start.clip(0), (start + count - start.clip(0)).clip(0)


def _substring(text: pl.Expr, position: pl.Expr, count: pl.Expr | None = None) -> pl.Expr:
    count = pl.lit(2**31 - 1, t.BIGINT) if count is None else count
    offset, length = slice_bounds(_length(text), position, count)
    return pl.when(length.is_not_null()).then(text.str.slice(offset, length))


def _locate(part: pl.Expr, text: pl.Expr, start: pl.Expr | None = None) -> pl.Expr:
    start = pl.lit(1) if start is None else start.fill_null(0)
    rest = text.str.slice((start - 1).clip(0))
    before = _split(rest, part).list.first()
    position = (
        pl.when(start < 1)
        .then(0)
        .when(part == "")
        .then(1)
        .when(rest.str.contains(part, literal=True))
        .then(_length(before) + start)
        .otherwise(0)
    )
    return pl.when(text.is_not_null() & part.is_not_null()).then(position)


def join(texts: pl.Expr, separator: pl.Expr) -> pl.Expr:
    """The texts other than null, with the separator between them."""
    if is_constant(separator):
        return texts.list.join(separator)
    # Given one list for all rows, Polars would use the first row's separator for all.
    return batched(lambda lists, separators: lists.list.join(separators), S, texts, separator)


def _replace(text: pl.Expr, old: pl.Expr, new: pl.Expr | None = None) -> pl.Expr:
    new = pl.lit("") if new is None else new
    return join(_split(text, old), new)


def _split(text: pl.Expr, separator: pl.Expr) -> pl.Expr:
    """The parts between separators. An empty separator is found nowhere."""
    whole = pl.when(text.is_not_null()).then(pl.list(text))
    return (
        pl.when((separator == "") | (text == "")).then(whole).otherwise(text.str.split(separator))
    )


def _substring_index(text: pl.Expr, separator: pl.Expr, count: pl.Expr) -> pl.Expr:
    parts, size = _split(text, separator), count.cast(t.BIGINT).abs().fill_null(0)
    kept = (
        pl.when(count > 0).then(parts.list.head(size)).when(count <= 0).then(parts.list.tail(size))
    )
    joined = join(kept, separator)
    return pl.when(separator == "").then(joined.str.head(0)).otherwise(joined)


def _initcap(text: pl.Expr) -> pl.Expr:
    word = pl.element()
    capital = word.str.head(1).str.to_uppercase() + word.str.slice(1).str.to_lowercase()
    return _split(text, _SPACE).list.eval(capital).list.join(" ")


def _trimmer(strip: str) -> Callable[..., pl.Expr]:
    def trim(text: pl.Expr, characters: pl.Expr = _SPACE) -> pl.Expr:
        return pl.when(characters.is_not_null()).then(getattr(text.str, strip)(characters))

    return trim


define("upper ucase", [S], S, lambda s: s.str.to_uppercase())
define("lower lcase", [S], S, lambda s: s.str.to_lowercase())
define("initcap", [S], S, _initcap)
define("substring substr", [S, t.INT, t.INT], S, _substring, optional=1)
define("substring_index", [S, S, t.INT], S, _substring_index)
define("left", [S, t.INT], S, lambda s, n: _substring(s, pl.lit(1), n))
define("right", [S, t.INT], S, lambda s, n: _substring(s, -n.clip(0), n).str.tail(n.clip(0)))
define("locate position", [S, S, t.INT], t.INT, _locate, optional=1)
define("instr", [S, S], t.INT, lambda s, part: _locate(part, s))
define("replace", [S, S, S], S, _replace, optional=1)
define("trim btrim", [S, S], S, _trimmer("strip_chars"), optional=1)
define("ltrim", [S], S, _trimmer("strip_chars_start"))
define("rtrim", [S], S, _trimmer("strip_chars_end"))
# The forms of TRIM(LEADING ... FROM ...), under names that no call can spell.
define("trim:leading", [S, S], S, _trimmer("strip_chars_start"), optional=1)
define("trim:trailing", [S, S], S, _trimmer("strip_chars_end"), optional=1)
define("startswith", [S, S], t.BOOLEAN, lambda s, part: s.str.starts_with(part))
define("endswith", [S, S], t.BOOLEAN, lambda s, part: s.str.ends_with(part))
define("contains", [S, S], t.BOOLEAN, lambda s, part: s.str.contains(part, literal=True))
define("octet_length", [t.BINARY], t.INT, lambda b: b.bin.size())


@function("length len char_length character_length", None)
def _length_of(call: Call, value: Value) -> Value:
    binary = value.dtype == t.BINARY
    size = value.expr.bin.size() if binary else _length(call.coerce(value, S).expr)
    return Value(size.cast(t.INT), t.INT)


@function("concat", None, optional=1, more=True)
def _concat(call: Call, *values: Value) -> Value:
    if any(value.dtype == pl.List for value in values):
        arrays = unify(call.stage, values, call.name)
        return Value(pl.concat_list(array.expr for array in arrays), arrays[0].dtype)
    if values and all(value.dtype == t.BINARY for value in values):
        return Value(reduce(pl.Expr.add, (value.expr for value in values)), t.BINARY)
    return Value(pl.concat_str(pl.lit(""), *(call.coerce(v, S).expr for v in values)), S)


@function("concat_ws", S, None, more=True)
def _concat_ws(call: Call, separator: Value, *values: Value) -> Value:
    parts = (
        call.coerce(value, pl.List(S)).expr.fill_null([])
        if value.dtype == pl.List
        else pl.list(call.coerce(value, S).expr)
        for value in values
    )
    return Value(join(pl.concat_list(parts), separator.expr), S)


@function("reverse", None)
def _reverse(call: Call, value: Value) -> Value:
    if value.dtype == pl.List:
        return Value(value.expr.list.reverse(), value.dtype)
    # Polars keeps a letter and its accents together, and Spark reverses code points.
    characters = call.coerce(value, S).expr.str.extract_all("(?s).")
    return Value(characters.list.reverse().list.join(""), S)


def _repeated(call: Call, text: pl.Expr, times: pl.Expr) -> pl.Expr:
    times = times.cast(t.BIGINT).clip(0)
    too_long = _length(text).clip(1) * times > MAX_LENGTH
    call.stage.fail(f"The result of {call.name} is over {MAX_LENGTH:,} characters", too_long)
    return batched(
        lambda texts, counts: pl.Series(pc.binary_repeat(texts.to_arrow(), counts.to_arrow())),
        S,
        text,
        pl.when(~too_long).then(times),
    )


@function("repeat", S, t.INT)
def _repeat(call: Call, text: Value, times: Value) -> Value:
    return Value(_repeated(call, text.expr, times.expr), S)


@function("lpad rpad", S, t.INT, S, optional=1)
def _pad(call: Call, text: Value, length: Value, filler: Value | None = None) -> Value:
    size = length.expr.cast(t.BIGINT).clip(0)
    fill = _SPACE if filler is None else filler.expr
    missing = (size - _length(text.expr)).clip(0)
    padding = _repeated(call, fill, missing // _length(fill).clip(1) + 1).str.head(missing)
    kept = text.expr.str.head(size)
    return Value(padding + kept if call.name == "lpad" else kept + padding, S)


@function("split_part", S, S, t.INT)
def _split_part(call: Call, text: Value, separator: Value, position: Value) -> Value:
    n, parts = position.expr, _split(text.expr, separator.expr)
    call.stage.fail("split_part counts from 1, not 0", n == 0, parts.is_not_null())
    part = parts.list.get(pl.when(n > 0).then(n - 1).otherwise(n), null_on_oob=True).fill_null("")
    return Value(pl.when(parts.is_not_null() & n.is_not_null()).then(part), S)


@function("translate", S, S, S)
def _translate(call: Call, text: Value, old: Value, new: Value) -> Value:
    sources, targets = call.constant(old, "second argument"), call.constant(new, "third argument")
    mapping = {letter: targets[sources.index(letter) :][:1] for letter in sources}
    return Value(text.expr.str.replace_many(mapping) if mapping else text.expr, S)


@function("hex", None)
def _hex(call: Call, value: Value) -> Value:
    if value.dtype not in (S, t.BINARY, t.NULL):
        raise unsupported(f"hex of {t.type_name(value.dtype)}")
    return Value(value.expr.cast(t.BINARY).bin.encode("hex").str.to_uppercase(), S)


@function("md5 sha1 sha sha2", t.BINARY, t.INT, optional=1)
def _digest(call: Call, data: Value, bits: Value | None = None) -> Value:
    count = 2 if call.name == "sha2" else 1
    check_count(call.name, 1 if bits is None else 2, count, count)
    algorithm = "md5" if call.name == "md5" else "sha1"
    if bits is not None:
        algorithm = f"sha{call.constant(bits, 'length') or 256}"
        if algorithm not in ("sha224", "sha256", "sha384", "sha512"):
            raise unsupported(f"sha2 with the length {algorithm[3:]}")

    def digests(values: pl.Series) -> pl.Series:
        return values.map_elements(lambda raw: hashlib.new(algorithm, raw).hexdigest(), S)

    return Value(batched(digests, S, data.expr), S)

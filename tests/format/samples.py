"""Values of every type, extremes included, and ways to compare frames that hold them."""

from datetime import date, time
from decimal import Decimal

import fsspec
import polars as pl
from polars.testing import assert_frame_equal

from lakehouse.format import encoding, fileset
from lakehouse.read import settle

NAN, INF = float("nan"), float("inf")


def _integers(dtype, bits):
    low = -(2 ** (bits - 1)) if dtype().is_signed_integer() else 0
    high = low + 2**bits - 1
    return pl.Series([low, low + 1, 7, high - 1, high], dtype=dtype)


def _from_numbers(numbers, dtype):
    return pl.Series(numbers, dtype=pl.Int64).cast(dtype)


# Five distinct values of each, ascending.
KEYS = {
    "int8": _integers(pl.Int8, 8),
    "int32": _integers(pl.Int32, 32),
    "int64": _integers(pl.Int64, 64),
    "int128": _integers(pl.Int128, 128),
    "uint16": _integers(pl.UInt16, 16),
    "uint64": _integers(pl.UInt64, 64),
    "uint128": _integers(pl.UInt128, 128),
    "string": pl.Series(["", "\0", "a" * 100 + "b", "a" * 100 + "c", "\U0010ffff" * 40]),
    "binary": pl.Series([b"", b"\0", b"\0\0", b"\xff" * 70, b"\xff" * 71]),
    "date": pl.Series(
        [date.min, date(1969, 12, 31), date(1970, 1, 1), date(2024, 2, 29), date.max]
    ),
    "time": pl.Series([time.min, time(0, 0, 0, 1), time(1), time(12, 30), time.max]),
    "milliseconds": _from_numbers([-62135596800000, -1, 0, 1, 253402300799999], pl.Datetime("ms")),
    "nanoseconds": _from_numbers([-(2**63) + 1, -1, 0, 1, 2**63 - 1], pl.Datetime("ns")),
    # The middle two have the same wall clock, an hour apart.
    "zoned": _from_numbers(
        [-1, 0, 1729989000 * 10**6, 1729992600 * 10**6, 4102444800 * 10**6],
        pl.Datetime("us", "Europe/Berlin"),
    ),
    "duration": _from_numbers([-(2**62), -1, 0, 1, 2**62], pl.Duration("ns")),
    "decimal": pl.Series(
        [Decimal(text) for text in ("-999.99", "-0.01", "0", "9.5", "10")], dtype=pl.Decimal(5, 2)
    ),
    "wide_decimal": pl.Series(
        ["-" + "9" * 20 + "." + "9" * 18, "-1", "0", "0." + "0" * 17 + "1", "9" * 20]
    ).cast(pl.Decimal(38, 18)),
}
ORDERED = KEYS | {
    "boolean": pl.Series([False, False, True, True, True]),
    "float16": pl.Series([-INF, -0.5, 0.0, 65504.0, NAN], dtype=pl.Float16),
    "float32": pl.Series([-INF, 0.1, 3e38, INF, NAN], dtype=pl.Float32),
    "float64": pl.Series([-INF, -0.0, 5e-324, 1.7976931348623157e308, NAN]),
    "categorical": pl.Series(["", "B", "a", "b", "é"], dtype=pl.Categorical),
    "enum": pl.Series(list("zyxba"), dtype=pl.Enum(list("zyxba"))),
}
COLUMNS = ORDERED | {
    "null": pl.Series([None] * 5),
    "list": pl.Series([[], [None], [1, 2], [2, 1], [2**40]], dtype=pl.List(pl.Int64)),
    "float_lists": pl.Series(
        [[[]], [None], [[NAN]], [[1.0], []], []], dtype=pl.List(pl.List(pl.Float32))
    ),
    "enum_list": pl.Series(
        [["z"], [], ["a", None], ["a"], [None]], dtype=pl.List(pl.Enum(["z", "a"]))
    ),
    "array": pl.Series(
        [[1, 2], [None, None], [0, 0], [2, 1], [3, None]], dtype=pl.Array(pl.Int8, 2)
    ),
    "struct": pl.Series(
        [{"a": a, "b": b} for a, b in ((1, "x"), (None, None), (1, None), (None, "x"), (2, ""))],
        dtype=pl.Struct({"a": pl.Int32, "b": pl.String}),
    ),
    "deep": pl.Series(
        [
            {"items": [{"day": date(2024, 1, 1), "price": Decimal("1.50")}, None]},
            {"items": []},
            {"items": None},
            {"items": [{"day": None, "price": None}]},
            {"items": [None]},
        ],
        dtype=pl.Struct({"items": pl.List(pl.Struct({"day": pl.Date, "price": pl.Decimal(4, 2)}))}),
    ),
    "map": pl.Series(
        [{"a": 1}, {}, {"a": None}, {"a": 1, "b": 2}, {"": 0}], dtype=pl.Map(pl.String, pl.Int32)
    ),
}


def act_large(monkeypatch):
    """Gives a small table a large one's pending logs, checkpoints, steps and tuned files."""
    monkeypatch.setattr(encoding, "_TUNED_FROM_ROWS", 2)
    monkeypatch.setattr(settle, "STORED_PER_PENDING", 0)
    monkeypatch.setattr(settle, "ENTRIES_PER_STEP", 6)
    monkeypatch.setattr(fileset, "CHANGES_PER_CHECKPOINT", 1)


def assert_same_rows(actual, expected, key="id"):
    actual, expected = (each.lazy().collect().sort(key) for each in (actual, expected))
    assert_frame_equal(actual, expected, check_exact=True)


def rows_of(table, **options):
    return table.scan(**options).collect().sort(table.primary_key).rows()


def stored_files(location):
    """The size of every object under a table, by its path there."""
    fs, root = fsspec.url_to_fs(location.uri, use_listings_cache=False, **location.options)
    found = fs.find(root, detail=True)
    return {path.removeprefix(f"{root}/"): info["size"] for path, info in found.items()}

"""Each column type, with SQL literals and the values that the table must hold for them."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl


def same(*values):
    return {repr(value): value for value in values}


def decimals(*texts):
    return {text: Decimal(text) for text in texts}


def float32(*values):
    return {repr(value): float(np.float32(value)) for value in values}


def micros(count):
    return timedelta(microseconds=count)


WIDE = "9" * 35 + "." + "1" * 30
MANY_LABELS = ",".join(f"'v{n}'" for n in range(300))
FULL_SET = ",".join(f"'m{n}'" for n in range(64))
POINT = bytes.fromhex("000000000101000000000000000000f03f0000000000000040")
NAIVE, ZONED, SPAN = pl.Datetime("us"), pl.Datetime("us", "UTC"), pl.Duration("us")

COMMON = [
    ("TINYINT", pl.Int8, same(-128, 0, 127)),
    ("TINYINT UNSIGNED", pl.UInt8, same(255)),
    ("BOOLEAN", pl.Int8, same(0, 1, 2)),
    ("SMALLINT", pl.Int16, same(-32768, 32767)),
    ("SMALLINT UNSIGNED", pl.UInt16, same(65535)),
    ("MEDIUMINT", pl.Int32, same(-(2**23), -1, 2**23 - 1)),
    ("MEDIUMINT UNSIGNED", pl.UInt32, same(2**24 - 1)),
    ("YEAR", pl.Int16, same(0, 1901, 2155)),
    ("INT", pl.Int32, same(-(2**31), 2**31 - 1)),
    ("INT(8) ZEROFILL", pl.UInt32, same(12, 2**32 - 1)),
    ("BIGINT", pl.Int64, same(-(2**63), 2**63 - 1)),
    ("BIGINT UNSIGNED", pl.UInt64, same(0, 2**64 - 1)),
    ("FLOAT", pl.Float32, float32(1.2345678, -3e38, 1e-30, 16777217.0)),
    ("FLOAT(7,2)", pl.Float32, float32(0.1, 12345.67)),
    ("DOUBLE", pl.Float64, same(0.1 + 0.2, -1.7976931348623157e308, 5e-324)),
    ("DECIMAL", pl.Decimal(10, 0), decimals("0", "-9999999999")),
    ("DECIMAL(10,2) ZEROFILL", pl.Decimal(10, 2), decimals("1.50")),
    ("DECIMAL(5,5)", pl.Decimal(5, 5), decimals("-0.00001", "0.99999")),
    ("DECIMAL(38,11)", pl.Decimal(38, 11), decimals("-" + "9" * 27 + ".00000000001", "1000000000")),
    ("DECIMAL(65,30)", pl.String, {WIDE: WIDE, "-.5": "-0.5" + "0" * 29, "0": "0." + "0" * 30}),
    ("BIT(1)", pl.UInt64, same(0, 1)),
    ("BIT(13)", pl.UInt64, same(4097)),
    ("BIT(64)", pl.UInt64, same(2**64 - 1, 256)),
    (
        "DATE",
        pl.Date,
        {"'0001-01-01'": date.min, "'9999-12-31'": date.max, "'2024-02-29'": date(2024, 2, 29)}
        | dict.fromkeys(("'0000-00-00'", "'2020-00-10'", "'2020-01-00'", "'2023-02-31'")),
    ),
    ("DATETIME", NAIVE, {"'1000-01-02 03:04:05'": datetime(1000, 1, 2, 3, 4, 5), "0": None}),
    ("DATETIME(1)", NAIVE, {"'1969-12-31 23:59:59.9'": datetime(1970, 1, 1) - micros(100_000)}),
    ("DATETIME(6)", NAIVE, {"'9999-12-31 23:59:59.999999'": datetime.max}),
    # The server's zone is +05:30.
    ("TIMESTAMP NULL", ZONED, {"'2038-01-01 05:30'": datetime(2038, 1, 1, tzinfo=UTC), "0": None}),
    (
        "TIMESTAMP(3) NULL",
        ZONED,
        {"'2020-01-01 05:30:00.999'": datetime(2020, 1, 1, 0, 0, 0, 999_000, UTC)},
    ),
    ("TIME", SPAN, {"'-838:59:59'": -timedelta(hours=839, seconds=-1), "0": micros(0)}),
    ("TIME(2)", SPAN, {"'-00:00:00.01'": micros(-10_000), "'00:00:01.99'": micros(1_990_000)}),
    ("TIME(4)", SPAN, {"'-00:00:01.5001'": micros(-1_500_100)}),
    ("TIME(6)", SPAN, {"'-100:00:00.000001'": timedelta(hours=-100) - micros(1)}),
    ("CHAR(5)", pl.String, {"'a  '": "a", "''": ""}),
    ("CHAR(255)", pl.String, same("😀" * 255)),
    ("VARCHAR(10)", pl.String, {"'a '": "a ", "'\\0'": "\0", "''": ""}),
    ("POINT", pl.Binary, {"POINT(1, 2)": POINT}),
    ("VARCHAR(300) COLLATE utf8mb4_bin", pl.String, same("é" * 300)),
    ("VARCHAR(9) CHARSET latin1", pl.String, {"x'80e981'": "€é\x81", "'abc'": "abc"}),
    ("VARCHAR(9) CHARSET sjis", pl.String, same("日本語")),
    ("VARCHAR(9) CHARSET koi8r", pl.String, same("мир")),
    ("CHAR(9) CHARSET ucs2", pl.String, same("ab", "é")),
    ("TEXT CHARSET utf16", pl.String, same("a😀", "")),
    ("TINYTEXT", pl.String, same("x")),
    ("MEDIUMTEXT", pl.String, {"REPEAT('ü', 70000)": "ü" * 70000}),
    ("BINARY(4)", pl.Binary, {"x'61'": b"a\0\0\0", "x'00ff2020'": b"\0\xff  ", "''": bytes(4)}),
    ("VARBINARY(4) DEFAULT x'c027'", pl.Binary, {"x'ff00'": b"\xff\0"}),
    ("BLOB", pl.Binary, {"'abc'": b"abc", "''": b""}),
    ("LONGBLOB", pl.Binary, {"x'80'": b"\x80"}),
    ("ENUM('a','it''s','b\\\\c')", pl.String, {"2": "it's", "3": "b\\c", "'not a label'": ""}),
    ("ENUM('é','ü') CHARSET latin1", pl.String, same("ü")),
    ("ENUM('😀','😎') COLLATE utf8mb4_bin", pl.String, same("😎")),
    (f"ENUM({MANY_LABELS})", pl.String, same("v299")),
    ("SET('x','y','z')", pl.String, {"'z,x'": "x,z", "''": ""}),
    (f"SET({FULL_SET})", pl.String, same("m0,m63")),
]

_UUIDS = ("123e4567-e89b-12d3-a456-426655440000", "00000000-0000-4000-8000-000000000000")
_DOCUMENTS = (
    '{"a": [1, -70000, 4294967296, 18446744073709551615], "bb": {"c": null}, "é": "\\n\\u0001"}',
    "[1.0, 0.1, 1e15, 100000000000000.0, 1.5e300, 0.0000001, 1e-16, -0.0, true, false]",
    "null",
    '"text"',
    "[]",
)
ONLY = {
    "mariadb": [
        ("JSON", pl.String, same('{"b":1,  "a":2}')),
        ("UUID", pl.String, same(*_UUIDS)),
        ("INET6", pl.String, same("2001:db8::", "::ffff:192.0.2.1", "::")),
        ("INET4", pl.String, same("192.0.2.0")),
        ("TEXT COMPRESSED", pl.String, same("ab" * 500, "short", "")),
        ("VARCHAR(900) COMPRESSED CHARSET latin1", pl.String, same("é" * 900)),
        ("VARCHAR(9) COLLATE utf8mb4_uca1400_ai_ci", pl.String, same("é")),
        ("TEXT UNIQUE", pl.String, same("a hidden hash column follows")),
    ],
    "mysql": [
        ("JSON", pl.String, same(*_DOCUMENTS)),
        (
            "JSON",
            pl.String,
            {
                "JSON_ARRAY(1.50, DATE'2020-01-02', TIME'-100:00:01.5', x'cafe')": (
                    '[1.50, "2020-01-02", "-100:00:01.500000", "base64:type15:yv4="]'
                ),
                "JSON_ARRAY(TIMESTAMP'2020-01-02 03:04:05')": '["2020-01-02 03:04:05.000000"]',
                "JSON_OBJECT('k', REPEAT('x', 70000), 'n', 70000)": (
                    f'{{"k": "{"x" * 70000}", "n": 70000}}'
                ),
            },
        ),
        ("VECTOR(2)", pl.Binary, {"TO_VECTOR('[1, 2]')": np.float32([1, 2]).tobytes()}),
        ("VARCHAR(9) CHARSET latin2", pl.String, same("ř")),
    ],
}

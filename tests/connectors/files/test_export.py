import csv
import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lakehouse.connectors.files import export

FORMULAS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1"]
TEXTS = [*FORMULAS, "'=1", "''@", "'plain", "-5", "", None, " a ", "NA", 'a"b', "a,\r\nb", "x;=1"]
VALUES = {
    "*": (pl.Int8, -128),
    "^big$": (pl.UInt64, 2**64 - 1),
    "=name": (pl.Float64, 0.1 + 0.2),
    "single": (pl.Float32, 1.1),
    "flag": (pl.Boolean, False),
    "money": (pl.Decimal(38, 10), Decimal("-1234567890123456789.0123456789")),
    "bytes": (pl.Binary, b"\x00\xff"),
    "day": (pl.Date, date(1, 1, 1)),
    "naive": (pl.Datetime("ns"), 1_700_000_000_123_456_789),
    "zoned": (pl.Datetime("ms", "Asia/Kolkata"), datetime(2024, 1, 1, 0, 0, 0, 5000, tzinfo=UTC)),
    "clock": (pl.Time, time(1, 2, 3, 4)),
    "span": (pl.Duration("us"), timedelta(days=-2, microseconds=7)),
    "kind": (pl.Enum(["=a", "b"]), "=a"),
    "list": (pl.List(pl.Binary), [b"a", None]),
    "array": (pl.Array(pl.Int32, 2), [1, 2]),
    "struct": (pl.Struct({"at": pl.Date, "t": pl.String}), {"at": date(2024, 1, 1), "t": '"\n'}),
    "map": (pl.Map(pl.Int64, pl.List(pl.Float64)), {1: [0.5]}),
}


def written(write, rows, **options):
    file = io.BytesIO()
    write(rows.lazy(), file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("write", "name"),
    [(export.write_csv, "a.csv"), (export.write_json, "a.json"), (export.write_json_lines, "a")],
)
def test_every_type_and_text_reads_back_unchanged(read, write, name):
    nulls = [None] * (len(TEXTS) - 1)
    rows = pl.DataFrame(
        [
            pl.Series("id", range(len(TEXTS))),
            pl.Series("text", TEXTS),
            *(pl.Series(name, [value, *nulls], dtype) for name, (dtype, value) in VALUES.items()),
        ]
    )
    back = read(written(write, rows), name, rows.schema)
    assert back.schema == rows.schema
    assert back.equals(rows)


def test_no_csv_cell_starts_a_formula_and_numbers_stay_numbers():
    rows = pl.DataFrame({"=head": FORMULAS}).with_columns(n=-1.5)
    cells = list(csv.reader(io.StringIO(written(export.write_csv, rows).decode(), newline="")))
    assert cells == [["'=head", "n"], *([f"'{text}", "-1.5"] for text in FORMULAS)]


def test_raw_csv_gives_other_programs_the_exact_text():
    rows = pl.DataFrame({"text": TEXTS}).with_columns(n=pl.lit(1, pl.Int64))
    assert_frame_equal(pl.read_csv(written(export.write_csv, rows, guard_formulas=False)), rows)


@pytest.mark.parametrize("odd", ["=1", "b ", "x;y", "x\ty"])
def test_csv_is_the_same_whichever_batches_hold_odd_text(odd):
    days = [date(2024, 1, 31), None, date(2024, 1, 31), date(2024, 2, 1)]
    plain = pl.DataFrame({"text": ["a,b", 'c"d', None, "7"], "day": days})
    other = pl.DataFrame({"text": [odd], "day": [date(1, 1, 1)]})
    cell = "'=1" if odd == "=1" else f'"{odd}"'
    lines = '"a,b",2024-01-31\n"c""d",\n,2024-01-31\n7,2024-02-01\n'
    rows = pl.concat(each.lazy() for each in (plain, other, plain))
    assert written(export.write_csv, plain).decode() == f"text,day\n{lines}"
    assert (
        written(export.write_csv, rows).decode() == f"text,day\n{lines}{cell},0001-01-01\n{lines}"
    )


def test_no_rows_are_an_empty_array_or_a_header():
    rows = pl.DataFrame(schema={"id": pl.Int64})
    assert written(export.write_json, rows) == b"[]\n"
    assert written(export.write_csv, rows) == b"id\n"

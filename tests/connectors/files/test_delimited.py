import csv
import gzip
import io
import random
from datetime import date
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lakehouse.errors import DataError

CLEAN = 'id,name,qty,day\n007,"Lee, Zoë",1200,2024-01-31\n012,,,2024-02-03\n'
ROWS = pl.DataFrame(
    {
        "id": ["007", "012"],
        "name": ["Lee, Zoë", None],
        "qty": [1200, None],
        "day": [date(2024, 1, 31), date(2024, 2, 3)],
    }
)
SAME_ROWS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": "id;name;qty;day\n007;Lee, Zoë;1200;31.01.2024\n012;;;3.2.2024\n",
    "tabs": "id\tname\tqty\tday\n007\tLee, Zoë\t1200\t2024-01-31\n012\t\t\t2024-02-03\n",
    "empty rows": CLEAN.replace("\n012", "\n\n   \n,,,\n , , , \n,\n012") + "\n\n",
    "title": 'Orders, "all" of them\nid,4711\n\n' + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("\n012", "\nid,name,qty,day\n012"),
    "all quoted": '"id","name","qty","day"\n"007","Lee, Zoë","1200","2024-01-31"\n'
    '"012","","","2024-02-03"\n',
    "spaced": 'id, name, qty, day\n007, "Lee, Zoë", 1200, 2024-01-31\n012, , , 2024-02-03\n',
    "padded values": CLEAN.replace("007", " 007 ").replace("1200", " 1200 "),
    "NA": CLEAN.replace("012,,,", "012,,NA,"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-03", "03/02/2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-03", "2/3/2024"),
    "month names": CLEAN.replace("2024-01-31", "31 Jan 2024").replace(
        "2024-02-03", '"February 3, 2024"'
    ),
}


@pytest.mark.parametrize("schema", [(), ROWS.schema], ids=["new", "existing"])
@pytest.mark.parametrize("form", SAME_ROWS)
def test_files_as_people_save_them_give_the_clean_rows(read, form, schema):
    assert_frame_equal(read(SAME_ROWS[form], schema=schema), ROWS)


def test_header_matches_in_any_case_and_order(read):
    rows = read("QTY , Id\n5,007\n", schema=ROWS.schema)
    assert rows.to_dicts() == [{"id": "007", "qty": 5}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "013,cut", "line 4: 2 fields where the header has 4"),
        (CLEAN + "013,a,1,2024-01-01,x\n", "line 4: 5 fields"),
        (CLEAN + "\n\n,a,1,\n", "line 6: the key column 'id' has no value"),
        ('id,name,qty\n1,"two\nlines",1\n2,b,1.5\n', "line 4: '1.5' in column 'qty' does not fit"),
        ('id,name\n1,"open\n2,b\n', "line 2: a quoted value is not closed"),
        ('id,name\n1,a\n2,"cut', "line 3: a quoted value is not closed"),
        ('id,name\n1,"said "hi" twice"\n', "line 2: .* not doubled"),
        (CLEAN + "Total,,1200,\n", "line 4: 'Total' starts a row of totals"),
        ('id,name\n1,"a"b\n', "line 2: .* not doubled"),
        ('id,name\n1,"a,"b",c"\n', "line 2: .* not doubled"),
        ('id,name,qty\n1,"a,b",\n2,c\n', "line 3: 2 fields"),
        ("id,qty\n1,0x1F\n", "line 2: '0x1F' in column 'qty' does not fit"),
        ("id,day\n1,45306\n", "line 2: '45306' .* serial date"),
        ("id,day\n1,01/02/2024\n", "line 2: '01/02/2024' .* --date-order"),
        ("id;qty\n1;45.000\n", "line 2: '45.000' .* --decimal"),
        ("id,extra\n1,2\n", "line 1: the table has no column 'extra'"),
        ("id,qty,QTY\n1,2,3\n", "line 1: 'QTY' and another name"),
        ("id,qty,qty\n1,2,3\n", "line 1: two columns are named 'qty'"),
        (",id\n0,1\n", "line 2: column 1 holds '0' but has no name"),
        ("name,qty\na,1\n", "line 1: no header names the key column 'id'"),
        ("id,name\n1,a\n2,Zoë\n".encode("cp1252"), "line 3: the text is not utf-8"),
        ("id,name\n1,a\n".encode("utf-16"), "--encoding utf-16"),
        ("", "the file is empty"),
        ("\ufeff\n\n", "the file is empty"),
    ],
)
def test_a_refusal_names_file_line_and_cause(read, content, message):
    with pytest.raises(DataError, match=rf"in\.csv.*{message}"):
        read(content, schema=ROWS.schema)


def test_options_settle_what_is_ambiguous(read):
    content = "id;qty;day\n1;45.000;01/02/2024\n"
    assert read(content, decimal="comma", date_order="dmy").row(0) == (1, 45000, date(2024, 2, 1))
    assert read(content, decimal="point", date_order="mdy").row(0) == (1, 45.0, date(2024, 1, 2))


def test_one_value_proves_the_decimal_mark_of_the_file(read):
    assert read("id;qty;price\n1;1.200;1.234,5\n").row(0) == (1, 1200, 1234.5)
    assert read('id,qty,price\n1,"1,200","1,234.5"\n').row(0) == (1, 1200, 1234.5)


def test_na_in_text_stays_with_a_note_unless_declared_missing(staged, read):
    content = "id,country\n1,NO\n2,NA\n"
    assert read(content)["country"].to_list() == ["NO", "NA"]
    assert "line 3: 'NA' in column 'country' was kept" in staged(content).notes[0]
    assert read(content, null_values=("NA",))["country"].to_list() == ["NO", None]


def test_spaces_stay_if_the_file_quotes_them_or_on_request(staged, read):
    assert read('id,name\n1," a "\n2,""\n')["name"].to_list() == [" a ", ""]
    assert read("id,name\n1, a \n2,'=b\n", verbatim=True)["name"].to_list() == [" a ", "'=b"]
    assert "line 2: spaces around values were dropped" in staged("id,name\n1, a \n").notes[0]


def test_a_quote_inside_a_bare_value_is_text(read):
    assert read('id,name\n1,5" nail\n2,b\n')["name"].to_list() == ['5" nail', "b"]


def test_other_encodings_and_compression(read):
    assert_frame_equal(read(CLEAN.encode("utf-16"), encoding="utf-16"), ROWS)
    assert_frame_equal(read(gzip.compress(CLEAN.encode()), name="in.csv.gz"), ROWS)


def test_an_unusual_value_far_into_the_file_loses_no_row(read, small_blocks):
    lines = [f"{n},{'NA' if n == 700 else n}" for n in range(1000)]
    rows = read("id,qty\n" + "\n".join(lines), schema={"id": pl.Int64, "qty": pl.Int64})
    assert rows["id"].to_list() == list(range(1000))
    assert rows["qty"].is_null().arg_true().to_list() == [700]


@pytest.mark.parametrize("seed", range(10))
def test_line_breaks_in_values_survive_wherever_the_file_is_cut(read, small_blocks, seed):
    chance = random.Random(seed)
    pieces = ["a", "\n", "\n7,b\n", '"', ",", "\r\n"]
    texts = [
        "".join(chance.choices(pieces, k=3)) if chance.random() < 0.1 else "a" for _ in range(500)
    ]
    rows = pl.DataFrame({"id": range(500), "text": texts})
    assert_frame_equal(read(rows.write_csv(), schema=rows.schema), rows)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_csv_gives_the_rows_of_a_strict_parser_or_a_message(read, seed):
    chance = random.Random(seed)
    schema = dict.fromkeys(["id", "a", "b"], pl.String)
    for _ in range(60):
        cells = chance.choices(["x", "x^", "", '"y,z"', '"y""z"', '"y\r\nz"', '"y"'], k=6)
        text = "k,{},{}\nl,{},{}\r\nm,{},{}\n".format(*cells)
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(["", '"', '"x"', ",", "\n", "\r"]) + text[at + 1 :]
        try:
            expected = list(filter(any, csv.reader(io.StringIO(text, newline=""), strict=True)))
        except csv.Error:
            expected = [[]]
        try:
            rows = read("id,a,b\n" + text, schema=schema).fill_null("").rows()
        except DataError:
            assert any(len(row) != 3 or not row[0] for row in expected), text
        else:
            assert list(map(list, rows)) == expected, text


def test_text_that_starts_like_a_compressed_file_is_read(read):
    assert read("id,name\nx^2,a\n").rows() == [("x^2", "a")]


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("999, b ,1.5,2024-01-31", (999, "b", 1.5, date(2024, 1, 31))),
        ("999,'=b,NA,31.01.2024", (999, "=b", None, date(2024, 1, 31))),
        ('999,"NA",inf,', (999, "NA", float("inf"), None)),
        (",,,", (99, "a", 1.5, date(2024, 1, 31))),
        ("999,b,1e999,2024-01-31", "'1e999' in column 'price'"),
        ("999,b,1.5,01/02/2024", "--date-order"),
        ("999,b,1.5,24-01-02", "'24-01-02' in column 'day'"),
        ("999,b,1.5", "3 fields"),
    ],
)
@pytest.mark.parametrize("new", [True, False])
def test_a_late_row_is_read_as_carefully_as_the_first(read, small_blocks, line, outcome, new):
    schema = {"id": pl.Int64, "name": pl.String, "price": pl.Float64, "day": pl.Date}
    lines = ["id,name,price,day", *(f"{n},a,1.5,2024-01-31" for n in range(100)), line]
    reading = partial(read, "\n".join(lines), schema=() if new else schema)
    if isinstance(outcome, str):
        with pytest.raises(DataError, match=f"line 102: .*{outcome}"):
            reading()
    else:
        assert reading().row(-1) == outcome


def test_a_declared_null_in_quotes_is_text(read):
    rows = read('id,name\n1,NA\n2,"NA"\n', null_values=("NA",))
    assert rows["name"].to_list() == [None, "NA"]


def test_a_header_with_no_rows_is_no_error(staged):
    assert staged("id,name\n\n", schema=ROWS.schema).frames == ()


def test_a_row_over_the_limit_is_refused(read, small_blocks):
    with pytest.raises(DataError, match="a row is longer than"):
        read("id,name\n1,a\n2," + "x" * 4000 + "\n")


def test_rows_beyond_the_memory_limit_wait_on_disk(read, small_blocks, monkeypatch, tmp_path):
    monkeypatch.setattr("lakehouse.connectors.files.staging.MEMORY_BYTES", 2000)
    monkeypatch.setattr("lakehouse.connectors.files.staging.STREAM_FROM_BYTES", 1000)
    rows = read("id\n" + "\n".join(map(str, range(1000))))
    assert rows["id"].to_list() == list(range(1000))
    assert list(tmp_path.glob("*/rows.arrow"))

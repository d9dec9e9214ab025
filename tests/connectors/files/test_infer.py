import polars as pl
import pytest

from lakehouse.errors import DataError


def column(values):
    return "id,x\n" + "".join(f"{n},{value}\n" for n, value in enumerate(values))


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (["1", "NA", "-3"], pl.Int64),
        (["1", "2.0"], pl.Float64),
        (["1e-3", "5"], pl.Float64),
        (["TRUE", "false"], pl.Boolean),
        (["Y", "N"], pl.String),
        (["10115", "01067"], pl.String),
        (["+4930123", "+4940123"], pl.String),
        (["1", "2", "12345678901234567890123"], pl.String),
        (["1.5", "12345678901234567"], pl.String),
        (["2024-01-31"], pl.Date),
        (["2024-01-31", "2024-01-31 00:00"], pl.Datetime("us")),
        (["2024-01-31T10:00:00+02:00"], pl.Datetime("us", "UTC")),
        (["2024-01-31T10:00:00.123456789"], pl.Datetime("ns")),
        (["", ""], pl.String),
    ],
)
def test_a_new_column_takes_the_type_that_keeps_its_values(read, values, dtype):
    assert read(column(values)).schema["x"] == dtype


@pytest.mark.parametrize("keys", [["1", "007"], ["1", "2", "3", "x"], ["1.10", "1.1"], ["1", "NA"]])
def test_a_key_that_a_number_would_change_is_text(read, keys):
    assert read("id\n" + "\n".join(keys))["id"].to_list() == keys


@pytest.mark.parametrize(
    ("early", "late", "last"),
    [
        ("7", "1.5", 1.5),
        ("7", "007", "007"),
        ("", "5", 5),
        ("7.5", "007", "007"),
        ("7.5", "1" * 25, "1" * 25),
    ],
)
def test_a_late_value_widens_the_type(read, small_blocks, early, late, last):
    rows = read(column([early] * 500 + [late]))
    assert rows["id"].to_list() == list(range(501))
    assert rows["x"][-1] == last


def test_a_slip_among_numbers_is_reported_and_a_stated_type_settles_it(read):
    content = column(["1.5", "#DIV/0!", "2"])
    with pytest.raises(DataError, match=r"line 3: '#DIV/0!' .* --type 'x=string'"):
        read(content)
    assert read(content, types={"X": pl.String()})["x"].to_list() == ["1.5", "#DIV/0!", "2"]


@pytest.mark.parametrize("serials", [1, 2, 3])
def test_serial_dates_among_dates_are_reported(read, serials):
    values = ["2024-01-31", "2024-02-01", "2024-02-02"][: 4 - serials]
    with pytest.raises(DataError, match=r"line 2: '45306' .* serial date"):
        read(column(["45306", "45307", "45308"][:serials] + values))


def test_amounts_that_stay_text_get_a_note(staged):
    assert "column 'x' is stored as text" in staged(column(["$5", "$7.50"])).notes[0]


def test_serial_dates_get_a_note_and_other_numbers_do_not(staged):
    (note,) = staged("id,order_date,amount\n1,45306,45306\n").notes
    assert "line 2: column 'order_date' is stored as numbers" in note

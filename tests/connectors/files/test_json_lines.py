from decimal import Decimal

import polars as pl
import pytest

from lakehouse.errors import DataError

SCHEMA = {"id": pl.Int64, "a": pl.Int64, "s": pl.Struct({"a": pl.Int8}), "d": pl.Decimal(30, 10)}


def test_json_strings_stay_text_and_nested_values_get_types(read):
    rows = read('{"id": "1", "n": 1, "day": "2024-01-31", "s": {"a": [1], "b": null}}', "in.jsonl")
    assert rows.schema == {
        "id": pl.String,
        "n": pl.Int64,
        "day": pl.Date,
        "s": pl.Struct({"a": pl.List(pl.Int64), "b": pl.String}),
    }


def test_a_missing_first_value_does_not_make_numbers_text(read):
    rows = read('{"id": 1, "n": "n/a", "s": "NA"}\n{"id": 2, "n": 1.5, "s": "5"}', "in.jsonl")
    assert rows.rows() == [(1, None, "NA"), (2, 1.5, "5")]


def test_whole_numbers_written_with_a_point_are_floats(read):
    rows = read('{"id": 1, "price": 2.0, "vector": [1.0]}', "in.jsonl")
    assert rows.dtypes == [pl.Int64, pl.Float64, pl.List(pl.Float64)]


@pytest.mark.parametrize(("second", "keys"), [("2.0", [1, 2]), ("2.5", ["1", "2.5"])])
def test_a_key_of_whole_numbers_with_a_point_is_an_integer(read, second, keys):
    assert read(f'{{"id": 1.0}}\n{{"id": {second}}}', "in.jsonl")["id"].to_list() == keys


def test_a_name_left_out_differs_from_a_null_and_each_key_keeps_its_order(staged):
    content = '{"id":1,"a":1}\n{"id":1}\n{"id":2,"a":null}\n{"id":1,"a":3}\n{"id":3,"s":{"a":null}}'
    frames = staged(content, "in.jsonl", SCHEMA).frames
    rows = [row for frame in frames for row in frame.to_dicts()]
    assert sorted(rows, key=lambda row: row["id"]) == [
        {"id": 1, "a": 1},
        {"id": 1},
        {"id": 1, "a": 3},
        {"id": 2, "a": None},
        {"id": 3, "s": {"a": None}},
    ]


def test_late_names_and_fields_reach_a_new_table(staged, small_blocks):
    content = '{"id":1,"s":{"a":1}}\n' * 100 + '{"id":2,"s":{"a":1,"b":"x"},"late":true}\n'
    last = staged(content, "in.jsonl").frames[-1].to_dicts()[-1]
    assert last == {"id": 2, "s": {"a": 1, "b": "x"}, "late": True}


@pytest.mark.parametrize("form", ["{}", "[\n{}\n]"])
def test_long_decimals_keep_every_digit(read, form):
    rows = read(form.format('{"id": 1, "d": 1234567890123.0123456789}'), "in.json", SCHEMA)
    assert rows["d"].item() == Decimal("1234567890123.0123456789")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 2, "a": 1', "not a whole JSON value"),
        ("[2]", "not an object"),
        ('{"id": 2, "a": 1.5}', "'1.5' in column 'a' does not fit"),
        ('{"id": 2, "typo": null}', "no column 'typo'"),
        ('{"a": 2}', "the key column 'id' has no value"),
        ('{"id": 2, "s": {"a": 1, "b": 2}}', "in column 's' does not fit"),
        ('{"id": 2, "s": {"a": 300}}', "in column 's' does not fit"),
    ],
)
def test_a_refusal_names_the_line(read, line, message):
    with pytest.raises(DataError, match=rf"in\.jsonl, line 3: .*{message}"):
        read('{"id": 1, "a": 1}\n\n' + line + '\n{"id": 3, "a": 1}', "in.jsonl", SCHEMA)


def test_an_array_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("lakehouse.connectors.files.json_lines.MAX_ARRAY_BYTES", 5)
    with pytest.raises(DataError, match="one object a line"):
        read('[{"id": 1}]', "in.json")

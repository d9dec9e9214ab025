import polars as pl
import pytest

import lakehouse as lh
from lakehouse.connectors.importing.hudi_source import conformed, partitioning

SCHEMA = pl.Schema({"id": pl.Int64, "day": pl.Date, "millis": pl.Int64, "city": pl.String})


def test_fields_that_hudi_formats_as_times_become_ranges():
    config = {"hoodie.keygen.timebased.output.dateformat": "yyyy/MM"}
    fields = {"city": "SIMPLE", "day": "TIMESTAMP", "millis": "TIMESTAMP", "a.b": "SIMPLE"}
    levels, notes = partitioning(config, fields, SCHEMA)
    assert levels == ["city", lh.Range("day", every="1mo")]
    assert ["'millis'" in notes[0], "'a.b'" in notes[1]] == [True, True]


def test_a_time_based_key_generator_applies_to_its_field():
    config = {"hoodie.table.keygenerator.type": "TIMESTAMP"}
    assert partitioning(config, {"day": ""}, SCHEMA) == ([lh.Range("day", every="1d")], [])


def test_an_older_file_gains_the_later_columns_and_types():
    batch = pl.DataFrame({"_hoodie_file_name": ["f"], "id": pl.Series([1], dtype=pl.Int32)})
    frame = conformed(batch.to_arrow(), SCHEMA, SCHEMA.names(), [])
    assert (frame.schema, frame.rows()) == (SCHEMA, [(1, None, None, None)])


@pytest.mark.parametrize(
    ("columns", "partitions", "text"),
    [(["id"], ["city"], "'city' is in the folder names only"), (["id", "town"], [], "a rename")],
)
def test_values_that_the_reader_lacks_never_become_nulls(columns, partitions, text):
    batch = pl.DataFrame(dict.fromkeys(columns, 1)).to_arrow()
    with pytest.raises(lh.DataError, match=text):
        conformed(batch, SCHEMA, ["id", "city"], partitions)

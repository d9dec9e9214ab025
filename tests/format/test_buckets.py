"""Buckets are those of the Iceberg specification, appendix B."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pytest
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import BinaryType, DecimalType, LongType, StringType

import lakehouse as lh
from lakehouse.format.buckets import bucket_numbers
from tests.format.samples import KEYS

MOMENT = datetime(2017, 11, 16, 22, 31, 8)


@pytest.mark.parametrize(
    ("value", "dtype", "published_hash"),
    [
        (34, pl.Int32, 2017239379),
        (34, pl.Int64, 2017239379),
        (Decimal("14.20"), pl.Decimal(9, 2), -500754589),
        (date(2017, 11, 16), pl.Date, -653330422),
        (time(22, 31, 8), pl.Time, -662762989),
        (MOMENT, pl.Datetime("us"), -2047944441),
        (MOMENT, pl.Datetime("ms"), -2047944441),
        (MOMENT.replace(microsecond=1), pl.Datetime("ns"), -1207196810),
        (MOMENT.replace(tzinfo=UTC), pl.Datetime("us", "America/Los_Angeles"), -2047944441),
        ("iceberg", pl.String, 1210000089),
        (bytes([0, 1, 2, 3]), pl.Binary, -188683207),
        (True, pl.Boolean, 1392991556),
    ],
)
def test_published_vectors(value, dtype, published_hash):
    values = pl.Series("v", [value], dtype).to_frame()
    assert bucket_numbers(values, 2**31 - 1).item() == published_hash & 0x7FFFFFFF


@pytest.mark.parametrize(
    ("values", "iceberg_type"),
    [
        (KEYS["int64"], LongType()),
        (KEYS["string"], StringType()),
        (KEYS["binary"], BinaryType()),
        (KEYS["wide_decimal"], DecimalType(38, 18)),
        (
            pl.Series([-32769, -129, -128, -1, 127, 128, 255, 256]).cast(pl.Decimal(9, 0)),
            DecimalType(9, 0),
        ),
    ],
)
def test_extremes_fall_into_the_buckets_of_pyiceberg(values, iceberg_type):
    bucket = BucketTransform(1009).transform(iceberg_type)
    assert bucket_numbers(values.to_frame("v"), 1009).to_list() == list(map(bucket, values))


def test_a_row_lies_in_the_folder_of_its_bucket(memory_location):
    table = memory_location.create(
        {"id": pl.Int64}, partition_by=lh.Bucket("id", 16), table_type="cow"
    )
    table.upsert([{"id": 34}])
    assert table.files()["tablet"].to_list() == [f"id_bucket={2017239379 % 16}"]

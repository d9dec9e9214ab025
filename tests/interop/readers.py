"""The other formats' readers, each as a function from a published table to its rows."""

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable
from polars.testing import assert_frame_equal
from pyiceberg.table import StaticTable

FORMATS = ("delta", "iceberg")


def delta_options(options):
    return options and {
        "aws_endpoint_url": options["endpoint_url"],
        "aws_access_key_id": options["key"],
        "aws_secret_access_key": options["secret"],
        "aws_region": "us-east-1",
        "aws_allow_http": "true",
    }


def iceberg_options(options):
    return options and {
        "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO",
        "s3.endpoint": options["endpoint_url"],
        "s3.access-key-id": options["key"],
        "s3.secret-access-key": options["secret"],
        "s3.region": "us-east-1",
    }


def deltalake(uri, options):
    table = DeltaTable(uri, storage_options=delta_options(options) or None)
    return pl.DataFrame(pa.RecordBatchReader.from_stream(table.scan()).read_all()).lazy()


def scan_delta(uri, options):
    return pl.scan_delta(uri, storage_options=delta_options(options) or None)


def pyiceberg(uri, options):
    table = StaticTable.from_metadata(uri, iceberg_options(options))
    return pl.DataFrame(table.scan().to_arrow()).lazy()


def scan_iceberg(uri, options):
    settings = iceberg_options(options) or None
    return pl.scan_iceberg(uri, storage_options=settings, reader_override="native")


READERS = {"delta": (deltalake, scan_delta), "iceberg": (pyiceberg, scan_iceberg)}


def assert_reads(format, uri, expected, options=None, readers=None):
    for read in readers or READERS[format]:
        rows = read(uri, options or {}).collect()
        assert rows.columns == expected.columns, read.__name__
        assert_frame_equal(
            rows.sort(rows.columns[0]), expected.sort(rows.columns[0]).cast(rows.schema)
        )


def publish_and_check(table, format, options=None):
    assert_reads(format, table.publish(format), table.scan().collect(), options)

"""The source as Spark calls it, with no JVM."""

from datetime import datetime, timedelta

import polars as pl
import pytest

import lakehouse as lh
from tests.connectors.spark.rows import SCHEMA, frame

pytestmark = pytest.mark.services


def source(path, zone="UTC", **options):
    from lakehouse.connectors.spark.options import Registration
    from lakehouse.connectors.spark.source import _Source

    made = _Source({"path": path, **options})
    made.registration = Registration(zone, None, False)
    return made


def rows_of(reader, partitions):
    batches = (batch for partition in partitions for batch in reader.read(partition))
    return sorted(row for batch in batches for row in pl.DataFrame(batch).rows())


def read(table, **options):
    made = source(table.uri, **options)
    reader = made.reader(made.schema())
    return rows_of(reader, reader.partitions())


def stream(table, **options):
    made = source(table.uri, **options)
    return made.streamReader(made.schema())


def batch(reader, start):
    return rows_of(reader, reader.partitions(start, reader.latestOffset(start, None)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"versionasof": "1"}, "no option 'versionasof'"),
        ({"columns": "id,nome"}, "no column 'nome'"),
        ({"where": "nome = 1"}, "nome"),
        ({"where": "id = 1; id = 2"}, "one condition"),
        ({"where": "id = 1 ORDER BY id"}, "Expected"),
        ({"changes": "yes"}, "true or false"),
        ({"task_bytes": "0"}, "whole number from 1"),
        ({"as_of": "7"}, "no version 7"),
        ({"as_of": "never"}, "no savepoint 'never'"),
    ],
)
def test_a_bad_read_option_is_named(table, options, message):
    with pytest.raises(lh.LakehouseError, match=message):
        read(table, **options)


@pytest.mark.parametrize(
    ("options", "overwrite", "message"),
    [
        ({"operation": "merge"}, False, "not 'merge'"),
        ({"operation": "delete"}, True, "does not go with"),
        ({"operation": "overwrite"}, False, "does not go with"),
        ({"where": "id = 1"}, False, "only an overwrite"),
        ({"batch_name": "load"}, False, "both of the options"),
        ({"replacewhere": "id = 1"}, True, "no option 'replacewhere'"),
    ],
)
def test_a_bad_write_option_is_named(table, options, overwrite, message):
    with pytest.raises(lh.DefinitionError, match=message):
        source(table.uri, **options).writer(None, overwrite)


def test_credentials_among_the_options_are_refused_unspoken(table):
    for made in (source("memory://me:hunter2@t"), source(table.uri, secret="hunter2")):
        with pytest.raises(lh.DefinitionError, match="give credentials to `register`") as caught:
            made.writer(None, False)
        assert "hunter2" not in str(caught.value)


def test_a_condition_prunes_files_and_reads_times_in_the_session_s_zone(local_location):
    schema = {"id": pl.Int64, "at": pl.Datetime("us", "UTC")}
    table = local_location.create(schema, partition_by=lh.Range("id", every=1))
    table.upsert([{"id": n, "at": f"2024-01-01T0{n}:00Z"} for n in range(4)])
    made = source(table.uri, where="id IN (1, 2)", task_bytes="1")
    assert len(made.reader(made.schema()).partitions()) == 2
    late = read(table, zone="Asia/Tokyo", where="`at` > '2024-01-01 11:30:00'", columns="id")
    assert late == [(3,)]


def test_a_time_names_a_version(table):
    table.upsert(frame((1, 1, "a")))
    table.upsert(frame((2, 1, "b")))
    assert read(table, as_of=table.history()["time"][1].isoformat()) == [(1, 1, "a")]


def test_nanoseconds_are_not_rounded_away(local_location):
    table = local_location.create({"id": pl.Int64, "at": pl.Datetime("ns")})
    table.upsert([{"id": 1, "at": "2024-01-01T00:00:00.000000001"}])
    with pytest.raises(lh.DataError, match="column 'at' does not fit"):
        read(table)
    assert read(table, columns="id") == [(1,)]


def test_an_unlabelled_stream_passes_over_deletes_only_if_told_to(table):
    table.upsert(frame((1, 1, "a"), (2, 1, "b")))
    table.upsert(frame((1, 2, "z")))
    table.delete([2])
    start = stream(table, since="1").initialOffset()
    with pytest.raises(lh.DataError, match="rows were deleted"):
        batch(stream(table), start)
    assert batch(stream(table, ignore_deletes="true"), start) == [(1, 2, "z")]


def test_a_batch_from_before_an_alter_is_repeated_under_the_new_schema(table):
    table.upsert(frame((1, 1, "a")))
    start, end = stream(table).initialOffset(), stream(table, since="1").initialOffset()
    with table.alter() as change:
        change.rename_column("name", "title")
        change.add_column("name", pl.Datetime("us"), default=datetime(2024, 1, 1))
    restarted = stream(table, where="title = 'a'")
    rows = rows_of(restarted, restarted.partitions(start, end))
    assert rows == [(1, 1, "a", datetime(2024, 1, 1))]


def test_a_stream_stops_when_one_of_its_columns_is_dropped(table):
    reader = stream(table, since="0")
    with table.alter() as change:
        change.drop_column("name")
    table.upsert([{"id": 1}])
    with pytest.raises(lh.DefinitionError, match="'name' was dropped"):
        batch(reader, reader.initialOffset())


def test_a_stream_goes_on_after_a_clean_only_from_a_version_that_is_left(table):
    first = stream(table, since="0").initialOffset()
    table.upsert(frame((1, 1, "a")))
    table.clean(retain=timedelta(0))
    second = stream(table, since=str(table.version)).initialOffset()
    table.upsert(frame((2, 1, "b")))
    assert batch(stream(table, since="0"), second) == [(2, 1, "b")]
    with pytest.raises(lh.NotFoundError, match="was cleaned"):
        batch(stream(table), first)


def test_a_checkpoint_does_not_carry_over_to_a_new_table(table, local_location):
    start = stream(table, since="0").initialOffset()
    lh.drop_table(table.uri)
    with pytest.raises(lh.NotFoundError, match="another table"):
        batch(stream(local_location.create(SCHEMA)), start)

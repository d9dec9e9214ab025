import polars as pl
import pytest

import lakehouse as lh
from tests.connectors.spark.rows import SCHEMA, frame, stored

pytestmark = pytest.mark.services


def source(spark, table, **options):
    return spark.readStream.format("lakehouse").load(table.uri, **options)


def drain(data, target, checkpoint, format="lakehouse", **options):
    writer = data.writeStream.format(format).trigger(availableNow=True)
    writer.start(target.uri, checkpointLocation=str(checkpoint), **options).awaitTermination()


def test_each_row_arrives_once_through_a_dead_task_and_restarts(spark, local_location, tmp_path):
    from tests.connectors.spark.faults import faulty_source

    events, copy = (local_location.child(name).create(SCHEMA, auto_compact=False) for name in "ab")
    checkpoint, marker = tmp_path / "checkpoint", tmp_path / "failed"
    spark.dataSource.register(faulty_source(after_write=marker))

    def run(checkpoint, **options):
        # A strict insert fails on any row that comes twice.
        drain(source(spark, events, **options), copy, checkpoint, "faulty", operation="insert")

    events.upsert(frame((1, 1, "a"), (2, 1, "b")))
    run(checkpoint)
    assert marker.exists() and stored(copy) == stored(events)

    # As if the driver had died between the table's commit and its own.
    for path in (checkpoint / "commits").iterdir():
        path.unlink()
    events.upsert(frame((3, 1, "c")))
    events.upsert(frame((4, 1, "d")))
    run(checkpoint, max_versions=1)
    assert stored(copy) == stored(events)
    assert copy.history()["rows"].to_list()[1:] == [2, 1, 1]

    # A new checkpoint numbers its batches from 0 again, and they are no repeats.
    events.upsert(frame((5, 1, "e")))
    run(tmp_path / "another", since=events.version - 1)
    assert stored(copy) == stored(events)


def test_a_running_stream_labels_changes_and_outlives_alters(spark, table, tmp_path):
    table.upsert(frame((1, 1, "a"), (2, 1, "b"), (9, 1, "unwanted")))
    data = source(spark, table, changes=True, where="name <> 'unwanted'")
    query = data.writeStream.format("memory").start(queryName="feed")
    try:
        query.processAllAvailable()
        with table.alter() as change:
            change.rename_column("name", "title")
            change.add_column("name", pl.Int8)
        table.apply_changes(
            [{"op": "u", "id": 1, "ts": 2, "title": "z"}, {"op": "d", "id": 2, "ts": 2}]
        )
        query.processAllAvailable()
    finally:
        query.stop()
    assert sorted(map(tuple, spark.table("feed").collect())) == [
        (1, 1, "a", "insert"),
        (1, 1, "a", "update_preimage"),
        (1, 2, "z", "update_postimage"),
        (2, 1, "b", "delete"),
        (2, 1, "b", "insert"),
    ]


def test_a_running_aggregate_overwrites_its_table_batch_by_batch(spark, table, tmp_path):
    counts = lh.create_table(tmp_path / "counts", {"name": pl.String, "count": pl.Int64}, "name")
    counts.upsert([{"name": "stale", "count": 1}])
    table.upsert(frame((1, 1, "a"), (2, 1, "b")))
    table.upsert(frame((3, 1, "a")))
    data = source(spark, table, since=0, max_versions=1).groupBy("name").count()
    drain(data, counts, tmp_path / "checkpoint", outputMode="complete")
    assert stored(counts) == [("a", 2), ("b", 1)]


def test_each_batch_builds_on_the_one_before(spark, table, tmp_path):
    """Rows that leave a column out read the table, so each batch needs a writer of its own."""
    copy = lh.create_table(tmp_path / "copy", SCHEMA, "id")
    copy.upsert(frame((1, 0, "kept")))
    table.upsert(frame((1, 1, "a")))
    table.upsert(frame((1, 2, "b")))
    drain(source(spark, table, since=0, max_versions=1, columns="id,ts"), copy, tmp_path / "state")
    assert stored(copy) == [(1, 2, "kept")]


def test_output_mode_update_goes_through_foreach_batch(spark, table, tmp_path):
    counts = lh.create_table(tmp_path / "counts", {"name": pl.String, "count": pl.Int64}, "name")
    table.upsert(frame((1, 1, "a"), (2, 1, "a")))

    def upsert(batch, number):
        writer = batch.write.format("lakehouse").mode("append")
        writer.save(counts.uri, batch_name="counts", batch_number=number)

    writer = source(spark, table).groupBy("name").count().writeStream.outputMode("update")
    writer.foreachBatch(upsert).trigger(availableNow=True).start().awaitTermination()
    assert (counts.last_batch("counts").number, stored(counts)) == (0, [("a", 2)])

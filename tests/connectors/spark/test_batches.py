import runpy
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import lakehouse as lh
from tests.connectors.spark.rows import SCHEMA, collected, frame, stored, values

pytestmark = pytest.mark.services


def read(spark, table, **options):
    return spark.read.format("lakehouse").load(table.uri, **options)


def write(data, table, mode="append", **options):
    data.write.format("lakehouse").mode(mode).save(table.uri, **options)


def test_a_read_is_of_one_version_in_a_task_for_each_share(spark, table):
    table.upsert(frame(*((n, 1, "old") for n in range(100))))
    table.upsert(frame((0, 2, "new"), (1, 0, "late")))
    table.delete([2])
    expected, shares = stored(table), len(table.scan_tasks(task_bytes=1))
    data = read(spark, table, task_bytes=1)
    table.overwrite(frame())
    assert collected(data) == expected
    assert data.rdd.getNumPartitions() == shares > 1
    both = data.where("id = 0").union(data.where("id = 1")).union(data)
    assert both.count() == 2 + len(expected)
    assert collected(read(spark, table)) == []


def test_a_read_takes_columns_a_condition_a_version_and_a_range_of_versions(spark, table):
    table.upsert(frame((1, 1, "a"), (2, 1, "b"), (3, 1, "c")))
    table.savepoint("first")
    table.upsert(frame((1, 2, "z")))
    table.delete([2])
    options = {"as_of": "first", "columns": "name, ts", "where": 'ID + 1 < 4 AND name <> "b"'}
    assert collected(read(spark, table, **options)) == [("a", 1)]
    assert collected(read(spark, table, since=1, changes=True)) == [
        (1, 1, "a", "update_preimage"),
        (1, 2, "z", "update_postimage"),
        (2, 1, "b", "delete"),
    ]


def test_each_operation_is_one_commit(spark, table):
    def apply(data, mode="append", **options):
        before = table.version
        write(data, table, mode, **options)
        assert table.version == before + 1

    apply(values(spark, (1, 1, "a"), (2, 1, "b"), (3, 1, "c")), operation="insert")
    apply(values(spark, (1, 2, "tie"), (2, 0, "late"), (4, 1, "d"), (1, 2, "A")))
    apply(values(spark, (3, 9, "taken"), (5, 1, "e")), operation="insert_ignore")
    apply(values(spark, (4, 0, "D")).drop("ts"), operation="update")
    apply(values(spark, (5, 0, "")).select("id"), operation="delete")
    assert stored(table) == [(1, 2, "A"), (2, 1, "b"), (3, 1, "c"), (4, 1, "D")]
    apply(values(spark, (7, 1, "g")), "overwrite", where="id > 1")
    assert stored(table) == [(1, 2, "A"), (7, 1, "g")]
    apply(values(spark, (8, 1, "h")).where("id < 0"), "overwrite")
    assert stored(table) == []


def test_a_key_given_by_two_tasks_refuses_an_insert_whole(spark, table):
    with pytest.raises(Exception, match="is given more than once"):
        write(values(spark, (1, 1, "a"), (1, 1, "b")), table, operation="insert")
    assert table.version == 0


def test_a_repeated_batch_is_skipped(spark, table):
    for _ in range(2):
        options = {"operation": "insert", "batch_name": "load", "batch_number": 0}
        write(values(spark, (1, 1, "a")), table, **options)
    assert (table.version, stored(table)) == (1, [(1, 1, "a")])


def test_a_task_that_dies_with_its_files_written_leaves_no_rows(spark, table, tmp_path):
    from tests.connectors.spark.faults import faulty_source

    marker = tmp_path / "failed"
    spark.dataSource.register(faulty_source(after_write=marker))
    data = spark.range(1000, numPartitions=2).selectExpr("id", "1 AS ts", "string(id) AS name")
    data.write.format("faulty").mode("append").save(table.uri, operation="insert")
    assert marker.exists()
    assert (table.version, stored(table)) == (1, [(n, 1, str(n)) for n in range(1000)])
    on_disk = list((tmp_path / "table").rglob("*.parquet"))
    assert len(on_disk) > table.files().height


def test_values_of_every_type_pass_through_spark_unchanged(spark, local_location):
    samples = [
        (pl.Int8, -128),
        (pl.Int64, 2**63 - 1),
        (pl.UInt8, 255),
        (pl.UInt32, 2**32 - 1),
        (pl.UInt64, 2**64 - 1),
        (pl.Int128, -(10**37)),
        (pl.Float16, 1.5),
        (pl.Float64, float("nan")),
        (pl.Decimal(20, 4), Decimal("1.2345")),
        (pl.Boolean, True),
        (pl.Binary, b"\0\xff"),
        (pl.Categorical, "é"),
        (pl.Enum(["a", "b"]), "b"),
        (pl.Date, date(1, 1, 1)),
        (pl.Time, time(1, 2, 3, 456789)),
        (pl.Datetime("ms"), datetime(9999, 12, 31)),
        (pl.Datetime("ns", "Asia/Tokyo"), datetime(2024, 1, 1, 0, 0, 0, 1, tzinfo=UTC)),
        (pl.Duration("ms"), timedelta(seconds=-1)),
        (pl.List(pl.UInt16), [65535, None]),
        (pl.Array(pl.Float32, 2), [1.0, 2.0]),
        (pl.Struct({"a": pl.String, "b": pl.List(pl.UInt8)}), {"a": "x", "b": [1]}),
        (pl.Map(pl.String, pl.Int64), {"k": 1}),
        (pl.Null, None),
    ]
    columns = (pl.Series(f"c {n}.", [one, None], kind) for n, (kind, one) in enumerate(samples))
    rows = pl.DataFrame([pl.Series("id", [1, 2]), *columns])
    source, copy = (local_location.child(name).create(rows.schema) for name in "ab")
    source.upsert(rows)
    write(read(spark, source), copy)
    assert_frame_equal(copy.scan().sort("id").collect(), rows)


def test_tables_of_a_catalog_are_read_and_written_in_sql(spark, tmp_path):
    from lakehouse.connectors.spark import register_catalog

    catalog = lh.Catalog(tmp_path)
    table = catalog.create_table("New orders", SCHEMA, "id", precombine="ts")
    assert register_catalog(spark, catalog, "lake") == {"New orders": "lake.new_orders"}
    query = "SELECT * FROM lake.new_orders"
    spark.sql("INSERT INTO lake.new_orders VALUES (1, 2, 'a'), (1, 1, 'late')")
    assert collected(spark.sql(query)) == [(1, 2, "a")]
    table.upsert(frame((2, 1, "b")))
    assert collected(spark.sql(query)) == [(1, 2, "a"), (2, 1, "b")]

    with table.alter() as change:
        change.add_column("size", pl.Int32, default=7)
    register_catalog(spark, catalog, "lake")
    spark.sql(f"INSERT OVERWRITE lake.new_orders {query} WHERE id = 2")
    spark.sql("DROP TABLE lake.new_orders")
    assert stored(table) == [(2, 1, "b", 7)]


def test_registering_a_catalog_replaces_no_other_table(spark, tmp_path):
    from lakehouse.connectors.spark import register_catalog

    catalog = lh.Catalog(tmp_path)
    for name in ("a-b", "a_b", "theirs"):
        catalog.create_table(name, SCHEMA, "id")
    spark.sql("CREATE TABLE theirs (id INT) USING parquet")
    with pytest.raises(lh.AlreadyExistsError, match="of its own"):
        register_catalog(spark, catalog, tables=["theirs"])
    with pytest.raises(lh.DefinitionError, match="would both be"):
        register_catalog(spark, catalog)
    with pytest.raises(lh.DefinitionError, match="no database name"):
        register_catalog(spark, catalog, "a`b")
    assert spark.table("theirs").columns == ["id"]


def test_credentials_reach_s3_and_no_plan_or_log(spark, spark_logs, s3_location, capfd):
    from lakehouse.connectors.spark import register, register_catalog

    catalog = lh.Catalog(s3_location.uri, s3_location.options)
    table = catalog.create_table("remote", SCHEMA, "id")
    register(spark, s3_location.options, name="lake_s3")
    register_catalog(spark, catalog)
    values(spark, (1, 1, "a")).write.format("lake_s3").mode("append").save(table.uri)
    data = spark.table("remote").union(spark.read.format("lake_s3").load(table.uri))
    assert collected(data) == [(1, 1, "a")] * 2

    data.explain(extended=True)
    spark.sql("DESCRIBE EXTENDED remote").show(truncate=False)
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    logs = [path.read_text() for path in spark_logs.rglob("[de]*") if path.is_file()]
    text = "".join([*logs, *capfd.readouterr()])
    for sign in ("Running task", "physicalPlanDescription", "== Physical Plan ==", "lake_s3"):
        assert sign in text
    for secret in (s3_location.options["key"], s3_location.options["secret"]):
        assert secret not in text
        assert str(list(secret.encode()))[1:-1] not in text  # As Scala prints a pickle.


def test_the_example_runs(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["spark_job.py", str(tmp_path)])
    runpy.run_path("examples/spark_job.py", run_name="__main__")
    assert "1000 orders, 10 shipped" in capsys.readouterr().out
    assert lh.Catalog(tmp_path).table("shipped").scan().collect().height == 10

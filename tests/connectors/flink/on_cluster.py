"""Run by test_flink.py, in Flink's environment and with no network but loopback."""

import random
import runpy
import sys
from datetime import UTC, date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyflink.common import Configuration, Row, RowKind, Types
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.table import StreamTableEnvironment

import lakehouse as lh
from lakehouse.connectors.flink import write_lakehouse
from lakehouse.connectors.flink.columns import Column
from lakehouse.connectors.flink.committer import Committer
from tests.connectors.flink.faults import Dying
from tests.connectors.isolation import require_isolation

SCHEMA = {"id": pl.Int64, "ts": pl.Int64, "name": pl.String}
ROW = Types.ROW_NAMED(list(SCHEMA), [Types.LONG(), Types.LONG(), Types.STRING()])


@pytest.fixture(scope="module", autouse=True)
def isolated():
    require_isolation()


def environments(**settings):
    config = Configuration()
    for key, value in {"parallelism.default": 1, **settings}.items():
        config.set_string(key, str(value))
    env = StreamExecutionEnvironment.get_execution_environment(config)
    t_env = StreamTableEnvironment.create(env)
    t_env.get_config().set_local_timezone("UTC")
    return env, t_env


def stored(table):
    return sorted(table.scan().collect().rows())


def test_no_row_is_lost_when_tasks_fail(local_location, tmp_path):
    """One task dies with its batch uncommitted, and one just after a commit."""
    count, table = 3000, local_location.create(SCHEMA)
    _, t_env = environments(
        **{
            "execution.checkpointing.interval": "300 ms",
            "restart-strategy.type": "fixed-delay",
            "restart-strategy.fixed-delay.attempts": 5,
            "restart-strategy.fixed-delay.delay": "0 s",
        }
    )
    t_env.execute_sql(f"""
        CREATE TABLE numbers (n BIGINT) WITH (
            'connector' = 'datagen', 'rows-per-second' = '200',
            'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{count}')
    """)
    # Each row is the last of its key, or is followed at once by that one, so a loss shows.
    rows = t_env.sql_query("SELECT n / 2 AS id, n AS ts, CAST(n AS STRING) AS name FROM numbers")
    dying = Dying(table, tmp_path, before=1500, after=2500)
    write_lakehouse(t_env, rows, dying, batch_rows=400, interval=60).wait()

    assert (tmp_path / "before").exists() and (tmp_path / "after").exists()
    assert stored(table) == sorted(
        {n // 2: (n // 2, n, str(n)) for n in range(1, count + 1)}.values()
    )
    # The job went on from a checkpoint, and not from the start.
    written = table.history().filter(operation="apply_changes")["rows"].sum()
    assert count < written < count + 1500


def test_a_changelog_whose_updates_change_keys_is_mirrored(local_location):
    """A key that was taken back returns with any precombine value."""
    table = local_location.create(SCHEMA, precombine="ts")
    env, t_env = environments(**{"parallelism.default": 2})
    chance, live, changes = random.Random(1), {}, []
    for _ in range(300):
        old, new = chance.randrange(20), chance.randrange(20)
        kind = RowKind.INSERT
        if old in live:
            updates = new not in live or new == old
            changes.append(
                Row.of_kind(RowKind.UPDATE_BEFORE if updates else RowKind.DELETE, *live.pop(old))
            )
            kind = RowKind.UPDATE_AFTER
        if new not in live:
            live[new] = (new, chance.randrange(100), "x")
            changes.append(Row.of_kind(kind, *live[new]))
    rows = t_env.from_changelog_stream(env.from_collection(changes, ROW))
    write_lakehouse(t_env, rows, table, batch_rows=7).wait()
    assert stored(table) == sorted(live.values())


@pytest.mark.parametrize(
    ("having", "expected"),
    [
        ("", [(0, 0, None), (1, 10, None), (2, 20, "kept")]),
        ("HAVING SUM(ts) < 15", [(0, 0, None), (1, 10, None)]),
    ],
)
def test_an_aggregate_keeps_other_columns_and_takes_rows_back(local_location, having, expected):
    table = local_location.create({"id": pl.Int64, "op": pl.Int64, "note": pl.String})
    table.upsert([{"id": 2, "note": "kept"}])
    env, t_env = environments(**{"parallelism.default": 2})
    rows = [Row(n % 3, n % 3, "") for n in range(30)]
    t_env.create_temporary_view("t", t_env.from_data_stream(env.from_collection(rows, ROW)))
    totals = t_env.sql_query(f"SELECT id, SUM(ts) AS op FROM t GROUP BY id {having}")
    write_lakehouse(t_env, totals, table, batch_rows=3).wait()
    assert stored(table) == expected


def test_a_change_feed_of_every_type_arrives_unchanged(local_location):
    point = pl.Struct({"x": pl.Int64, "y": pl.List(pl.String)})
    samples = [
        ("CAST(-128 AS TINYINT)", pl.Int8, -128),
        ("2147483647", pl.Int32, 2**31 - 1),
        ("9007199254740993", pl.Int64, 2**53 + 1),
        ("CAST('NaN' AS DOUBLE)", pl.Float64, float("nan")),
        ("CAST(1.5 AS FLOAT)", pl.Float32, 1.5),
        (
            "CAST('1234567890123456789.25' AS DECIMAL(30, 2))",
            pl.Decimal(30, 2),
            Decimal("1234567890123456789.25"),
        ),
        ("FALSE", pl.Boolean, False),
        ("CAST('é' AS STRING)", pl.String, "é"),
        ("CAST(x'00ff' AS BYTES)", pl.Binary, b"\0\xff"),
        ("DATE '9999-12-31'", pl.Date, date(9999, 12, 31)),
        ("TIME '01:02:03'", pl.Time, time_of_day(1, 2, 3)),
        ("TIMESTAMP '9999-12-31 00:00:00.000001'", pl.Datetime, datetime(9999, 12, 31, 0, 0, 0, 1)),
        ("TO_TIMESTAMP_LTZ(1000, 3)", pl.Datetime("ms", "UTC"), datetime.fromtimestamp(1, UTC)),
        ("ARRAY[9007199254740993, CAST(NULL AS BIGINT)]", pl.List(pl.Int64), [2**53 + 1, None]),
        ("MAP['k', 1]", pl.Map(pl.String, pl.Int64), {"k": 1}),
        ("CAST(ROW(1, ARRAY['a']) AS ROW<x BIGINT, y ARRAY<STRING>>)", point, {"x": 1, "y": ["a"]}),
    ]
    columns = (pl.Series(f"c{n}", [one, None], kind) for n, (_, kind, one) in enumerate(samples))
    expected = pl.DataFrame([pl.Series("id", [1, 2]), *columns])
    table = local_location.create(expected.schema)
    _, t_env = environments()
    cells = ", ".join(f"CASE WHEN id = 1 THEN {s[0]} END AS c{n}" for n, s in enumerate(samples))
    feed = "VALUES ('c', 1), ('c', 2), ('c', 3), ('d', 3)"
    rows = t_env.sql_query(f"SELECT op, id, {cells} FROM ({feed}) AS t(op, id)")
    write_lakehouse(t_env, rows, table, op_column="op").wait()
    assert_frame_equal(table.scan().sort("id").collect(), expected)


def test_a_job_that_cannot_work_is_refused_before_it_starts(local_location):
    table = local_location.create({**SCHEMA, "at": pl.Datetime("ms", "UTC")})
    _, t_env = environments()
    t_env.get_config().set_local_timezone("Asia/Tokyo")
    for columns, message in [
        ("1 AS id, 2 AS nome", "no column 'nome'"),
        ("1 AS ts", "lack the column 'id'"),
        ("1 AS id, TO_TIMESTAMP_LTZ(0, 3) AS `at`", "local-time-zone to UTC"),
    ]:
        with pytest.raises(lh.DefinitionError, match=message):
            write_lakehouse(t_env, t_env.sql_query(f"SELECT {columns}"), table)


def test_a_replaced_task_cannot_put_old_rows_over_new_ones(local_location):
    table = local_location.create({"id": pl.String, "name": pl.String})
    columns = [Column(name, "plain") for name in ("op", "id", "name")]

    def task():
        committer = Committer(table, columns, "op", "job")
        committer.open(SimpleNamespace(get_index_of_this_subtask=lambda: 0))
        return lambda name: committer.eval(*(pd.Series([each]) for each in ("u", "1", name)))

    replaced = task()
    replaced("first")
    task()("new")
    with pytest.raises(lh.ConflictError):
        replaced("old")
    assert stored(table) == [("1", "new")]


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["flink_job.py", str(tmp_path / "visits")])
    runpy.run_path("examples/flink_job.py", run_name="__main__")
    assert "10 pages, 1000 visits" in capsys.readouterr().out

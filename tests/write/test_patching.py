"""An update of a few columns leaves its rows in place, and nobody can tell."""

import pickle
import random
from datetime import timedelta

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.write import patching
from tests.format.samples import ORDERED, assert_same_rows
from tests.safety import hooks

SCHEMA = {"id": pl.Int64, "ts": pl.Int64, "v": pl.Int32, "w": pl.String, "x": pl.Int64}
ID, V = pl.col("id"), pl.col("v")


def rows(keys, ts=0):
    return pl.DataFrame([(key, ts, key, f"w{key}", 0) for key in keys], SCHEMA, orient="row")


def loaded(location, count=20, **settings):
    table = location.create(SCHEMA, precombine="ts", **settings)
    table.upsert(rows(range(count)))
    return table


def patches(table):
    return len(table._store.latest().patch_objects)


def test_an_update_of_one_column_writes_no_data_file(location):
    table = loaded(location)
    before = table.files()
    assert table.update([{"id": 3, "v": None}, {"id": 1, "v": 99}]) == lh.WriteResult(2, 2)
    assert table.files().equals(before)
    expected = rows(range(20)).with_columns(V.replace({3: None, 1: 99}))
    for handle in (table, location.open(), pickle.loads(pickle.dumps(table))):
        assert_same_rows(handle.scan(), expected)
    assert_same_rows(table.scan(1), rows(range(20)))
    assert table.get([1, 3])["v"].to_list() == [99, None]
    assert table.changes(1).collect().sort("id", "_change_type")["v"].to_list() == [99, 1, None, 3]


def test_filters_see_patched_values_that_the_statistics_do_not(memory_location):
    table = loaded(memory_location, partition_by=lh.Bucket("id", 3))
    table.update([{"id": 3, "v": None}, {"id": 1, "v": 99}])
    for condition, keys in ((V > 50, [1]), (V.is_null(), [3]), (V == 1, []), (V.is_in([99]), [1])):
        assert table.scan().filter(condition).collect()["id"].to_list() == keys
        shares = [task.scan() for task in table.scan_tasks(["id"], condition)]
        assert [key for each in shares for key in each.collect()["id"]] == keys


@pytest.mark.parametrize("name", ORDERED)
def test_every_plain_type_can_be_patched(memory_location, name):
    values = pl.concat([ORDERED[name], ORDERED[name].clear(1)])
    frame = pl.DataFrame({"id": range(len(values)), "v": values, "w": 0, "x": 0})
    table = memory_location.create(frame.schema)
    table.upsert(frame)
    changed = frame.with_columns(V.reverse())
    table.update(changed["id", "v"])
    assert patches(table) == 1
    assert_same_rows(memory_location.open().scan(), changed)


@pytest.mark.parametrize("seed", range(3))
def test_patches_of_many_row_groups_agree_with_a_frame(local_location, seed):
    pick, model = random.Random(seed), rows(range(40_000))
    table = local_location.create(SCHEMA, "id", properties={"target_file_bytes": 500_000})
    table.upsert(model)
    for step in range(12):
        keys = pick.sample(range(40_000), pick.choice([1, 50, 3000]))
        if step % 4 == 3:
            table.delete(keys)
            model = model.filter(~ID.is_in(keys))
        else:
            name, value = pick.choice([("v", -step), ("w", f"step {step}")])
            given = pl.DataFrame({"id": keys, name: value}).cast({name: SCHEMA[name]})
            table.update(given, missing="ignore")
            model = model.update(given, on="id")
        assert 0 < patches(table) <= 8
        fresh = local_location.open().scan()
        assert_same_rows(fresh, model)
        assert_same_rows(fresh.filter(ID % 7 == 0), model.filter(ID % 7 == 0))
        assert fresh.select(V.sum()).collect(engine="streaming").item() == model["v"].sum()


def test_a_patch_follows_its_column_through_alterations(memory_location):
    table = loaded(memory_location, 3)
    table.update([{"id": 0, "v": 7, "w": "gone"}])
    with table.alter() as change:
        change.rename_column("v", "u")
        change.widen_column("u", pl.Int64)
        change.drop_column("w")
        change.add_column("w", pl.String, "new")
    table.update([{"id": 1, "u": 2**40, "w": "set"}])
    seen = table.scan().sort("id").select("u", "w").collect().rows()
    assert seen == [(7, "new"), (2**40, "set"), (2, "new")]
    table.restore(2)
    assert table.get([0])["v", "w"].rows() == [(7, "gone")]


def test_a_compaction_keeps_the_patches_that_land_while_it_runs(memory_location, monkeypatch):
    table = loaded(memory_location, auto_compact=False)
    table.upsert(rows([2, 30], 1))
    rival = memory_location.open()
    hooks.before_next_commit(monkeypatch, lambda: rival.update_where(ID < 4, {"v": V + 100}))
    assert table.compact(full=True)
    assert table.files().height == 1
    assert table.scan().filter(V >= 100).sort("id").collect()["v"].to_list() == [100, 101, 102, 103]


def test_a_patch_that_loses_a_race_lands_on_the_rows_where_they_are_now(
    memory_location, monkeypatch
):
    table = loaded(memory_location)
    rival = memory_location.open()

    def move_every_row():
        rival.delete([0])
        rival.compact(full=True)

    hooks.before_next_commit(monkeypatch, move_every_row)
    table.update([{"id": 5, "v": -1}])
    assert_same_rows(table.scan(), rows(range(1, 20)).with_columns(V.replace(5, -1)))


def test_a_full_compaction_and_a_clean_leave_no_patch(local_location):
    table = loaded(local_location)
    table.update([{"id": 5, "w": "secret"}])
    table.compact(full=True)
    table.clean(timedelta(0))
    assert not [path for path in table._store.storage.files() if path.startswith("_patches")]
    assert table.get([5])["w"].item() == "secret"


def test_past_the_limit_of_patches_whole_rows_are_logged(memory_location, monkeypatch):
    monkeypatch.setattr(patching, "MAX_PATCH_BYTES", 20)
    table = loaded(memory_location)
    for key in range(4):
        table.update([{"id": key, "v": -1}])
    assert table.files()["dead_rows"].sum() == 2
    assert table.scan().filter(V == -1).collect().height == 4


def test_a_damaged_patch_is_an_error_that_names_it(local_location):
    table = loaded(local_location)
    table.update([{"id": 5, "v": -1}])
    (ref,) = table._store.latest().patch_objects
    table._store.storage.write(ref.path, bytes(ref.bytes))
    assert ref.path in table.verify().problems[0]
    with pytest.raises(lh.CorruptionError, match=ref.path):
        local_location.open().get([5])


def test_a_repartition_checks_the_values_that_were_patched_meanwhile(memory_location, monkeypatch):
    table = loaded(memory_location)
    hooks.before_next_commit(
        monkeypatch, lambda: memory_location.open().update([{"id": 5, "v": 99}])
    )
    with pytest.raises(lh.DataError, match="v=99, which is in none of the new ranges"):
        table.repartition(lh.Range("v", bounds=[(0, 50)]))


def test_a_compaction_carries_each_column_s_patches_for_its_own_rows(memory_location, monkeypatch):
    table = loaded(memory_location, 1000)
    table.delete([0])

    def patch():
        rival = memory_location.open()
        rival.update_where(ID > 0, {"v": 0})
        rival.update([{"id": 1, "w": "one"}])

    hooks.before_next_commit(monkeypatch, patch)
    table.compact(full=True)
    assert sorted(ref.memory < 20 for ref in table._store.known.patch_objects) == [False, True]


def test_logs_that_a_patch_settles_are_merged(memory_location):
    loaded(memory_location, 3000)
    for key in range(20):
        memory_location.open().upsert(rows([key]))
        memory_location.open().update(rows(range(100, 200))["id", "v"])
    assert memory_location.open().files().height < 10

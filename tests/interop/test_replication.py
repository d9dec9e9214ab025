import shutil
from datetime import timedelta
from itertools import count

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.services import replication
from tests.interop.faults import at_call, killed_at
from tests.interop.readers import publish_and_check
from timeline import archive, paths

NOW = timedelta(0)
SCHEMA = {"id": pl.Int64, "value": pl.String}


def write(table, ids, value):
    table.upsert(pl.DataFrame({"id": list(ids), "value": value}))


def rows(table, version=None):
    return table.scan(version).collect().sort("id").rows()


def data_files(path):
    return {f.relative_to(path) for f in path.rglob("*") if f.suffix in (".parquet", ".arrow")}


@pytest.fixture
def source(tmp_path):
    table = lh.create_table(tmp_path / "source", SCHEMA, "id", auto_compact=False)
    write(table, range(10), "original")
    return table


def test_a_replica_has_the_rows_history_and_savepoints(source, location):
    source.savepoint("start")
    source.delete([1])
    source.compact(full=True)
    result = source.replicate(location.uri, location.options)
    replica = location.open()
    assert result.version == replica.version == source.version == result.commits - 1
    assert replica.history().equals(source.history())
    assert rows(replica) == rows(source)
    assert rows(replica, "start") == rows(source, "start")
    assert replica.verify().ok


def test_a_table_on_s3_is_replicated_to_disk(s3_location, tmp_path):
    table = s3_location.create(SCHEMA)
    write(table, range(3), "a")
    table.replicate(tmp_path / "copy")
    assert rows(lh.open_table(tmp_path / "copy")) == rows(table)


def test_only_new_files_are_copied_and_the_source_is_only_read(source, tmp_path):
    source.replicate(tmp_path / "copy")
    before = data_files(tmp_path / "source")
    write(source, [1, 20], "second")
    new = data_files(tmp_path / "source") - before
    untouched = set((tmp_path / "source").rglob("*"))
    result = source.replicate(tmp_path / "copy")
    assert (result.commits, result.files) == (1, len(new))
    assert result.bytes == sum((tmp_path / "source" / path).stat().st_size for path in new)
    assert source.replicate(tmp_path / "copy") == replication.ReplicationResult(source.version)
    assert set((tmp_path / "source").rglob("*")) == untouched


def test_many_commits_and_checkpoints_are_copied(source, tmp_path):
    for id in range(70):
        write(source, [100 + id], "x")
    source.replicate(tmp_path / "copy")
    assert data_files(tmp_path / "copy") == data_files(tmp_path / "source")
    assert rows(lh.open_table(tmp_path / "copy")) == rows(source)


def test_cleaning_reaches_the_replica(source, tmp_path):
    source.replicate(tmp_path / "copy")
    source.overwrite([{"id": 1, "value": "new"}])
    source.replicate(tmp_path / "copy")
    source.clean(NOW)
    assert source.replicate(tmp_path / "copy").deleted_files == 1
    assert data_files(tmp_path / "copy") == data_files(tmp_path / "source")
    assert not any(b"original" in file.read_bytes() for file in (tmp_path / "copy").rglob("*.json"))


def test_a_replica_skips_whole_archives_of_cleaned_commits(source, tmp_path, monkeypatch):
    for module in (archive, replication):
        monkeypatch.setattr(module, "SHARD", 4)
    assert paths.SHARD % 4 == 0
    source.replicate(tmp_path / "copy")
    opened = lh.open_table(tmp_path / "copy")
    for id in range(12):
        write(source, [id], "second")
    source.clean(NOW)
    source.replicate(tmp_path / "copy")
    assert opened.history().equals(source.history())
    assert rows(opened) == rows(source)


def plain(source, remember):
    source.delete([1])
    remember()
    source.compact(full=True)


def cleaned(source, remember):
    """Leaves a gap, a savepoint in it, and retained commits that name what was cleaned."""
    for name in ("kept", "dropped"):
        source.overwrite([{"id": 1, "value": name}])
        source.savepoint(name)
        remember()
    write(source, [2], "last")
    cutoff = source.version
    source.restore("dropped")
    source.delete_savepoint("dropped")
    remember()
    times = source.history()["time"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("timeline.clock.now", lambda: times.dt.epoch("us")[cutoff] + 1)
        assert source.clean(timedelta(microseconds=1)).oldest_version == cutoff


@pytest.mark.parametrize("change", [plain, cleaned])
@pytest.mark.parametrize("started", [False, True])
def test_a_replica_killed_at_each_call_is_a_version_and_catches_up(
    source, tmp_path, change, started
):
    seed, versions = tmp_path / "seed", {}
    seed.mkdir()

    def remember():
        for version in range(max(versions, default=-1) + 1, source.version + 1):
            versions[version] = rows(source, version)

    if started:
        source.replicate(seed)
    change(source, remember)
    remember()
    for number in count():
        target = shutil.copytree(seed, tmp_path / str(number))
        fresh = lh.open_table(source.uri)
        if not killed_at(number, lambda fresh=fresh, target=target: fresh.replicate(target)):
            break
        if started or lh.table_exists(target):
            replica = lh.open_table(target)
            assert rows(replica) == versions[replica.version]
            assert replica.verify().problems == ()
        source.replicate(target)
        replica = lh.open_table(target)
        assert (replica.version, rows(replica)) == (source.version, rows(source))
        assert replica.history().equals(source.history())
        assert data_files(target) == data_files(tmp_path / "source")
    assert number > 15


@pytest.mark.parametrize("rival", ["cleaner", "replicator"])
def test_replication_survives_a_rival_at_each_write(source, tmp_path, rival):
    for number in count():
        table = lh.open_table(shutil.copytree(source.uri, tmp_path / f"source{number}"))
        target = tmp_path / f"copy{number}"
        write(table, [1], "second")

        def interfere(table=table, target=target):
            table.overwrite([{"id": 5, "value": "third"}])
            table.clean(NOW)
            if rival == "replicator":
                table.replicate(target)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(replication, "_FILES_AT_ONCE", 1)
            patch.setattr(replication, "in_parallel", lambda call, items, _: list(map(call, items)))
            with at_call(number, interfere, {"write", "create"}) as reached:
                lh.open_table(table.uri).replicate(target)
        if not reached:
            break
        assert lh.open_table(target).verify().ok, reached
        table.replicate(target)
        assert rows(lh.open_table(target)) == [(5, "third")]
    assert number > 5


@pytest.mark.parametrize("source_writes", [0, 1, 3])
def test_a_diverged_target_is_refused_and_left_alone(source, tmp_path, source_writes):
    source.replicate(tmp_path / "copy")
    write(lh.open_table(tmp_path / "copy"), [1], "mine")
    for _ in range(source_writes):
        write(source, [1], "theirs")
        source.clean(NOW)
    before = set((tmp_path / "copy").rglob("*"))
    with pytest.raises(lh.ConflictError, match="has diverged: its version 2"):
        source.replicate(tmp_path / "copy")
    assert set((tmp_path / "copy").rglob("*")) == before


def test_another_table_is_refused_as_a_target(source, tmp_path):
    lh.create_table(tmp_path / "other", SCHEMA, "id")
    with pytest.raises(lh.AlreadyExistsError, match=r"other: .*another table"):
        source.replicate(tmp_path / "other")


@pytest.mark.parametrize("target", ["source", "source/copy", ".", "link/copy"])
def test_a_target_that_overlaps_the_source_is_refused(source, tmp_path, target):
    (tmp_path / "link").symlink_to(source.uri)
    with pytest.raises(lh.DefinitionError, match="must not contain each other"):
        source.replicate(tmp_path / target)


def test_a_damaged_file_is_not_copied(source, tmp_path):
    source.replicate(tmp_path / "copy")
    before = data_files(tmp_path / "source")
    write(source, [50], "second")
    (path,) = data_files(tmp_path / "source") - before
    (tmp_path / "source" / path).write_bytes(b"rot")
    with pytest.raises(lh.CorruptionError, match=path.name):
        source.replicate(tmp_path / "copy")
    assert lh.open_table(tmp_path / "copy").verify().ok


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_replica_can_take_over(source, tmp_path, format):
    source.publish(format)
    source.overwrite([{"id": 1, "value": "new"}])
    source.clean(NOW)
    source.replicate(tmp_path / "copy")
    lh.drop_table(source.uri)
    replica = lh.open_table(tmp_path / "copy")
    assert replica.verify().ok
    write(replica, [2], "after")
    replica.clean(NOW)
    publish_and_check(replica, format)

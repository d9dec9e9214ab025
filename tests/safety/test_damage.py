"""A damaged table gives an error or the right rows, and `verify` names the file."""

import shutil
from contextlib import suppress
from datetime import timedelta
from random import Random

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.format.masks import decode_masks
from lakehouse.format.objects import encode_arrow
from tests.safety import hooks
from tests.safety.steps import SCHEMA, rows_of
from timeline.instant import seal, unseal

KINDS = {
    "marker": "_timeline/table.json",
    "commit": "_timeline/*/commits/*/*.json",
    "savepoint": "_timeline/*/kept/*.json",
    "archive": "_timeline/*/archive/*.json",
    "checkpoint": "_checkpoints/*",
    "mask": "_masks/*",
    "data": "**/*.parquet",
}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


HARMS = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "altered": flip_a_bit,
}


def row(key, ts):
    return {"id": key, "part": key % 2, "ts": ts, "v": key + ts}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A table with every kind of file."""
    hooks.checkpoint_early(monkeypatch)
    hooks.small_shards(monkeypatch, 4)
    table = lh.create_table(tmp_path / "table", SCHEMA, "id", precombine="ts", partition_by="part")
    table.upsert([row(key, 1) for key in range(8)])
    table.savepoint("loaded")
    table.apply_changes([row(0, 2) | {"op": "d"}, row(1, 2) | {"op": "u"}])
    table.clean(timedelta(0))
    table.upsert([row(2, 2)])
    hooks.keep_logs_pending(monkeypatch)
    table.upsert([row(0, 1), row(3, 2)])
    table.savepoint("last")
    return tmp_path / "table"


def commit_file(folder, version):
    (path,) = folder.glob(f"_timeline/*/commits/*/*-v{version}.json")
    return path


def reseal(path, change):
    body = unseal(path.read_bytes(), path.name)
    change(body)
    path.write_bytes(seal(body))


READS = [
    lambda table: rows_of(table.scan()),
    lambda table: rows_of(table.scan("loaded")),
    lambda table: table.get([0, 1, 2, 3]).rows(),
    lambda table: sorted(table.changes("loaded").collect().rows()),
]


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("kind", KINDS)
def test_damage_gives_an_error_or_the_right_rows(folder, kind, harm):
    table = lh.open_table(folder)
    right = [read(table) for read in READS]
    expired = [commit_file(folder, v) for v in range(table.clean(dry_run=True).oldest_version)]
    files = [path for path in sorted(folder.glob(KINDS[kind])) if path not in expired]
    if harm == "missing":
        # With the newest commit gone, what is left is a sound table: the one before that commit.
        files = [path for path in files if path != commit_file(folder, table.version)]
    assert files
    for path in files:
        intact = path.read_bytes()
        HARMS[harm](path)
        # Scans read single columns, and so cannot check a data file's checksum.
        for read, rows in (
            () if (kind, harm) == ("data", "altered") else zip(READS, right, strict=True)
        ):
            with suppress(lh.LakehouseError, pl.exceptions.PolarsError, OSError):
                assert read(lh.open_table(folder)) == rows, path
        try:
            told = " ".join(lh.open_table(folder).verify().problems)
        except (lh.CorruptionError, lh.NotFoundError) as error:
            told = str(error)
        if (kind, harm) == ("marker", "missing"):
            assert "no table" in told
        elif (kind, harm) == ("archive", "missing"):
            assert lh.open_table(folder).history().height == len(table.history()) and not told
        else:
            assert str(path.relative_to(folder)) in told
        path.write_bytes(intact)


@pytest.mark.parametrize("harm", ["missing", "empty", "cut"])
def test_a_damaged_data_file_is_a_corruption_error_in_the_tables_own_calls(folder, harm):
    table = lh.open_table(folder)
    HARMS[harm](folder / table.files().filter(kind="base")["path"][0])
    for action in (lambda: table.get(list(range(8))), lambda: table.compact(full=True)):
        with pytest.raises(lh.CorruptionError):
            action()


def test_compaction_does_not_give_altered_values_a_new_checksum(tmp_path):
    table = lh.create_table(tmp_path, {"id": pl.Int64, "v": pl.Int64}, "id")
    table.upsert([{"id": 1, "v": 1}, {"id": 2, "v": 2}])
    (path,) = tmp_path.glob("*.parquet")
    pl.read_parquet(path).with_columns(v=pl.col("v") + 1).write_parquet(path)
    with suppress(lh.CorruptionError):
        table.delete([1])
        table.compact(full=True)
        table.clean(timedelta(0))
    assert not table.verify().ok


def test_a_write_after_a_gap_in_the_commits_is_not_lost(folder):
    behind, ahead = lh.open_table(folder), lh.open_table(folder)
    gap = ahead.upsert([row(20, 1)]).version
    ahead.upsert([row(21, 1)])
    commit_file(folder, gap).unlink()
    behind.upsert([row(22, 1)])
    assert lh.open_table(folder).get([20, 21, 22]).height == 3
    assert commit_file(folder, gap + 1).parent.parent.parent.name in behind.verify().problems[0]


def test_a_handle_notices_that_the_newest_commit_is_gone(folder):
    table = lh.open_table(folder)
    commit_file(folder, table.version).unlink()
    with pytest.raises(lh.CorruptionError, match="missing"):
        table.upsert([row(20, 1)])


@pytest.mark.parametrize("kind", ["commit", "checkpoint", "savepoint"])
def test_clean_deletes_nothing_while_it_cannot_tell_what_is_needed(folder, kind):
    table = lh.open_table(folder)
    victims = (
        [commit_file(folder, table.version - 1)] if kind == "commit" else folder.glob(KINDS[kind])
    )
    for path in victims:
        path.unlink()
    before = set(folder.glob(KINDS["data"]))
    with pytest.raises(lh.CorruptionError):
        lh.open_table(folder).clean()
    assert set(folder.glob(KINDS["data"])) == before


def test_verify_names_a_key_that_lives_twice(tmp_path):
    table = lh.create_table(tmp_path, SCHEMA, "id")
    table.upsert([row(1, 1), row(2, 1)])
    version = table.upsert([row(2, 2)]).version
    reseal(commit_file(tmp_path, version), lambda body: body["state"].update(recent_masks={}))
    (problem,) = lh.open_table(tmp_path).verify().problems
    assert "twice" in problem and "2" in problem


@pytest.mark.parametrize("where", ["marker", "commit"])
def test_a_newer_reader_version_is_refused(folder, where):
    handle = lh.open_table(folder)
    version = lh.open_table(folder).upsert([row(20, 1)]).version
    path = folder / KINDS["marker"] if where == "marker" else commit_file(folder, version)
    reseal(path, lambda body: body.update(reader_version=2))
    for action in (handle.scan, lambda: lh.open_table(folder), lambda: lh.drop_table(folder)):
        with pytest.raises(lh.CorruptionError, match="format version 2 to read"):
            action()


def test_a_newer_writer_version_stops_writes_but_not_reads(folder):
    table = lh.open_table(folder)
    rows = rows_of(table.scan())
    reseal(commit_file(folder, table.version), lambda b: b.update(writer_version=2, novelty=1))
    table, files = lh.open_table(folder), set(folder.rglob("*"))
    for action in (
        lambda: table.upsert([row(20, 1)]),
        lambda: table.compact(full=True),
        lambda: table.clean(timedelta(0)),
        lambda: table.restore("loaded"),
        lambda: lh.drop_table(folder),
    ):
        with pytest.raises(lh.CorruptionError, match="format version 2 to write"):
            action()
    assert (rows_of(table.scan()), set(folder.rglob("*"))) == (rows, files)


def test_a_copy_of_the_folder_is_a_table_of_its_own(folder, tmp_path):
    rows = rows_of(lh.scan(folder))
    shutil.copytree(folder, tmp_path / "copy")
    lh.drop_table(folder)
    assert rows_of(lh.scan(tmp_path / "copy")) == rows


def garbled(data, random):
    start = random.randrange(len(data))
    end = random.choice([start, start + 1, start + random.randrange(64), len(data)])
    return data[:start] + random.randbytes(random.choice([0, 1, end - start])) + data[end:]


@pytest.mark.parametrize("kind", ["marker", "commit", "checkpoint", "mask"])
def test_garbled_bytes_are_always_refused(folder, kind):
    random, table = Random(kind), lh.open_table(folder)
    latest = table._store.latest()
    path = {
        "marker": folder / KINDS["marker"],
        "commit": commit_file(folder, table.version),
        "checkpoint": folder / latest.files.checkpoint.path,
        "mask": folder / latest.mask_objects[0].path,
    }[kind]
    intact = path.read_bytes()
    for data in filter(intact.__ne__, (garbled(intact, random) for _ in range(150))):
        path.write_bytes(data)
        with pytest.raises(lh.CorruptionError, match=path.name):
            lh.open_table(folder).files()


def places(value):
    """Every (container, key) in a JSON value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def test_a_malformed_commit_with_a_right_checksum_is_refused_or_parsed(folder):
    random, path = Random(0), commit_file(folder, lh.open_table(folder).version)
    intact, refused = path.read_bytes(), 0
    for _ in range(400):
        body = unseal(intact, "")
        container, key = random.choice(list(places(body)))
        container[key] = random.choice([None, -1, 2**40, 1.5, "", "x", [], [[]], {}, True])
        if random.random() < 0.2:
            del container[key]
        path.write_bytes(seal(body))
        try:
            lh.open_table(folder)
        except lh.CorruptionError:
            refused += 1
    assert refused > 100


def test_a_malformed_mask_with_a_right_checksum_is_refused_or_parsed(folder):
    random, intact = Random(0), next(folder.glob(KINDS["mask"])).read_bytes()
    masks = pl.read_ipc(intact)
    refused = 0
    for _ in range(300):
        bitmaps = pl.Series([garbled(each, random) for each in masks["positions"]])
        try:
            decode_masks(encode_arrow(masks.with_columns(positions=bitmaps)), "mask")
        except lh.CorruptionError:
            refused += 1
    assert refused > 100
    for other in (
        b"",
        intact[:-9],
        encode_arrow(masks[:, :1]),
        encode_arrow(masks.with_columns(positions=1)),
    ):
        with pytest.raises(lh.CorruptionError, match="not a mask"):
            decode_masks(other, "mask")


@pytest.mark.parametrize("path", ["../outside.parquet", "/outside.parquet"])
def test_a_commit_cannot_point_outside_its_table(tmp_path, path):
    table = lh.create_table(tmp_path / "table", SCHEMA, "id")
    version = table.upsert([row(1, 1)]).version
    shutil.move(next(tmp_path.glob("table/*.parquet")), tmp_path / "outside.parquet")
    commit = commit_file(tmp_path / "table", version)
    reseal(commit, lambda body: body["state"]["files"]["added"][0].update(path=path))
    with pytest.raises(lh.CorruptionError):
        lh.open_table(tmp_path / "table").get([1])


def test_fields_that_a_later_writer_adds_do_not_stop_a_reader(tmp_path):
    table = lh.create_table(
        tmp_path, {**SCHEMA, "w": pl.Int64}, "id", partition_by=lh.Bucket("id", 2)
    )
    table.upsert([{"id": key, "w": 0} for key in range(4)])
    version = table.update([{"id": 1, "w": 5}]).version

    def extend(body):
        state = body["state"]
        columns, levels = (
            state["definition"]["schema"]["columns"],
            state["definition"]["partitioning"],
        )
        for record in (
            body,
            state,
            state["files"]["added"][0],
            state["patches"][0],
            columns[0],
            levels[0],
        ):
            record["later"] = 1
        body["writer_version"] = 2

    reseal(commit_file(tmp_path, version), extend)
    assert lh.open_table(tmp_path).scan().collect()["w"].sum() == 5
    with pytest.raises(lh.CorruptionError, match="version 2 to write"):
        lh.open_table(tmp_path).delete([1])

"""What users stored keeps opening, and the format page is enough to read it."""

import random
import shutil
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyroaring import BitMap

import lakehouse as lh
from tests.frozen import reader
from tests.frozen.build import build, row


@pytest.fixture(params=["v1.zip", "written today"])
def folder(request, tmp_path):
    if request.param.endswith(".zip"):
        shutil.unpack_archive(Path(__file__).with_name(request.param), tmp_path)
    else:
        build(tmp_path)
    return tmp_path


def versions(folder, table_type):
    paths = folder.glob(f"{table_type}-v*.parquet")
    found = {int(path.stem.partition("-v")[2]): pl.read_parquet(path) for path in paths}
    assert len(found) > 10
    return sorted(found.items())


def test_every_version_reads_as_it_was_stored_and_takes_writes(folder):
    for table_type in ("mor", "cow"):
        table = lh.open_table(folder / table_type)
        assert table.verify().problems == ()
        assert table.last_batch("feed") == (1, "offset 40")
        for version, rows in versions(folder, table_type):
            assert_frame_equal(table.scan(version).collect().sort("shop", "id"), rows)
            assert reader.read(folder / table_type, version) == rows.to_dicts()
        assert reader.read(folder / table_type) == rows.to_dicts()

        # Key 3 has a tombstone at 5. New rows must land in the tablets that old ones are in.
        tablets = table.partitions()["tablet"].to_list()
        table.upsert(pl.DataFrame([row(3, 4), row(1, 9)]).drop("note"))
        table.compact(full=True)
        table.clean(timedelta(0))
        assert table.get([("us", 3), ("us", 1)])["ts"].to_list() == [9]
        assert table.partitions()["tablet"].to_list() == tablets
        assert table.verify().problems == ()


def test_the_stored_table_has_every_kind_of_file_and_action(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("v1.zip"), tmp_path)
    mor, cow = (lh.open_table(tmp_path / name) for name in ("mor", "cow"))
    assert {*mor.history()["action"], *cow.history()["action"]} == {
        *("create", "commit", "deltacommit", "compaction", "alter"),
        *("savepoint", "restore", "publish", "clean"),
    }
    kinds = {("base", False), ("log", True), ("deletes", False), ("deletes", True)}
    assert {*mor.files().select("kind", "pending").rows()} >= kinds
    folders = {path.parent.name for path in (tmp_path / "mor").rglob("*") if path.is_file()}
    assert folders >= {"_masks", "_patches", "_checkpoints", "logs", "_deletes", "kept", "archive"}


@pytest.mark.parametrize("optimize", [False, True])
def test_the_reader_decodes_every_kind_of_roaring_container(optimize):
    dense = random.Random(1).sample(range(65536, 131072), 30000)
    for positions in (BitMap([5, *dense, *range(200_000, 300_000)]), BitMap(range(9, 99))):
        bitmap = BitMap(list(positions), optimize=optimize)
        assert list(reader.roaring(bitmap.serialize())) == list(positions)

"""Tables that Spark wrote: each NAME.zip in the folder, with its rows in NAME.parquet."""

import os
import shutil
from pathlib import Path

import fsspec
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import lakehouse as lh
from lakehouse.connectors.importing import import_table

pytestmark = pytest.mark.services
ARCHIVES = sorted(Path(os.environ["LAKEHOUSE_HUDI_TABLES"]).glob("*.zip"))


def unpacked(archive, folder):
    """The table's folder, and its hoodie.properties."""
    shutil.unpack_archive(archive, folder)
    (file,) = folder.glob("*/.hoodie/hoodie.properties")
    lines = (line.partition("=") for line in file.read_text().splitlines())
    return file.parents[1], {name.removeprefix("hoodie.table."): value for name, _, value in lines}


def names(text):
    return tuple(filter(None, (text or "").split(",")))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
@pytest.mark.parametrize("place", ["local", "s3"])
def test_a_hudi_table_imports_whole_or_reports_its_duplicates(request, tmp_path, archive, place):
    folder, config = unpacked(archive, tmp_path / "hudi")
    source = request.getfixturevalue(f"{place}_location")
    fs, root = fsspec.core.url_to_fs(source.uri, **source.options)
    fs.put(str(folder), root, recursive=True)
    expected = pl.read_parquet(archive.with_suffix(".parquet"))
    key = names(config["recordkey.fields"])
    ordering = names(config.get("ordering.fields") or config.get("precombine.field"))
    newest = expected.sort(ordering).unique(key, keep="last")
    surplus = expected.height - newest.height

    def run(**choices):
        return import_table(source.uri, tmp_path / "new", source_options=source.options, **choices)

    if surplus:
        with pytest.raises(lh.DataError, match=f"duplicates.*--deduplicate.* drops {surplus}"):
            run()
        assert not lh.table_exists(tmp_path / "new")
    result = run(deduplicate=bool(surplus))
    table = result.table
    assert (result.format, result.rows, result.dropped) == ("hudi", newest.height, surplus)
    assert_frame_equal(table.scan().collect().sort(key), newest.sort(key))
    assert (table.primary_key, table.precombine) == (key, ordering)
    assert table.partition_by == names(config.get("partition.fields"))
    assert table.table_type == {"MERGE_ON_READ": "mor", "COPY_ON_WRITE": "cow"}[config["type"]]


@pytest.mark.parametrize("archive", ARCHIVES[:1], ids=lambda path: path.stem)
def test_hudis_record_key_can_be_the_key(tmp_path, archive):
    folder, _ = unpacked(archive, tmp_path / "hudi é")
    table = import_table(folder, tmp_path / "new", key="_hoodie_record_key", deduplicate=True).table
    assert [name for name in table.schema if name.startswith("_hoodie")] == ["_hoodie_record_key"]

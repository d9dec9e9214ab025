import polars as pl
import pytest

from lakehouse.connectors.files.columns import Target
from lakehouse.connectors.files.options import ReadOptions
from lakehouse.connectors.files.source import open_source
from lakehouse.connectors.files.staging import stage


@pytest.fixture
def staged(tmp_path):
    """Stage `content` for a table keyed by `id`: a new one, or one of `schema`."""

    def staged(content, name="in.csv", schema=(), **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        options = ReadOptions(**options)
        source = open_source(str(path), options, tmp_path)
        return stage([source], Target(("id",), pl.Schema(schema)), options, stream=False)

    return staged


@pytest.fixture
def read(staged):
    def read(*arguments, **options):
        return pl.concat(staged(*arguments, **options).frames).lazy().collect()

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of a few kilobytes span many batches."""
    monkeypatch.setattr("lakehouse.connectors.files.blocks.BLOCK_BYTES", 512)
    monkeypatch.setattr("lakehouse.connectors.files.blocks.MAX_ROW_BYTES", 512)

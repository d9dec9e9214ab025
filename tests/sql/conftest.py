import pytest

import lakehouse as lh


@pytest.fixture
def catalog(tmp_path):
    return lh.Catalog(tmp_path / "warehouse")


@pytest.fixture
def rows(catalog):
    """Runs statements and gives the last one's rows, sorted."""

    def run(text, **frames):
        return sorted(catalog.sql(text, frames).collect().rows(), key=repr)

    return run

import polars as pl
import pytest

import lakehouse as lh

MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def catalog(tmp_path):
    """`orders` has tablets of two sizes and markup in every place that takes text."""
    catalog = lh.Catalog(str(tmp_path))
    table = catalog.create_table(
        "orders",
        {"id": pl.Int64, "region": pl.String, MARKUP: pl.String},
        primary_key="id",
        partition_by=["region"],
        defaults={MARKUP: MARKUP},
        properties={"comment": MARKUP},
        auto_compact=False,
    )
    table.upsert(pl.DataFrame({"id": range(5000), "region": [MARKUP] * 10 + ["north"] * 4990}))
    table.compact(full=True)
    catalog.create_table("empty", {"id": pl.Int64}, primary_key="id")
    return catalog

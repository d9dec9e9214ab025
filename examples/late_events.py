"""A change feed whose events arrive late, and whose batches arrive twice."""

import tempfile

import polars as pl

import lakehouse as lh

batches = [
    [
        {"op": "c", "id": 1, "lsn": 10, "status": "placed"},
        {"op": "c", "id": 2, "lsn": 11, "status": "placed"},
    ],
    [
        {"op": "u", "id": 1, "lsn": 30, "status": "shipped"},
        {"op": "d", "id": 2, "lsn": 31},
    ],
    [
        {"op": "u", "id": 1, "lsn": 20, "status": "paid"},  # Late: loses to the row.
        {"op": "u", "id": 2, "lsn": 21, "status": "paid"},  # Late: loses to the delete.
        {"op": "c", "id": 3, "lsn": 32, "status": "placed"},
    ],
]

with tempfile.TemporaryDirectory() as folder:
    orders = lh.create_table(
        folder,
        {"id": pl.Int64, "lsn": pl.Int64, "status": pl.String},
        primary_key="id",
        precombine="lsn",
    )
    for number, events in enumerate(batches):
        orders.apply_changes(events, batch_id=("orders-feed", number))

    # After a crash, a producer may send its last batch again.
    print("replayed:", orders.apply_changes(batches[2], batch_id=("orders-feed", 2)).replayed)
    print("orders:", orders.scan().sort("id").collect().rows())
    print(orders.changes(since=1).sort("id", "lsn").collect())

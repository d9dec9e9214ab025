"""A table's life: create it, fill it row by row, scan, update, delete and drop."""

import tempfile

import polars as pl

import lakehouse as lh

with tempfile.TemporaryDirectory() as folder:
    catalog = lh.Catalog(folder)
    people = catalog.create_table(
        "person",
        {"id": pl.Int32, "name": pl.String, "age": pl.Int32, "sex": pl.Int8},
        primary_key="id",
        partition_by=lh.Bucket("id", 3),
    )

    with people.session(flush="manual") as session:
        for number in range(1, 11):
            session.insert(
                {"id": number, "name": f"person {number}", "age": 20 + number, "sex": number % 2}
            )
        session.insert({"id": 1, "name": "a duplicate"})
        session.flush()  # One commit.
        for error in session.errors():
            print("refused:", error.message)

    print(people.scan().filter(pl.col("age") > 27).sort("id").collect())

    people.update([{"id": 1, "name": "kobe"}])  # The other columns keep their values.
    print("updated:", people.get(1).rows())

    people.delete([2, 3])
    print("rows left:", people.scan().select(pl.len()).collect().item())

    catalog.drop_table("person")
    print("tables left:", catalog.list_tables())

from datetime import date
from decimal import Decimal

import polars as pl
import pytest

import lakehouse as lh


def test_hudis_example_runs_as_written(rows):
    assert rows("""
        create table if not exists hudi_table2 (id int, name string, price double) using hudi
        options (type = 'cow', primaryKey = 'id', preCombineField = 'price');
        insert into hudi_table2 select 1, '1', 1.0;
        insert into hudi_table2 select 2, '1', 1.0;
        update hudi_table2 set name = '3' where id = 1;
        delete from hudi_table2 where id = 2;
        select * from hudi_table2;        -- (1, '3', 1.0)
    """) == [(1, "3", 1.0)]


def test_every_spark_type_is_stored_and_described(catalog):
    cases = {
        "boolean": "true",
        "tinyint": "1Y",
        "smallint": "1S",
        "bigint": "1L",
        "float": "1.5F",
        "double": "1.5D",
        "decimal(7,2)": "12345.67",
        "string": "'a'",
        "binary": "x'00ff'",
        "date": "date'2024-02-29'",
        "timestamp": "timestamp'2024-02-29 01:02:03.000004'",
        "timestamp_ntz": "timestamp_ntz'2024-02-29 01:02:03'",
        "interval day to second": "interval 90 minutes",
        "interval year to month": "interval 14 months",
        "array<array<int>>": "array(array(1, null))",
        "map<string,struct<a:int,b:string>>": "map('k', named_struct('a', 1, 'b', 'x'))",
    }
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(cases))
    values = ", ".join(cases.values())
    catalog.sql(
        f"CREATE TABLE t (id INT PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {values})"
    )
    assert catalog.sql("DESCRIBE t").collect()["data_type"].to_list() == ["int", *cases]
    assert catalog.table("t").get([1]).rows() == catalog.sql(f"SELECT 1, {values}").collect().rows()


def test_other_spellings_of_types(catalog):
    catalog.sql(
        "CREATE TABLE t (a LONG PRIMARY KEY, b VARCHAR(3), c DEC, d REAL, e BYTE, f NUMERIC(4))"
    )
    expected = [pl.Int64, pl.String, pl.Decimal(10, 0), pl.Float32, pl.Int8, pl.Decimal(4, 0)]
    assert catalog.table("t").schema.dtypes() == expected


def test_hudis_options_define_the_table_in_any_letter_case(catalog, caplog):
    catalog.sql("""
        CREATE TABLE t (Id INT, ts BIGINT NOT NULL, price DECIMAL(5,2) DEFAULT -1.5 COMMENT 'net')
        USING HUDI COMMENT 'Orders' PARTITIONED BY (dt STRING)
        TBLPROPERTIES (TYPE = 'MOR', 'primarykey' = 'ID, dt', orderingFields 'TS', owner = 'me',
          hoodie.bucket.index.num.buckets = 4, 'hoodie.bucket.index.hash.field' = 'id',
          'hoodie.cleaner.commits.retained' = '3', auto_compact = false)
    """)
    table = catalog.table("t")
    assert (table.primary_key, table.precombine, table.table_type) == (("Id", "dt"), ("ts",), "mor")
    assert table.partition_by == ("dt", lh.Bucket("Id", 4))
    assert table.defaults == {"price": Decimal("-1.50")}
    assert "ts" in table.not_null
    stored = {"owner": "me", "comment": "Orders", "comment.price": "net", "auto_compact": False}
    assert table.properties.items() >= stored.items()
    assert "hoodie.cleaner.commits.retained has no effect" in caplog.text


def test_using_hudi_defaults_to_copy_on_write(catalog):
    catalog.sql("CREATE TABLE a (id INT) USING hudi OPTIONS (primaryKey 'id')")
    catalog.sql("CREATE TABLE b (id INT PRIMARY KEY)")
    assert [catalog.table(name).table_type for name in "ab"] == ["cow", "mor"]


def test_kudus_partitioning(catalog):
    catalog.sql("""
        CREATE TABLE t (id BIGINT, n INT, v STRING NULL ENCODING DICT_ENCODING, PRIMARY KEY (id, n))
        PARTITION BY HASH (id) PARTITIONS 4,
          RANGE (n) (PARTITION VALUES < -5, PARTITION 0 <= VALUES < 10, PARTITION VALUE = 15,
                     PARTITION 20 < VALUES <= 30, PARTITION 40 <= VALUES)
        STORED AS KUDU;
        CREATE TABLE u (a STRING, d DATE) PRIMARY KEY (a, d)
        PARTITION BY RANGE (PARTITION ('a', '2024-01-01') <= VALUES < ('b', '2024-01-01'))
    """)
    bounds = [(None, -5), (0, 10), (15, 16), (21, 31), (40, None)]
    assert catalog.table("t").partition_by == (lh.Bucket("id", 4), lh.Range("n", bounds))
    pair = (("a", date(2024, 1, 1)), ("b", date(2024, 1, 1)))
    assert catalog.table("u").partition_by == (lh.Range(["a", "d"], [pair]),)


def test_partition_transforms(catalog):
    catalog.sql("""CREATE TABLE t (id INT PRIMARY KEY, d DATE, n INT)
        PARTITIONED BY (months(d), bucket(2, n)) CLUSTERED BY (id) INTO 3 BUCKETS""")
    levels = (lh.Range("d", every="1mo"), lh.Bucket("n", 2), lh.Bucket("id", 3))
    assert catalog.table("t").partition_by == levels


def test_as_select_loads_the_rows_by_precombine(catalog, rows):
    assert rows("""
        CREATE TABLE t USING hudi PARTITIONED BY (p) OPTIONS (primaryKey 'id', preCombineField 'ts')
        AS SELECT * FROM VALUES (1, 7, 'x'), (1, 6, 'y') v(id, ts, p);
        CREATE TABLE u LIKE t;
        SELECT * FROM t UNION ALL SELECT * FROM u
    """) == [(1, 7, "x")]
    assert catalog.table("u").partition_by == ("p",)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_failed_as_select_leaves_no_table(catalog, tmp_path, elsewhere):
    location = f"LOCATION '{tmp_path / 'other'}'" if elsewhere else ""
    with pytest.raises(lh.DataError, match="id"):
        catalog.sql(f"CREATE TABLE t PRIMARY KEY (id) {location} AS SELECT cast(null AS INT) id")
    assert catalog.list_tables() == []
    assert not lh.table_exists(tmp_path / "other")


def test_a_failed_as_select_spares_the_rows_of_another_writer(catalog, monkeypatch):
    def fail_after_another_write(*_):
        catalog.table("t").insert([{"id": 7}])
        raise lh.DataError("refused")

    monkeypatch.setattr(lh.Table, "upsert", fail_after_another_write)
    with pytest.raises(lh.DataError, match="refused"):
        catalog.sql("CREATE TABLE t PRIMARY KEY (id) AS SELECT 1 id")
    assert catalog.table("t").scan().collect().rows() == [(7,)]


def test_a_table_with_a_location_is_found_again_and_outlives_its_name(catalog, tmp_path, rows):
    location = tmp_path / "other"
    create = f"CREATE TABLE t (id INT PRIMARY KEY, v INT DEFAULT 2) LOCATION '{location}'"
    catalog.sql(f"{create}; INSERT INTO t (id) VALUES (1)")
    assert lh.Catalog(catalog.uri).sql("SELECT * FROM t").collect().rows() == [(1, 2)]
    assert rows(f"DROP TABLE t; {create}; SELECT * FROM t") == [(1, 2)]
    catalog.sql("ALTER TABLE t ADD COLUMN w INT DEFAULT 3")
    assert rows(f"CREATE TABLE u USING hudi LOCATION '{location}'; SELECT * FROM u") == [(1, 2, 3)]
    with pytest.raises(lh.AlreadyExistsError):
        catalog.sql(f"CREATE TABLE v (other STRING PRIMARY KEY) LOCATION '{location}'")


def test_purge_deletes_a_table_with_a_location(catalog, tmp_path):
    location = tmp_path / "other"
    catalog.sql(f"CREATE TABLE t (id INT PRIMARY KEY) LOCATION '{location}'; DROP TABLE t PURGE")
    catalog.sql("CREATE TABLE u (id INT PRIMARY KEY); DROP TABLE u PURGE")
    assert (catalog.list_tables(), lh.table_exists(location)) == ([], False)


def test_table_names_match_in_any_letter_case(catalog, rows):
    catalog.sql(
        "CREATE TABLE Orders (id INT PRIMARY KEY); CREATE TABLE IF NOT EXISTS ORDERS (x INT)"
    )
    assert rows("INSERT INTO default.orders VALUES (1); SELECT oRDERS.ID FROM ORDERS") == [(1,)]
    with pytest.raises(lh.AlreadyExistsError):
        catalog.sql("CREATE TABLE orders (id INT PRIMARY KEY)")
    catalog.sql("DROP TABLE orders; DROP TABLE IF EXISTS orders")
    with pytest.raises(lh.NotFoundError, match="orders"):
        catalog.sql("DROP TABLE orders")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("(id INT)", "needs one primary key"),
        ("(id INT PRIMARY KEY, b INT) OPTIONS (primaryKey 'b')", "needs one primary key"),
        ("(id INT) OPTIONS (primaryKey 'nope')", "no column 'nope'"),
        ("(id INT PRIMARY KEY, ID INT)", "'id' is there twice"),
        ("(id INT PRIMARY KEY, v VARIANT)", "VARIANT"),
        ("(id INT PRIMARY KEY, v DECIMAL(39,0))", "precision"),
        ("(id INT PRIMARY KEY, v INT GENERATED ALWAYS AS (id))", "GENERATED"),
        ("(id INT PRIMARY KEY, v DATE DEFAULT current_date())", "changes with time"),
        ("(id INT PRIMARY KEY, CHECK (id > 0))", "CHECK"),
        ("(id INT PRIMARY KEY) USING parquet", "USING parquet"),
        ("(id INT PRIMARY KEY) OPTIONS (type 'fast')", "'cow' or 'mor'"),
        ("(id INT PRIMARY KEY) OPTIONS (precombine 'id')", "preCombineField"),
        ("(id INT PRIMARY KEY) OPTIONS (hoodie.sql.insert.mode 'non-strict')", "change the rows"),
        (
            "(id INT PRIMARY KEY) OPTIONS (payloadClass 'x.PartialUpdateAvroPayload')",
            "change the rows",
        ),
        ("(id INT PRIMARY KEY) OPTIONS ('fs.s3a.secret.key' 'hunter2')", "credential"),
        ("(id INT PRIMARY KEY) AS SELECT 1", "not both"),
    ],
)
def test_a_bad_definition_is_refused_and_creates_nothing(catalog, rest, message):
    with pytest.raises(lh.DefinitionError, match=message) as raised:
        catalog.sql(f"CREATE TABLE t {rest}")
    assert "hunter2" not in str(raised.value)
    assert catalog.list_tables() == []


def test_a_view_reads_the_latest_rows_and_keeps_its_frames(catalog, rows):
    catalog.sql(
        "CREATE TABLE t (id INT PRIMARY KEY);"
        "CREATE TEMP VIEW v (n) AS SELECT id FROM t UNION ALL SELECT * FROM extra",
        {"extra": pl.DataFrame({"x": [9]})},
    )
    assert rows("INSERT INTO t VALUES (1); SELECT n FROM V") == [(1,), (9,)]
    with pytest.raises(lh.DefinitionError, match="view"):
        catalog.sql("DELETE FROM v")
    with pytest.raises(lh.NotFoundError):
        catalog.sql("DROP VIEW v; SELECT * FROM v")

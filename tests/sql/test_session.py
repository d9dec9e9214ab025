"""Settings, SHOW and DESCRIBE, results, refusals and limits."""

import polars as pl
import pytest

import lakehouse as lh
from lakehouse.sql import compile_condition, refusals


@pytest.fixture
def table(catalog):
    catalog.sql("""
        CREATE TABLE t (id BIGINT PRIMARY KEY, n SMALLINT COMMENT 'count')
        PARTITIONED BY (p STRING, d DATE);
        INSERT INTO t VALUES (1, 1, 'a', '2024-01-01'), (2, 2, 'b', '2024-01-02'),
          (3, 3, null, '2024-01-02')
    """)
    return catalog.table("t")


def test_show_and_describe(catalog, table, rows):
    catalog.sql("CREATE TEMPORARY VIEW tv AS SELECT 1.5 AS x")
    assert rows("SHOW TABLES") == [("", "tv", True), ("default", "t", False)]
    assert rows("SHOW TABLES IN default LIKE 'x|*V'") == [("", "tv", True)]
    assert rows("SHOW COLUMNS IN t") == [("d",), ("id",), ("n",), ("p",)]
    assert (
        rows("DESC tv") == rows("DESCRIBE QUERY SELECT * FROM tv") == [("x", "decimal(2,1)", None)]
    )
    described = catalog.sql("DESCRIBE TABLE EXTENDED t").collect().rows()
    assert described[:2] == [("id", "bigint", None), ("n", "smallint", "count")]
    assert {("# Partition Information", "", ""), ("primaryKey", "id", "")} <= set(described)
    assert rows("SHOW FUNCTIONS LIKE 'up*'") == [("upper",)]


def test_show_partitions_lists_those_with_rows(catalog, table, rows):
    null = ("p=__HIVE_DEFAULT_PARTITION__/d=2024-01-02",)
    assert rows("DELETE FROM t WHERE id = 2; SHOW PARTITIONS t") == [null, ("p=a/d=2024-01-01",)]
    assert rows("SHOW PARTITIONS t PARTITION (d = '2024-01-02')") == [null]
    catalog.sql(
        "CREATE TABLE u PRIMARY KEY (id) PARTITION BY HASH PARTITIONS 2 AS SELECT * FROM range(9)"
    )
    assert len(rows("SHOW PARTITIONS u")) == 2


def test_tuning_is_accepted_with_a_notice_that_hides_the_value(catalog, table, caplog):
    catalog.sql("""
        SET hoodie.upsert.shuffle.parallelism = 2; SET hoodie.sync.password=hunter2;
        SET hoodie.sql.insert.mode = upsert; SET spark.sql.ansi.enabled = true; USE default;
        CREATE INDEX by_n ON t USING column_stats(n) OPTIONS (expr = 'identity'); REFRESH TABLE t
    """)
    assert [record.levelname for record in caplog.records] == ["WARNING"] * 4
    assert "by_n" in caplog.text and "hunter2" not in caplog.text


def test_result_columns_have_sparks_names_made_distinct(catalog, table):
    result = catalog.sql("SELECT ID, id, id + 1, count(*), max(n), 'x' FROM t GROUP BY id")
    assert result.collect_schema().names() == ["ID", "id", "(id + 1)", "count(1)", "max(n)", "x"]
    assert catalog.sql("SELECT a.n, b.n FROM t a, t b").collect_schema().names() == ["n", "n_2"]


def test_names_that_polars_reads_as_patterns_stay_names(catalog):
    frame = pl.DataFrame({"*": [1], "^a.*$": [2], "ab": [3], "a`b;": [4]})
    result = catalog.sql("SELECT `^a.*$` AS `*`, `*` + `a``b;` AS `^.*$` FROM f", {"f": frame})
    assert result.collect().to_dicts() == [{"*": 2, "^.*$": 5}]


@pytest.mark.parametrize(
    "where",
    [
        "id = 2",
        "n = 2",
        "x.n IN (2, 70)",
        "p = 'b' AND 1 / n > 0",
        "d = '2024-01-02' AND p IS NOT NULL",
    ],
)
def test_filters_reach_the_scan_and_prune_files(catalog, table, tmp_path, where):
    table.compact(full=True)
    [other] = table.files().filter(pl.col("path").str.contains("p=a"))["path"]
    (tmp_path / "warehouse" / "t" / other).unlink()
    query = f"SELECT x.id FROM (SELECT * FROM t) x JOIN range(5) r ON r.id = x.id % 9 WHERE {where}"
    assert catalog.sql(query.replace("WHERE id", "WHERE x.id")).collect().rows() == [(2,)]


def test_a_fault_is_raised_when_the_rows_are_collected_and_shows_the_value(catalog, table):
    query = catalog.sql("SELECT cast(p AS INT) FROM t WHERE id = 2")
    with pytest.raises(lh.DataError) as raised:
        query.collect()
    assert (
        str(raised.value) == "Cannot cast 'b' from string to int: it is malformed or out of range"
    )


def test_a_map_whose_keys_do_not_cast_is_a_fault(rows):
    assert rows("SELECT try_cast(map('a', 1, '2', 2) AS MAP<INT, INT>)") == [(None,)]
    with pytest.raises(lh.DataError, match="Cannot cast"):
        rows("SELECT cast(map('a', id) AS MAP<INT, INT>) FROM range(2)")


def test_a_condition_compiles_to_a_polars_expression():
    frame = pl.DataFrame({"n": [0, 5, 20]})
    assert frame.filter(compile_condition("N <> 0 AND 10 / n > 1", frame.schema)).rows() == [(5,)]


def test_each_row_draws_its_own_random_values(rows):
    query = "SELECT count(DISTINCT u), count(DISTINCT r), max(r) < 1, count_if(r = q) FROM"
    assert rows(f"{query} (SELECT uuid() u, rand() r, rand() q FROM range(50))") == [
        (50, 50, True, 0)
    ]
    assert rows("SELECT count(DISTINCT col1) FROM VALUES (uuid()), (uuid())") == [(2,)]


def test_statements_before_an_error_stay_committed(catalog, table, rows):
    with pytest.raises(lh.DefinitionError, match="line 2"):
        catalog.sql("DELETE FROM t WHERE id = 1;\nSELECT 1 +; DELETE FROM t")
    assert rows("SELECT count(*) FROM t") == [(2,)]
    assert catalog.sql(" -- nothing\n;;") is None


@pytest.mark.parametrize(
    ("statement", "construct"),
    [
        ("SELECT * FROM t TABLESAMPLE (1 ROWS)", "SAMPLE"),
        ("SELECT * FROM t PIVOT (sum(n) FOR p IN ('a'))", "PIVOT"),
        ("SELECT * FROM t, LATERAL (SELECT n)", "LATERAL"),
        ("WITH RECURSIVE c AS (SELECT 1) SELECT * FROM c", "RECURSIVE"),
        ("SELECT * FROM other.t", "database"),
        ("SELECT * FROM parquet.`/data`", "database"),
        ("SELECT soundex(p) FROM t", "soundex"),
        ("SELECT p COLLATE UTF8_LCASE FROM t", "COLLATE"),
        ("SELECT p RLIKE '(?<=a)b' FROM t", "regular expression"),
        ("SELECT p RLIKE '[[:alpha:]]' FROM t", "regular expression"),
        ("SELECT regexp_replace(p, '.*', 'x') FROM t", "empty string"),
        ("SELECT date_format(d, 'QQQ') FROM t", "QQQ"),
        ("SELECT to_date(p, 'yyyy a') FROM t", "'a' without 'h'"),
        ("SELECT collect_list(n ORDER BY id) FROM t", "ORDER BY"),
        ("SELECT sum(n) OVER (ORDER BY id ROWS 1 PRECEDING EXCLUDE TIES) FROM t", "EXCLUDE"),
        ("SELECT n > ALL (SELECT 1) FROM t", "ALL"),
        ("SELECT 1 FROM t WHERE (id, n) NOT IN (SELECT 1, 2)", "several columns"),
        ("SELECT (SELECT 1 UNION SELECT o.n) FROM t o", "outer query"),
        ("SELECT interval '1 month 1 day'", "INTERVAL"),
        ("SELECT * FROM t WHERE id = :wanted", "wanted"),
        ("SELECT nope FROM t", "no column 'nope'"),
        ("SELECT 'open", "Syntax error"),
        ("CREATE VIEW v AS SELECT 1", "CREATE VIEW"),
        ("GRANT ALL ON t TO me", "GRANT"),
        ("SET TIME ZONE 'Mars/Olympus'", "Mars/Olympus"),
        ("SET spark.sql.ansi.enabled = false", "ansi"),
        ("SET hoodie.datasource.write.operation = bulk_insert", "change the rows"),
    ],
)
def test_what_is_unsupported_is_named(catalog, statement, construct):
    frame = pl.DataFrame(schema={"id": pl.Int64, "n": pl.Int32, "p": pl.String, "d": pl.Date})
    with pytest.raises(lh.DefinitionError, match=construct):
        catalog.sql(statement, {"t": frame})


def nested(form, depth, core="id"):
    for _ in range(depth):
        core = form.replace("_", core)
    return core


DOUBLING = ", ".join(
    f"c{i + 1} AS (SELECT * FROM c{i} UNION ALL SELECT * FROM c{i})" for i in range(40)
)
TOO_LARGE = {
    "characters": "SELECT 1" + " " * refusals.MAX_CHARACTERS,
    "levels of brackets": "SELECT " + "(" * 10_000,
    "levels of operators": "SELECT id" + " + 1" * 200 + " FROM range(1)",
    "nests too deeply": "SELECT " + "NOT " * 5_000 + "true",
    "tables and subqueries": f"WITH c0 AS (SELECT 1), {DOUBLING} SELECT * FROM c40",
    "grouping sets": "SELECT 1 FROM range(1) GROUP BY CUBE (" + "id, " * 40 + "id)",
}


@pytest.mark.parametrize("limit", TOO_LARGE)
def test_a_statement_past_a_limit_is_refused(catalog, limit):
    with pytest.raises(lh.DefinitionError, match=limit):
        catalog.sql(TOO_LARGE[limit])


DEPTH = refusals.MAX_BRACKET_DEPTH - 1
LARGE = {
    "calls": nested("nullif(_, 9)", DEPTH),
    "remainders": nested("(_ % 7)", DEPTH),
    "casts": nested("cast(cast(_ AS STRING) AS INT)", DEPTH // 2),
    "subqueries": nested("(SELECT _)", DEPTH // 2),
    "sum": "id" + " + 0" * 100,
    "or": "int(" + " OR ".join(f"id = {n}" for n in range(1, 500)) + ")",
    "in": "int(id IN (" + ", ".join(map(str, range(1, 5_000))) + "))",
    "case": "CASE id " + " ".join(f"WHEN {n} THEN {n}" for n in range(300)) + " END",
    "correlated": " * ".join(["(SELECT count(*) FROM range(3) r WHERE r.id = o.id)"] * 16),
}


@pytest.mark.parametrize("shape", LARGE)
def test_large_expressions_within_the_limits_run(rows, shape):
    assert rows(f"SELECT {LARGE[shape]} AS x FROM range(1, 2) o") == [(1,)]

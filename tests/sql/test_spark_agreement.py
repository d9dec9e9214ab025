"""Types, values and errors are Spark's, as recorded in spark_answers.jsonl."""

import pytest

import lakehouse as lh
from lakehouse.sql.values import types
from tests.sql import spark_oracle

ANSWERS = spark_oracle.recorded()


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    catalog = lh.Catalog(tmp_path_factory.mktemp("warehouse"))
    catalog.sql(spark_oracle.VIEW)
    frame = catalog.sql("SELECT * FROM t").collect()
    catalog.sql("CREATE OR REPLACE TEMP VIEW t AS SELECT * FROM frame", {"frame": frame})
    return catalog


@pytest.mark.parametrize("query", spark_oracle.cases(), ids=lambda query: query[:60])
def test_a_query_gives_sparks_answer(catalog, query):
    catalog.sql("SET TIME ZONE 'UTC'")
    if "error" in ANSWERS[query]:
        with pytest.raises((lh.DataError, lh.DefinitionError), match=r"^(?!Polars)"):
            catalog.sql(query).collect()
        return
    result = catalog.sql(query).collect()
    names = ["timestamp" if types.is_instant(t) else types.type_name(t) for t in result.dtypes]
    assert spark_oracle.answer(query, names, result.rows()) == ANSWERS[query]


@pytest.mark.services
def test_the_recorded_answers_are_sparks():
    with spark_oracle.spark_session() as spark:
        assert {query: spark_oracle.ask(spark, query) for query in ANSWERS} == ANSWERS

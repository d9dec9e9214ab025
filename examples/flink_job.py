"""Keeps a table of visits by page up to date from a Flink stream.

python examples/flink_job.py /tmp/visits
"""

import sys

import polars as pl
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.table import StreamTableEnvironment

import lakehouse as lh
from lakehouse.connectors.flink import write_lakehouse

table = lh.create_table(
    sys.argv[1], {"page": pl.Int64, "visits": pl.Int64}, primary_key="page", exist_ok=True
)

env = StreamExecutionEnvironment.get_execution_environment()
env.set_parallelism(1).enable_checkpointing(10_000)
t_env = StreamTableEnvironment.create(env)
t_env.execute_sql("""
    CREATE TABLE clicks (n BIGINT) WITH (
        'connector' = 'datagen',
        'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '1000')
""")
visits = t_env.sql_query(
    "SELECT MOD(n, 10) AS page, COUNT(*) AS visits FROM clicks GROUP BY MOD(n, 10)"
)
write_lakehouse(t_env, visits, table).wait()

result = table.scan().collect()
print(f"{result.height} pages, {result['visits'].sum()} visits")

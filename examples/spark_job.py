"""Writes a table from Spark, changes it in SQL, and streams part of it into another.

python examples/spark_job.py /tmp/lake
"""

import sys

import polars as pl
from pyspark.sql import SparkSession

import lakehouse as lh
from lakehouse.connectors.spark import register, register_catalog

catalog = lh.Catalog(sys.argv[1])
schema = {"id": pl.Int64, "ts": pl.Int64, "status": pl.String}
orders = catalog.create_table("orders", schema, "id", precombine="ts", exist_ok=True)
shipped = catalog.create_table("shipped", schema, "id", precombine="ts", exist_ok=True)

# These settings suit one machine. Leave them out on a cluster.
local = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}
spark = SparkSession.builder.config(map=local).getOrCreate()
register(spark)
register_catalog(spark, catalog, tables=["orders"])

new = spark.range(1000).selectExpr("id", "1 AS ts", "'new' AS status")
new.write.format("lakehouse").mode("append").save(orders.uri)
spark.sql("INSERT INTO orders SELECT id, 2, 'shipped' FROM range(10)")

stream = spark.readStream.format("lakehouse").load(orders.uri, where="status = 'shipped'")
query = (
    stream.writeStream.format("lakehouse")
    .trigger(availableNow=True)
    .start(shipped.uri, checkpointLocation=f"{catalog.uri}/_checkpoints/shipped")
)
query.awaitTermination()

print(f"{spark.table('orders').count()} orders, {shipped.scan().collect().height} shipped")

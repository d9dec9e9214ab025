"""A local Spark that listens on loopback only."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

ENV = {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
    "PYTHONPATH": str(Path(__file__).parents[3]),
}


@contextmanager
def local_spark(folder, **settings):
    """Two cores, and two tries for each task."""
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": f"{folder}/spark-warehouse",
        **settings,
    }
    with patch.dict(os.environ, ENV):
        spark = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
        try:
            yield spark
        finally:
            spark.stop()

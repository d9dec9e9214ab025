import pytest

import lakehouse as lh
from tests.connectors.spark.rows import SCHEMA
from tests.connectors.spark.session import local_spark

LOGGING = """
rootLogger.level = info
rootLogger.appenderRef.file.ref = file
appender.file.type = File
appender.file.name = file
appender.file.fileName = {}/driver.log
"""


@pytest.fixture(scope="session")
def spark_logs(tmp_path_factory):
    return tmp_path_factory.mktemp("spark-logs")


@pytest.fixture(scope="session")
def spark(tmp_path_factory, spark_logs):
    from lakehouse.connectors.spark import register

    folder = tmp_path_factory.mktemp("spark")
    (folder / "log4j2.properties").write_text(LOGGING.format(spark_logs))
    java = f"-XX:TieredStopAtLevel=1 -Dlog4j2.configurationFile={folder}/log4j2.properties"
    settings = {
        "spark.driver.extraJavaOptions": java,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(spark_logs),
    }
    with local_spark(folder, **settings) as session:
        register(session)
        yield session


@pytest.fixture
def table(local_location):
    return local_location.create(
        SCHEMA, precombine="ts", partition_by=lh.Bucket("id", 2), auto_compact=False
    )

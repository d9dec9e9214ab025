"""Spark: the format "lakehouse" for batches and streams, and a catalog's tables in Spark SQL."""

from lakehouse.extras import needs_extra

with needs_extra("spark"):
    from lakehouse.connectors.spark.catalog import register_catalog
    from lakehouse.connectors.spark.source import register

__all__ = ["register", "register_catalog"]

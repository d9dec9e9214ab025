"""Shows a table to other engines: Delta or Iceberg metadata over its own Parquet files."""

from lakehouse.services.publish.publishing import expire_published, publish

__all__ = ["expire_published", "publish"]

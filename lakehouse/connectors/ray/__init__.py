"""Ray: an executor for loads and compaction, and a Ray Data source and sink."""

from lakehouse.extras import needs_extra

with needs_extra("ray"):
    from lakehouse.connectors.ray.executor import ray_executor
    from lakehouse.connectors.ray.sink import write_lakehouse
    from lakehouse.connectors.ray.source import read_lakehouse

__all__ = ["ray_executor", "read_lakehouse", "write_lakehouse"]

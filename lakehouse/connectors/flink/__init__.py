"""Flink: a sink for PyFlink tables that loses nothing when a task fails."""

from lakehouse.extras import needs_extra

with needs_extra("flink"):
    from lakehouse.connectors.flink.sink import write_lakehouse

__all__ = ["write_lakehouse"]

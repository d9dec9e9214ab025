"""Loads a Hudi table, a Delta table or a folder of Parquet files into a new table."""

from lakehouse.connectors.importing.loading import ImportResult, import_table

__all__ = ["ImportResult", "import_table"]

import os

# Else Polars warns that a faster planner could be installed.
os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")

# Real Hudi tables are not part of the repository: see docs/interop.md.
collect_ignore = [] if os.environ.get("LAKEHOUSE_HUDI_TABLES") else ["test_hudi_tables.py"]

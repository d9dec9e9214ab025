"""The compaction service: keeps one table, or each table of a catalog, quick to read."""

"""Maintenance: compaction, cleaning and verification. None of it changes a row."""

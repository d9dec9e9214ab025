"""Keyed tables on Parquet."""

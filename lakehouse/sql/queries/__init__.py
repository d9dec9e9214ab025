"""Turns a query into a lazy Polars plan."""

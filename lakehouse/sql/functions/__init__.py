"""Spark's built-in functions. Each module registers its own when imported."""

from lakehouse.sql.functions import collections, numbers, patterns, strings, times
from lakehouse.sql.functions.registry import FUNCTIONS, Call

__all__ = ["FUNCTIONS", "Call", "collections", "numbers", "patterns", "strings", "times"]

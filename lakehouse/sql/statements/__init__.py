"""Statements other than queries. Each reads its syntax to the end before it changes anything."""

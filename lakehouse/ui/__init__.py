"""A read-only web page of the tables in a catalog."""

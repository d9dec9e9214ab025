"""Ways in and out of tables. Each package here uses only the public API."""

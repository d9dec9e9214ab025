"""CSV, TSV, JSON and Parquet files, read into tables and written from them."""

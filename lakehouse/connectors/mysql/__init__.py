"""Mirrors of MySQL and MariaDB tables. `sync.sync_mysql` is the way in."""

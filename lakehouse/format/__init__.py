"""What a table stores: definitions, data files, masks and snapshots. See docs/format.md."""

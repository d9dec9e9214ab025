"""From a snapshot to rows."""

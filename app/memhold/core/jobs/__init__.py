"""Background work, queued in PostgreSQL."""

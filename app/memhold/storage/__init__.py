"""The Document type, its queries and its one writer. No operations."""

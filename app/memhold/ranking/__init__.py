"""Scoring and ordering sections for a query, and notes for a note. No operations."""

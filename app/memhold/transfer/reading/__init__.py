"""Reads a folder, an archive or a text as records, and reports whatever is left out."""

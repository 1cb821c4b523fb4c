"""Changing the embedding model while the servers serve."""

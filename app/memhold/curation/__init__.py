"""Keeping knowledge right: duplicates, lint, merging, verification and sweeps."""

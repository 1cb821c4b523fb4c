"""Tenants: the spaces that notes live in."""

"""Tenants, users, groups, grants, keys, the audit log, and the ways of signing in."""

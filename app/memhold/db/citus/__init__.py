"""Citus: one database, with each tenant's rows on one of several workers."""

"""The schema as SQLAlchemy models, one module per subject.

Checks, row-level security, triggers and functions are in the migrations alone. Each embedding
space creates its own vector table, and the job queue's tables belong to pgqueuer.
"""

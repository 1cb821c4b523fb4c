"""The one way in: every surface runs an Operation, and `run` guards it."""

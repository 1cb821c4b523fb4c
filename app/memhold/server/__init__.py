"""The ASGI app, its surfaces, and the process that serves it. No SQL."""

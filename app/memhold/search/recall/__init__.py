"""The `recall` tool: the current fact in a few lines, or word that nothing is known."""

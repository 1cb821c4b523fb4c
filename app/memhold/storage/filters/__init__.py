"""The filter language: `@metadata.team = "core" AND @metadata.priority > 0.5`."""

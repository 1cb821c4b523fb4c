"""Finding reusable lines in an agent's logged output."""

"""How people first get in: bootstrap, signup and client settings."""

"""The HTTP surface of OAuth, sign-in and bootstrap."""

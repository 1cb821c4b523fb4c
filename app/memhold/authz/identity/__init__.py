"""From a credential to the Subject behind it."""

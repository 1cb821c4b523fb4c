"""How the memory is used: counts, the hot cache, statistics and mined patterns."""

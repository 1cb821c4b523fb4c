"""The readers of the formats that can be imported."""

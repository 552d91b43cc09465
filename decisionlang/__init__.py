"""A small language for models of how people decide."""

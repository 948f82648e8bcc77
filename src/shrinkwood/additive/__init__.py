"""Additive models: one shape for each term, as smooth as the data ask."""

"""Gradient boosting, with its best-leaf-first grower."""

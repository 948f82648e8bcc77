"""Thresholds, and held-out errors by group."""

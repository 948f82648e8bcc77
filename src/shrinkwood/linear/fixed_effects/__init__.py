"""Factors with too many levels for dummies, swept out of the other columns."""

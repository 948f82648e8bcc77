"""Covariances, Wald tests and coefficient tables."""

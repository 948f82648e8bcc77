"""Choosing the penalty."""

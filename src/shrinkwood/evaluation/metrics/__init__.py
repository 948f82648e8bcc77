"""Measures of predictions, with their standard errors."""

"""Regression on a few components of the columns: principal, or of partial least squares."""

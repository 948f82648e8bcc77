"""Fitting every model of a comparison on every fold."""

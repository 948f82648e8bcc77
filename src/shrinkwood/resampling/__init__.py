"""Folds, bootstrap draws, and fitting a model on each."""

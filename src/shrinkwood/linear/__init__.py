"""Unpenalised linear models: inference, diagnosis and the search for subsets."""

"""Clustering, principal components and text as columns."""

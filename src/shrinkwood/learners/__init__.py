"""Neighbours, support vectors, neural networks, discriminant analysis and naive Bayes."""

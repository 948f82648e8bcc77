"""The base of every estimator, the protocol that tools call, and the registry of models."""

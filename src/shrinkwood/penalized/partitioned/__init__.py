"""Penalised fits on a table in partitions."""

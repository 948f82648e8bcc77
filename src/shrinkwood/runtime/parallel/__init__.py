"""Threads, other processes and Dask clusters."""

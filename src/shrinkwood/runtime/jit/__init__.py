"""Compiling kernels with Numba, and what they may call."""

"""How work runs: compiled kernels, threads, Dask clusters and progress."""

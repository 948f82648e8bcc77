"""Random forests: bagged trees, the pilots that settle their defaults, and their intervals."""

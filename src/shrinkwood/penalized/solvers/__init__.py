"""The algorithms that follow a path of penalties."""

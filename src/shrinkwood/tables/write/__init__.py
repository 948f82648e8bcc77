"""From a frame or a result table to a file."""

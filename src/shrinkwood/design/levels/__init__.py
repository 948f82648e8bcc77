"""The levels of a factor: their codes, their order and what their labels mean."""

"""A model that leaves the computer: its equation, and a table of points for use by hand."""

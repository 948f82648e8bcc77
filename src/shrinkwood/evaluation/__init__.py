"""Models compared on rows that they have not seen."""

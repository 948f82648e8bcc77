"""Text as columns of words."""

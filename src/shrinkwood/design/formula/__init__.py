"""From the text of a formula to its terms, and the functions that they may call."""

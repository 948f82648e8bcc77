"""The search for the best subset of the terms."""

"""Fitted models, or predictions from elsewhere, on a table of the user's choice."""

"""The effects of a treatment."""

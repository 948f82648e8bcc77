"""The conditional logit, for matched sets."""

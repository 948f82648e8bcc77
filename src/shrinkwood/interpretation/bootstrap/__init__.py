"""Bootstrap intervals for a statistic or a model."""

"""What every estimator shares: the base class, folds, seeds, threads, losses and summaries."""

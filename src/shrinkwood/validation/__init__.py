"""Tools that judge any estimator: comparison, resampling, importance and findings."""

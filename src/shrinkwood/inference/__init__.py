"""Standard errors, tests and tables, written once for every estimator.

An estimator gives its `Scores`. A covariance estimator, which knows how the rows depend on each
other and nothing of the model, turns them into a `Covariance`. `Estimates` are named values with a
`Covariance`, from which every table and test follows. `model.Inferential` puts the three together.
"""

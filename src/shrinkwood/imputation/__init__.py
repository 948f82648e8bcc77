"""Multiple imputation by chained equations (van Buuren and Groothuis-Oudshoorn 2011).

`variables` says which columns take part, `chain` fills them in turn with the draws of `matching`
and `classes`, and `pooled` fits a model to each filled table. `multiple` holds `impute`.
"""

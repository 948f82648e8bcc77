"""Mixed models, in the symbols of Bates, Mächler, Bolker and Walker (2015).

The linear predictor is η = Xβ + ZΛu, with u ~ N(0, σ²I). Z has q columns for each level of each
grouping factor, and Λ repeats that factor's q × q relative covariance factor. Arrays over a
factor's levels have the levels last, so that each operation runs over all of them at once.
"""

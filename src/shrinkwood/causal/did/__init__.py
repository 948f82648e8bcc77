"""Difference in differences when units start a treatment at different dates.

`adoption` reads who starts when, `two_by_two` estimates one cohort's effect in one period,
`aggregation` averages those effects, and `model` is the estimator.
"""

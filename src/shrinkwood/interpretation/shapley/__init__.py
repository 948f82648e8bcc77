"""Interventional Shapley values: exact for sums of terms and of trees, sampled otherwise."""

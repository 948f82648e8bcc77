"""Estimators made of others: bagging, stacking and scikit-learn's adapter."""

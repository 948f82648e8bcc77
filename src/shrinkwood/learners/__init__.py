"""Neighbours, support vectors, neural networks, discriminant analysis and naive Bayes."""

from shrinkwood.learners.knn import KNNClassifier, KNNRegressor
from shrinkwood.learners.lda import LDA
from shrinkwood.learners.mlp import MLPClassifier, MLPRegressor
from shrinkwood.learners.naive_bayes import NaiveBayes
from shrinkwood.learners.pnn import PNN
from shrinkwood.learners.svm import SVMClassifier, SVMRegressor

__all__ = [
    "LDA",
    "PNN",
    "KNNClassifier",
    "KNNRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "NaiveBayes",
    "SVMClassifier",
    "SVMRegressor",
]

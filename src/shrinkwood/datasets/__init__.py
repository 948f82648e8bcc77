"""Bundled and simulated data sets. Their licence notices are in data/LICENSES.md."""

from shrinkwood.datasets.bundled import NAMES, catalogue, load
from shrinkwood.datasets.incidents import adjectives, reports
from shrinkwood.datasets.simulated import collinear

__all__ = ["NAMES", "adjectives", "catalogue", "collinear", "load", "reports"]

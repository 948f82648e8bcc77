"""What not to trust, in plain sentences. docs/comparison.md states when each kind is raised.

A check is a function that yields a `Finding` for each problem. To add one, list it here.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import pandas as pd

from shrinkwood.audit import coefficients, leakage, missing_codes, outliers, performance, scope
from shrinkwood.audit.inputs import Analysis, Finding

A = TypeVar("A", bound=Analysis)

# Each kind with its check, the gravest first.
COMPARISON_CHECKS = (
    ("missing_code", missing_codes.suspect_codes),
    ("leakage", leakage.telling_predictors),
    ("leakage", leakage.copied_rows),
    ("no_better_than_baseline", performance.no_better_than_baseline),
    ("extrapolation", scope.extrapolation),
    ("separation", coefficients.separation),
    ("overfit", performance.overfit),
    ("rare_class", performance.rare_class),
    ("influential_rows", outliers.far_values),
    ("influential_rows", outliers.influential_rows),
    ("collinearity", coefficients.collinearity),
    ("unstable_selection", coefficients.unstable_selection),
    ("aliased", coefficients.aliased),
    ("identifier", scope.identifiers),
    ("dropped_rows", scope.empty_columns),
    ("dropped_rows", scope.dropped_rows),
)
CLUSTERING_CHECKS = (
    ("missing_code", missing_codes.suspect_codes),
    ("extrapolation", scope.extrapolation),
    ("no_better_than_baseline", performance.no_clusters),
    ("identifier", scope.identifiers),
    ("dropped_rows", scope.empty_columns),
    ("dropped_rows", scope.dropped_rows),
)


def findings_table(
    analysis: A, checks: Sequence[tuple[str, Callable[[A], Iterable[Finding]]]]
) -> pd.DataFrame:
    """A row per finding, worded in the current language."""
    rows = [(kind, *finding) for kind, check in checks for finding in check(analysis)]
    return pd.DataFrame(rows, columns=["kind", *Finding._fields])

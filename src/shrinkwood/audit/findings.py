"""What not to trust, in plain sentences. Each check's docstring gives its rule."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from shrinkwood.audit import (
    censoring,
    coefficients,
    groups,
    leakage,
    missing_codes,
    outliers,
    performance,
    scope,
    specification,
)
from shrinkwood.audit.inputs import Analysis, Clustering, Finding, Results

# The kind, the analyses that it applies to, and the function that looks for it; the gravest first.
CHECKS: list[tuple[str, type[Analysis], Callable[[Any], Iterable[Finding]]]] = [
    ("missing_code", Analysis, missing_codes.suspect_codes),
    ("censoring", Results, censoring.censored_duration),
    ("leakage", Results, leakage.leaking_predictors),
    ("copied_rows", Results, leakage.copied_rows),
    ("no_better_than_baseline", Results, performance.no_better_than_baseline),
    ("ranking_only", Results, performance.ranking_only),
    ("unequal_errors", Results, groups.unequal_errors),
    ("extrapolation", Analysis, scope.extrapolation),
    ("no_better_than_baseline", Clustering, performance.no_clusters),
    ("separation", Results, coefficients.separation),
    ("misspecified", Results, specification.misspecified),
    ("nonproportional", Results, censoring.changing_hazard_ratios),
    ("count_response", Results, specification.count_response),
    ("overfit", Results, performance.overfit),
    ("rare_class", Results, performance.rare_class),
    ("outliers", Results, outliers.far_values),
    ("influential_rows", Results, outliers.influential_rows),
    ("collinearity", Results, coefficients.collinearity),
    ("unstable_selection", Results, coefficients.unstable_selection),
    ("aliased", Results, coefficients.aliased),
    ("skipped", Results, scope.skipped),
    ("series", Results, scope.series),
    ("identifier", Analysis, scope.identifiers),
    ("dropped_rows", Analysis, scope.empty_columns),
    ("dropped_rows", Analysis, scope.dropped_rows),
]


def findings_table(analysis: Analysis) -> pd.DataFrame:
    """A row per kind that was found, worded in the current language."""
    by_kind: dict[str, list[Finding]] = {}
    for kind, applies, check in CHECKS:
        for finding in check(analysis) if isinstance(analysis, applies) else ():
            by_kind.setdefault(kind, []).append(finding)
    rows = [(kind, *_merged(findings)) for kind, findings in by_kind.items()]
    return pd.DataFrame(rows, columns=["kind", *Finding._fields])


def _merged(findings: list[Finding]) -> Finding:
    terms = dict.fromkeys(term for finding in findings for term in finding.terms)
    return Finding(list(terms), " ".join(finding.message for finding in findings))

"""Bootstrap intervals for any statistic, and for any model's coefficients or predictions."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number, listed
from shrinkwood.interpretation.bootstrap.statistics import Statistic, function_statistic
from shrinkwood.language import _, deferred, number
from shrinkwood.numerics.seeds import RandomState, as_seed, child_seeds
from shrinkwood.resampling.draws import Jackknife, Resamples, by_row, count_units, jackknife
from shrinkwood.results.summary import PrintsSummary, Summary
from shrinkwood.runtime.progress import progress, with_progress
from shrinkwood.runtime.threads import parallel_map, row_blocks, single_blas

METHODS = ("percentile", "bca")
MAX_VALUES = 200_000_000
_CACHED_COUNTS, _MOST_COUNTS = 2**17, 2**21
_WITHOUT_BCA = deferred(
    "BCa is not defined where leaving out one unit changes nothing, or where the resamples all fall"
    " on one side of the estimate. Those intervals are percentile intervals."
)


@dataclass(frozen=True, repr=False)
class Bootstrap(PrintsSummary):
    """What `bootstrap` returns.

    Attributes:
        table: by value, its `estimate`, `bias`, `std_error`, `conf_low` and `conf_high`. It gains
            `n_failed` if resamples failed, and `method` if BCa was not defined for some value.
        replicates: a row per resample and a column per value; NaN where it failed.
        method: "bca" if every interval is, else "percentile" or "bca and percentile".
        n_failed: the resamples that failed for at least one value.
    """

    table: pd.DataFrame
    replicates: pd.DataFrame
    method: str
    level: float
    n_failed: int
    n_clusters: int | None
    _notes: list[Callable[[], str]]

    def summary(self) -> Summary:
        """`table`, with how the resamples were drawn."""
        unit = (
            _("rows")
            if self.n_clusters is None
            else _("{count} clusters", count=number(self.n_clusters))
        )
        is_mixed = self.method == "bca and percentile"
        title = _(
            "Bootstrap: {count} resamples of {unit}, {level:g}% {method} intervals",
            count=number(len(self.replicates)),
            unit=unit,
            level=100 * self.level,
            method=_("BCa and percentile") if is_mixed else self.method.replace("bca", "BCa"),
        )
        return Summary(title, [self.table, *filter(None, (note() for note in self._notes))])


@with_progress(deferred("Resampling"))
def bootstrap(
    statistic_or_model: Any,
    data: Any,
    y: Any = None,
    *,
    n_resamples: int = 2000,
    method: str = "percentile",
    level: float = 0.95,
    cluster: Any = None,
    new: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> Bootstrap:
    """Standard errors and intervals, from resamples of the rows or of whole clusters.

    Args:
        statistic_or_model: a function of the data (and of `y`, if given) that returns numbers;
            "mean", "median", "std", "var" or "correlation", for each column or pair; or an
            estimator, which is refitted from scratch on each resample.
        method: "percentile", or "bca", which corrects for bias and skew (Efron 1987).
        cluster: a column or a label per row. A model's own `cluster` or `groups` is the default.
        new: rows for which to bootstrap a model's predictions, in place of its coefficients.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> sw.bootstrap("mean", data["lpsa"]).table.round(1).abs()
          estimate  bias  std_error  conf_low  conf_high
    mean       2.5   0.0        0.1       2.2        2.7
    >>> sw.bootstrap(sw.OLS("lpsa ~ lcavol"), data).replicates.shape
    (2000, 2)
    """
    check_integer("n_resamples", n_resamples, 2)
    check_choice("method", method, METHODS)
    check_number("level", level, 0, 1, strict=True)
    seed = as_seed(random_state)
    statistic = _statistic(statistic_or_model, data, y, cluster, new)
    estimate = statistic.estimate.to_numpy()
    if not np.isfinite(estimate).any():
        raise ShrinkwoodError(
            "The statistic is not a finite number on the data themselves. Look for missing values"
            " or a constant column."
        )
    n_units = count_units(statistic.n_rows, statistic.units)
    if n_units < 2:
        if statistic.units is None:
            raise ShrinkwoodError("The bootstrap needs more than one row.")
        raise ShrinkwoodError("The bootstrap needs more than one cluster.")
    if n_resamples * len(estimate) > MAX_VALUES:
        raise ShrinkwoodError(
            "n_resamples={n_resamples:,} times {count:,} values is past the limit of"
            " {max_values:,}. Ask for fewer of either.",
            n_resamples=n_resamples,
            count=len(estimate),
            max_values=MAX_VALUES,
        )

    resamples = Resamples(child_seeds(seed, n_resamples), n_units)
    replicates, reason = _replicate(statistic, resamples, n_jobs)
    failed = np.isnan(replicates) & np.isfinite(estimate)
    n_failed, notes = int(failed.any(axis=1).sum()), [statistic.note]
    if n_failed:
        notes.append(partial(_failures, failed, statistic.estimate, statistic.why_missing, reason))
        warnings.warn(notes[-1](), stacklevel=3)
    left_out = None
    if method == "bca":
        left_out = _replicate(statistic, jackknife(n_units, seed), n_jobs)[0]
    columns, fell_back = _intervals(estimate, replicates, left_out, level)
    table = pd.DataFrame(columns, statistic.estimate.index)
    if n_failed:
        table["n_failed"] = failed.sum(axis=0)
    if fell_back.any():
        table["method"] = np.where(fell_back, "percentile", "bca")
        method = "percentile" if fell_back[np.isfinite(estimate)].all() else "bca and percentile"
        notes.append(partial(_, _WITHOUT_BCA))
    n_clusters = None if statistic.units is None else n_units
    frame = pd.DataFrame(replicates, columns=statistic.estimate.index, copy=False)
    return Bootstrap(table, frame, method, level, n_failed, n_clusters, notes)


def _statistic(subject: Any, data: Any, y: Any, cluster: Any, new: Any) -> Statistic:
    if hasattr(subject, "fit") and not isinstance(subject, type):
        from shrinkwood.interpretation.bootstrap.models import model_statistic

        with single_blas:
            return model_statistic(subject, data, y, cluster, new)
    if isinstance(subject, type) or not (callable(subject) or isinstance(subject, str)):
        raise ShrinkwoodError(
            "bootstrap takes a function, a statistic's name or a model such as OLS('y ~ x'), and"
            " then the data; it got {subject!r:.60}.",
            subject=subject,
        )
    if new is not None:
        raise ShrinkwoodError("new= gives rows to predict, so it needs a model.")
    return function_statistic(subject, data, y, cluster)


def _replicate(
    statistic: Statistic, draws: Resamples | Jackknife, n_jobs: int | None
) -> tuple[np.ndarray, str | None]:
    size = 8 if statistic.slow else min(512, max(16, _CACHED_COUNTS // statistic.n_rows))
    batches = row_blocks(draws.size, max(1, min(size, _MOST_COUNTS // statistic.n_rows)))
    n_jobs = n_jobs if statistic.threaded else 1
    with progress(_("Resampling"), len(batches)) as advance:
        results = parallel_map(_evaluate, batches, statistic, draws, n_jobs=n_jobs, advance=advance)
    values = np.concatenate([values for values, _ in results])
    values[~np.isfinite(values)] = np.nan
    return values, next((reason for _, reason in results if reason), None)


def _evaluate(
    statistic: Statistic, draws: Resamples | Jackknife, batch: slice
) -> tuple[np.ndarray, str | None]:
    return statistic.evaluate(by_row(draws.counts(batch), statistic.units))


def _failures(
    failed: np.ndarray, estimate: pd.Series, why_missing: Callable[[], str], reason: str | None
) -> str:
    """Names the values that failed, where others did not."""
    defined = np.isfinite(estimate.to_numpy())
    count = _(
        "{count:,} of {total:,} resamples failed", count=failed.any(axis=1).sum(), total=len(failed)
    )
    cause = _("The first error was {error}", error=reason) if reason else why_missing()
    if (failed.mean(axis=0)[defined] > 0.5).all():
        raise ShrinkwoodError(
            "{failures}, too many for an interval. {cause}", failures=count, cause=cause
        )
    affected = failed.sum(axis=0) > 0
    if affected[defined].all():
        return _(
            "{failures} and are left out of the intervals that they affect. {cause}",
            failures=count,
            cause=cause,
        )
    names = listed(map(str, estimate.index[affected]))
    return _(
        "{failed} for some of {names}, and are left out of those intervals only. {cause} The"
        " other values have every resample.",
        failed=count,
        names=names,
        cause=cause,
    )


def _intervals(
    estimate: np.ndarray, replicates: np.ndarray, left_out: np.ndarray | None, level: float
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The table's columns, and for each value whether BCa gave way to the percentiles."""
    tails = np.array([1 - level, 1 + level]) / 2
    rows, fell_back = np.full((len(estimate), 4), np.nan), np.zeros(len(estimate), bool)
    for j, ordered in enumerate(np.sort(np.ascontiguousarray(replicates.T), axis=1)):
        ordered = ordered[~np.isnan(ordered)]
        if len(ordered) < 2 or not np.isfinite(estimate[j]):
            continue
        deviations, shares = ordered - estimate[j], tails
        if left_out is not None and deviations.any():
            corrected = bca_shares(deviations, left_out[:, j] - estimate[j], tails)
            shares, fell_back[j] = tails if corrected is None else corrected, corrected is None
        # Order statistic (B + 1) p, as in R's boot.
        bounds = np.interp(shares * (len(ordered) + 1) - 1, np.arange(len(ordered)), ordered)
        rows[j] = deviations.mean(), deviations.std(ddof=1), *bounds
    names = ["bias", "std_error", "conf_low", "conf_high"]
    return {"estimate": estimate, **dict(zip(names, rows.T, strict=True))}, fell_back


def bca_shares(
    deviations: np.ndarray, left_out: np.ndarray, tails: np.ndarray
) -> np.ndarray | None:
    """The shares of the replicates below each BCa bound; None where they are not defined.

    Both arrays are differences from the estimate. Ties count for half, as lumpy statistics need.
    """
    rounding = 1e-9 * deviations.std()
    below = (np.mean(deviations < -rounding) + np.mean(deviations <= rounding)) / 2
    left_out = left_out[np.isfinite(left_out)]
    if not 0 < below < 1 or not len(left_out) or np.ptp(left_out) <= rounding:
        return None
    influence = (left_out.mean() - left_out) / np.ptp(left_out)
    acceleration = np.sum(influence**3) / (6 * np.sum(influence**2) ** 1.5)
    shifted = special.ndtri(below) + special.ndtri(tails)
    if (acceleration * shifted >= 1).any():
        return None
    return special.ndtr(special.ndtri(below) + shifted / (1 - acceleration * shifted))

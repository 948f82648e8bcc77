"""Bootstrap intervals for any statistic, and for any model's coefficients or predictions."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number, listed
from shrinkwood.inference.estimates import worded
from shrinkwood.inference.resampled import resampled
from shrinkwood.inference.wald import critical_value
from shrinkwood.interpretation.bootstrap.statistics import Statistic, function_statistic
from shrinkwood.language import _, deferred, number
from shrinkwood.numerics.seeds import RandomState, as_seed, child_seeds
from shrinkwood.resampling.draws import Jackknife, Resamples, by_row, count_units, jackknife
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import PrintsSummary, Summary
from shrinkwood.runtime.parallel.threads import parallel_map, row_blocks, single_blas
from shrinkwood.runtime.progress import progress, with_progress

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
        table: by value, the columns of `coef_table()` and the `bias`. `p_value` tests zero: it is
            one less the level at which the interval would reach it. The table gains `n_failed` if
            resamples failed, and `method` if BCa was not defined for some value. A mean also has
            `normal_low` and `normal_high`, the interval of normal theory (Student's).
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

    def summary(self) -> Summary:
        """The intervals, with how the resamples were drawn."""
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
        intervals = self.table.drop(columns=["statistic", "p_value"])
        return Summary(title, [intervals, *worded(self.table.attrs.get("notes", ()))])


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
    >>> sw.bootstrap("mean", data["lpsa"]).table[["estimate", "conf_low", "conf_high"]].round(1)
          estimate  conf_low  conf_high
    mean       2.5       2.2        2.7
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
    n_failed, notes = int(failed.any(axis=1).sum()), list(statistic.notes)
    if n_failed:
        notes.append(_failures(failed, statistic.estimate, statistic.why_missing, reason))
        warnings.warn(notes[-1].worded(), stacklevel=3)
    left_out = None
    if method == "bca":
        left_out = _replicate(statistic, jackknife(n_units, seed), n_jobs)[0]
    columns, fell_back = _intervals(estimate, replicates, left_out, level)
    if fell_back.any():
        method = "percentile" if fell_back[np.isfinite(estimate)].all() else "bca and percentile"
        notes.append(Note(_WITHOUT_BCA))
    table = replace(resampled(statistic.estimate, replicates), caveats=notes).table(level)
    table.insert(1, "bias", columns[:, 0])
    table[["p_value", "conf_low", "conf_high"]] = columns[:, 1:]
    if statistic.normal is not None:
        errors, df = statistic.normal
        margins = critical_value(level, df) * errors
        table["normal_low"], table["normal_high"] = estimate - margins, estimate + margins
    if n_failed:
        table["n_failed"] = failed.sum(axis=0)
    if fell_back.any():
        table["method"] = np.where(fell_back, "percentile", "bca")
    n_clusters = None if statistic.units is None else n_units
    frame = pd.DataFrame(replicates, columns=statistic.estimate.index, copy=False)
    return Bootstrap(table, frame, method, level, n_failed, n_clusters)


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
    failed: np.ndarray, estimate: pd.Series, why_missing: Note, reason: str | None
) -> Note:
    """Names the values that failed, where others did not."""
    defined, message = np.isfinite(estimate), deferred("{count:,} of {total:,} resamples failed")
    count = Note(message, count=failed.any(axis=1).sum(), total=len(failed))
    cause = Note(deferred("The first error was {error}"), error=reason) if reason else why_missing
    if (failed.mean(axis=0)[defined] > 0.5).all():
        raise ShrinkwoodError(
            "{failures}, too many for an interval. {cause}",
            failures=count.worded(),
            cause=cause.worded(),
        )
    affected = failed.sum(axis=0) > 0
    if affected[defined].all():
        message = deferred("{failures} and are left out of the intervals that they affect. {cause}")
        return Note(message, failures=count, cause=cause)
    message = deferred(
        "{failed} for some of {names}, and are left out of those intervals only. {cause} The"
        " other values have every resample."
    )
    return Note(
        message, failed=count, names=listed(map(str, estimate.index[affected])), cause=cause
    )


def _intervals(
    estimate: np.ndarray, replicates: np.ndarray, left_out: np.ndarray | None, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """By value, its bias, p-value and bounds; and whether BCa gave way to the percentiles.

    Those are BCa's bounds with no correction of bias and no acceleration.
    """
    quantiles = special.ndtri(np.array([1 - level, 1 + level]) / 2)
    rows, fell_back = np.full((len(estimate), 4), np.nan), np.zeros(len(estimate), bool)
    for j, ordered in enumerate(np.sort(np.ascontiguousarray(replicates.T), axis=1)):
        ordered = ordered[~np.isnan(ordered)]
        if (count := len(ordered)) < 2 or not np.isfinite(estimate[j]):
            continue
        deviations, constants = ordered - estimate[j], None
        if left_out is not None and deviations.any():
            constants = _bca_constants(deviations, left_out[:, j] - estimate[j], quantiles)
            fell_back[j] = constants is None
        z0, acceleration = constants or (0.0, 0.0)
        shares = special.ndtr(z0 + (z0 + quantiles) / (1 - acceleration * (z0 + quantiles)))
        # Order statistic (B + 1) p, as in R's boot.
        bounds = np.interp(shares * (count + 1) - 1, np.arange(count), ordered)
        # The shares at which the low bound would pass zero, and the high one.
        ranks = [ordered.searchsorted(0, "right") + 1, ordered.searchsorted(0, "left")]
        gaps = special.ndtri(np.clip(ranks, 1, count) / (count + 1)) - z0
        low, high = gaps / np.maximum(1 + acceleration * gaps, 1e-9) - z0
        rows[j] = deviations.mean(), min(2 * special.ndtr(min(low, -high)), 1), *bounds
    return rows, fell_back


def _bca_constants(
    deviations: np.ndarray, left_out: np.ndarray, quantiles: np.ndarray
) -> tuple[float, float] | None:
    """The correction of bias and the acceleration; None if they give no bound at these quantiles.

    Both arrays are differences from the estimate. Ties count for half, as lumpy statistics need.
    """
    rounding = 1e-9 * deviations.std()
    below = (np.mean(deviations < -rounding) + np.mean(deviations <= rounding)) / 2
    left_out = left_out[np.isfinite(left_out)]
    if not 0 < below < 1 or not len(left_out) or np.ptp(left_out) <= rounding:
        return None
    influence = (left_out.mean() - left_out) / np.ptp(left_out)
    acceleration = np.sum(influence**3) / (6 * np.sum(influence**2) ** 1.5)
    z0 = special.ndtri(below)
    return None if (acceleration * (z0 + quantiles) >= 1).any() else (z0, acceleration)

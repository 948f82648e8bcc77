"""How often a selecting model keeps each term when the rows change."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.frames.table import label
from shrinkwood.design.response.kinds import baseline_index
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.narrowing import selects_terms
from shrinkwood.language import _, deferred
from shrinkwood.numerics.seeds import RandomState, as_seed, child_seeds, stream
from shrinkwood.resampling.draws import bootstrap_counts, renumbered
from shrinkwood.resampling.folds import stratified_permutation
from shrinkwood.runtime.parallel.threads import parallel_map
from shrinkwood.runtime.progress import with_progress

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised
    from shrinkwood.linear.subsets.best import BestSubset
    from shrinkwood.penalized.base import Penalized

_MOST_FAILED = 0.2


@with_progress(deferred("Resampling"))
def stability(
    model: Model,
    data: Any,
    y: Any = None,
    *,
    n_resamples: int = 100,
    method: str = "subsample",
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """Refit a lasso, an elastic net or `BestSubset` on resamples, tuning included.

    With correlated predictors, one selected model misleads: its terms could have been others.

    Args:
        model: fitted or not; only its settings are used. Its `groups` are resampled whole.
        method: "subsample" splits the rows into halves, again and again (Shah and Samworth 2013).
            "bootstrap" draws them with replacement, which selects noise more often.

    Returns:
        By term, from the most often selected: `frequency`, the shares of resamples in which its
        coefficient is `positive` and `negative`, and whether the fit on all rows `selected` it.
        The sign is that of `attrs["positive_class"]` against `attrs["baseline_class"]`: with more
        than two classes, of the last class that is not the baseline. `attrs["sizes"]` has the
        number of terms that each resample selected.

    >>> import shrinkwood as sw
    >>> table = sw.stability(sw.Lasso("lpsa ~ ."), sw.datasets.load("prostate"), n_resamples=20)
    >>> table.head(1)[["frequency", "positive"]].to_dict("index")
    {'lcavol': {'frequency': 1.0, 'positive': 1.0}}
    """
    check_integer("n_resamples", n_resamples, 2)
    check_choice("method", method, ("subsample", "bootstrap"))
    if not selects_terms(model):
        raise ShrinkwoodError(
            "stability needs a model that selects terms, and {name} does not. Use Lasso,"
            " ElasticNet or BestSubset.",
            name=type(model).__name__,
        )
    sample = clone(model).protocol.read_training(data, y)
    full_fit = clone(model).protocol.fit_final(sample)
    return selection_table(
        model, full_fit, sample, n_resamples, method, as_seed(random_state), n_jobs
    )


def selection_table(
    model: "BestSubset | Penalized",
    full_fit: "BestSubset | Penalized",
    sample: Sample,
    n_resamples: int,
    method: str,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    """`stability`, once the rows are read and `full_fit` is fitted to all of them."""
    shared = clone(model), sample, method, seed
    results = parallel_map(_refit, range(n_resamples), *shared, n_jobs=n_jobs)
    signs = [result for result in results if isinstance(result, dict)]
    if failed := [result for result in results if isinstance(result, str)]:
        message = _(
            "{count} of {n_resamples} resamples could not be fitted: {cause}",
            count=len(failed),
            n_resamples=n_resamples,
            cause=failed[0],
        )
        if len(failed) > _MOST_FAILED * n_resamples:
            raise ShrinkwoodError(message)
        warnings.warn(message, stacklevel=4)

    selections = pd.DataFrame(
        [(term, sign > 0, sign < 0) for resample in signs for term, sign in resample.items()],
        columns=["term", "positive", "negative"],
    )
    # A resample's vocabulary may hold words that the whole table's lacks.
    terms = pd.Index(dict.fromkeys([*sample.design.names, *selections["term"]]), name="term")
    counts = selections.assign(frequency=1).groupby("term").sum().reindex(terms, fill_value=0)
    table = counts[["frequency", "positive", "negative"]].astype(float) / len(signs)
    table["selected"] = terms.isin(_signs(full_fit))
    table.attrs = {"n_resamples": len(signs), "method": method, "sizes": [*map(len, signs)]}
    if sample.classes is not None:
        positive, baseline = (label(full_fit.classes_[k]) for k in _contrast(full_fit))
        table.attrs |= {"positive_class": positive, "baseline_class": baseline}
    return table.sort_values("frequency", ascending=False, kind="stable")


def half_of(sample: Sample, seed: int, index: int) -> Sample:
    """Half of the rows, or of the groups. Halves 2k and 2k + 1 are complementary."""
    shuffle = int(child_seeds(seed, 1, index // 2)[0])
    rank = stratified_permutation(sample.n, shuffle, sample.stratify_by, sample.groups)
    return sample.take(np.flatnonzero(rank % 2 == index % 2))


def _refit(
    model: "BestSubset | Penalized", sample: Sample, method: str, seed: int, index: int
) -> dict[str, float] | str:
    """The signs of the terms selected in one resample, or why it could not be fitted."""
    if method == "subsample":
        resample = half_of(sample, seed, index)
    else:
        counts = bootstrap_counts(stream(seed, index), sample.n, renumbered(sample.groups))
        resample = sample.repeated(counts)
    if not resample.n:
        return _("there is only one group.")
    try:
        return _signs(clone(model).protocol.fit_sample(resample.relearned()))
    except ShrinkwoodError as error:
        return str(error)


def _contrast(model: "Supervised") -> tuple[int, int]:
    """The positions in `classes_` of the class that signs speak of, and of the baseline."""
    baseline = baseline_index(model.classes_, model.design_.baseline)
    return max(k for k in range(len(model.classes_)) if k != baseline), baseline


def _signs(model: "BestSubset | Penalized") -> dict[str, float]:
    """By column of the design, since `BestSubset` selects a factor's columns under one name."""
    coef = np.nan_to_num(model.coef_)
    selected = np.count_nonzero(np.atleast_2d(coef), axis=0)
    if coef.ndim == 2:
        positive, baseline = _contrast(model)
        coef = coef[positive] - coef[baseline]
    signs = zip(model.design_.names, np.sign(coef).tolist(), selected, strict=True)
    return {name: sign for name, sign, is_selected in signs if is_selected}

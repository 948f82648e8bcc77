"""Permutation importance (Breiman 2001), on rows that the models never saw."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.families.losses import poisson_deviance, quadratic_loss
from shrinkwood.interpretation.correlated import Together, shuffled_sets
from shrinkwood.numerics.seeds import stream
from shrinkwood.resampling.folds import CV
from shrinkwood.runtime.parallel.threads import thread_map

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised

Predict = Callable[[Any], np.ndarray]
Rows = Sample | RawRows

_ENOUGH_SHUFFLED = 5_000  # rows in all; small tables are shuffled several times to reach it
_MOST_SHUFFLES = 20
_MOST_CELLS = 2_000_000  # copied for each variable
_FEWEST_ROWS = 200
_SCREENING_ROWS = 50
_SCREENING_FACTOR = 4


class LabelledRows(NamedTuple):
    rows: Rows  # as the model takes them
    truth: Sample  # their response, weights and groups

    @property
    def units(self) -> np.ndarray:
        groups = grouped(self.truth).groups
        return self.truth.rows if groups is None else groups


def grouped(sample: Sample) -> Sample:
    """Rows of one cluster are not independent, so without groups the clusters stand for them."""
    has_only_clusters = sample.groups is None and sample.cluster is not None
    return sample.with_roles(groups=sample.cluster) if has_only_clusters else sample


def scored_output(model: "Supervised", sample: Sample) -> Predict:
    """What the loss reads of one of our models: its predictions, or its survival curves."""
    if sample.task == "survival":
        return partial(FollowUp.of(sample).forecast, model)
    return model.protocol.predict_sample


class ScoringSet(NamedTuple):
    """A model's unseen rows. `predictor(positions)` predicts the rows at those positions."""

    predictor: Callable[[np.ndarray], Predict]
    pool: LabelledRows

    @classmethod
    def of(cls, predict: Predict, pool: LabelledRows) -> "ScoringSet":
        """Where one function predicts all the rows."""
        return cls(lambda positions: predict, pool)


class ScoringSets(NamedTuple):
    unseen: list[ScoringSet]
    donors: LabelledRows  # all the rows: a small fold has too few values of its own to shuffle
    variables: list[str]
    source: str  # why the rows count as unseen


class PermutationOptions(NamedTuple):
    """Those of `importance`."""

    seed: int
    n_jobs: int | None
    max_rows: int
    max_variables: int | None
    n_shuffles: int | None = None
    cv: CV = 10
    together: Together = False


class _Shuffle(NamedTuple):
    """Rows of one test, several times over, each time beside another row to take values from."""

    predict: Predict
    rows: Any
    donors: Any
    truth: Sample
    units: np.ndarray  # of the rows, and of their donors
    unchanged: np.ndarray

    def predictions(self, variables: Sequence[str]) -> np.ndarray:
        return self.predict(self.rows.with_columns_from(self.donors, variables))


class Importances(NamedTuple):
    by_variable: pd.DataFrame
    groups: dict[str, list[str]]  # the members of each set that was shuffled as one
    n_variables: int  # listed or not
    source: str  # of the rows

    def table(self) -> pd.DataFrame:
        """As users and figures get it."""
        table = self.by_variable.copy()
        table.attrs = {"kind": "permutation", "rows": self.source, "n_variables": self.n_variables}
        if self.groups:
            table.attrs["groups"] = self.groups
        return table


def shuffled_importances(tests: ScoringSets, options: PermutationOptions) -> Importances:
    """By variable: the mean rise in loss when it is shuffled, and the standard error of that mean.

    Rows without a response measure the squared change in the prediction.
    """
    unseen, donors, variables, source = tests
    seed, n_jobs, max_rows, max_variables, n_shuffles, _, together = options
    n_rows = sum(test.pool.truth.n for test in unseen)
    max_rows = min(max_rows, max(_FEWEST_ROWS, _MOST_CELLS // _width(unseen[0].pool.rows)))
    share = min(1.0, max_rows / n_rows)
    if n_shuffles is None:
        n_shuffles = int(np.clip(min(max_rows, _ENOUGH_SHUFFLED) // n_rows, 1, _MOST_SHUFFLES))
    if max_variables is not None and len(variables) > max_variables:
        probe = _shuffle(unseen[0], donors, _SCREENING_ROWS, 1, stream(seed, len(unseen)))
        variables = _most_influential(probe, variables, max_variables, n_jobs)
    sets = shuffled_sets(together, donors.rows, tests.variables, variables)
    groups = {name: members for name, members in sets.items() if members != [name]}
    n_variables = len(tests.variables) - sum(len(members) - 1 for members in groups.values())

    rises, weights, units = [], [], []
    for index, test in enumerate(unseen):
        count = max(1, round(share * test.pool.truth.n))
        shuffle = _shuffle(test, donors, count, n_shuffles, stream(seed, index))
        truth, is_predicted = shuffle.truth, ~np.isnan(_squared_size(shuffle.unchanged))
        if not is_predicted.any():
            raise ShrinkwoodError("No row is out of bag. Fit more members, or pass held_out=False.")
        by_variable = thread_map(
            _loss_increase, sets.values(), shuffle, donors.truth, n_jobs=n_jobs
        )
        # A row that is its own donor adds nothing, which happens once in so many.
        n_donors = donors.truth.n
        rises.append(
            np.reshape(by_variable, (-1, truth.n))[:, is_predicted]
            * n_donors
            / max(n_donors - 1, 1)
        )
        weights.append((truth.weights_or_ones)[is_predicted])
        units.append(shuffle.units[:, is_predicted])
    mean, std_error = _mean_and_std_error(np.hstack(rises), np.hstack(weights), np.hstack(units))
    return Importances(ranked(list(sets), mean, std_error), groups, n_variables, source)


def ranked(variables: list[str], values: Any, std_errors: Any) -> pd.DataFrame:
    index = pd.Index(variables, name="variable")
    table = pd.DataFrame({"importance": values, "std_error": std_errors}, index)
    return table.sort_values("importance", ascending=False, kind="stable")


def _width(rows: Rows) -> int:
    data = rows.columns.numbers if isinstance(rows, Sample) else rows.data
    return max(1, data.nnz // rows.n if sparse.issparse(data) else data.shape[1])


def _shuffle(
    test: ScoringSet, donors: LabelledRows, count: int, n_shuffles: int, random: np.random.Generator
) -> _Shuffle:
    held_out = test.pool
    positions = np.tile(np.sort(random.permutation(held_out.truth.n)[:count]), n_shuffles)
    n_donors, counts = donors.truth.n, donors.truth.counts
    if counts is not None:
        picks = random.choice(n_donors, len(positions), p=counts / counts.sum())
    else:
        permutations = [random.permutation(n_donors) for _ in range(-(-len(positions) // n_donors))]
        picks = np.concatenate(permutations)[: len(positions)]
    predict, rows = test.predictor(positions), held_out.rows.take(positions)
    truth = rows if isinstance(rows, Sample) else held_out.truth.take(positions)
    units = np.stack([held_out.units[positions], donors.units[picks]])
    return _Shuffle(predict, rows, donors.rows.take(picks), truth, units, predict(rows))


def _loss_increase(shuffle: _Shuffle, full_sample: Sample, variables: list[str]) -> np.ndarray:
    y, shuffled = shuffle.truth.y, shuffle.predictions(variables)
    if not len(y):
        return _squared_size(shuffled - shuffle.unchanged)
    if full_sample.task == "survival":
        brier = partial(FollowUp.of(full_sample).brier, shuffle.truth)
        return brier(shuffled) - brier(shuffle.unchanged)
    loss = poisson_deviance if shuffle.truth.task == "count" else quadratic_loss
    return loss(y, shuffled) - loss(y, shuffle.unchanged)


def _squared_size(values: np.ndarray) -> np.ndarray:
    return np.square(values).reshape(len(values), -1).sum(axis=1)


def _most_influential(
    shuffle: _Shuffle, variables: list[str], count: int, n_jobs: int | None
) -> list[str]:
    """Shuffle whole blocks of variables, and look closer at those that move the predictions most.

    The response plays no part, so the choice does not flatter the importances measured later.
    """

    def movement(block: np.ndarray) -> float:
        change = shuffle.predictions([variables[j] for j in block]) - shuffle.unchanged
        return float(np.nansum(_squared_size(change)))

    candidates = np.arange(len(variables))
    while len(candidates) > count:
        blocks = np.array_split(candidates, min(len(candidates), _SCREENING_FACTOR * count))
        order = np.argsort(np.negative(thread_map(movement, blocks, n_jobs=n_jobs)), kind="stable")
        candidates = np.sort(np.concatenate([blocks[k] for k in order[:count]]))
    return [variables[j] for j in candidates]


def _mean_and_std_error(
    values: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means along the rows of `values`, and their standard errors.

    Each entry depends on two `units`, rows or groups: the one predicted and the donor. The variance
    counts every pair of entries that share either (Fafchamps and Gubert 2007).
    """
    shares = weights / weights.sum()
    distinct, unit = np.unique(units, return_inverse=True)
    (recipient, donor), n_units = unit.reshape(units.shape), len(distinct)
    mean, variances = (values * shares).sum(axis=1), []
    for deviations in (values - mean[:, None]) * shares:
        as_recipient, as_donor = (
            np.bincount(side, deviations, n_units) for side in (recipient, donor)
        )
        both = np.square(as_recipient + as_donor).sum() - np.square(deviations).sum()
        variances.append(max(both, np.square(as_recipient).sum()))
    return mean, np.sqrt(np.multiply(variances, n_units / (n_units - 1) if n_units > 1 else np.nan))

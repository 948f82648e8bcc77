"""Fitting every model on every fold, and the table of what each scored."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.cross_validation.blending import Blend
from shrinkwood.evaluation.cross_validation.candidates import Candidate
from shrinkwood.evaluation.cross_validation.fold_results import FoldResult, try_fold, with_intervals
from shrinkwood.evaluation.cross_validation.limits import is_python_bound
from shrinkwood.evaluation.cross_validation.plan import Plan
from shrinkwood.evaluation.cross_validation.pooled_folds import PooledFolds
from shrinkwood.evaluation.cross_validation.sizes import SIZES
from shrinkwood.evaluation.metrics.measures import as_columns, measure_all
from shrinkwood.evaluation.metrics.predictions import Predictions
from shrinkwood.evaluation.metrics.scorer import Scorer
from shrinkwood.language import _
from shrinkwood.resampling.cross_fit import cross_fit_each
from shrinkwood.resampling.folds import at_most
from shrinkwood.runtime.parallel.threads import thread_map
from shrinkwood.runtime.progress import progress

# Of the best loss: on few rows, a gap within its standard error can still be costly.
_MAX_RELATIVE_GAP = 0.02


@dataclass(frozen=True)
class CVResults:
    """`predictions` line up with `scorer.rows`. `fitted` keeps the models of the first folds.

    `formula_predictions` are on the scale of each model's formula, which may not be that scored.
    """

    candidates: dict[str, Candidate]
    table: pd.DataFrame
    scorer: Scorer
    predictions: dict[str, np.ndarray]
    fitted: dict[str, list[Supervised]]
    blends: dict[str, Blend]
    formula_predictions: dict[str, np.ndarray]

    def predicted(self, name: str) -> np.ndarray:
        if name not in self.predictions:
            hint = suggestion(name, self.predictions)
            raise ShrinkwoodError("No model {name!r} was fitted. {hint}", name=name, hint=hint)
        return self.predictions[name]

    def held_out(self, name: str) -> Predictions:
        return Predictions(self.scorer, self.predicted(name))

    def simplest_as_good(self, names: list[str]) -> str:
        """The first of `names` whose loss is within one standard error, and 2%, of the best."""
        losses = {name: self.scorer.loss(self.predictions[name]) for name in names}
        best = min(names, key=lambda name: self.scorer.mean(losses[name]).value)
        best_loss, round_off = self.scorer.mean(losses[best]), self.scorer.round_off
        for name in names:
            if name != best and self._is_worse_than_baseline(name):
                continue
            gap = self.scorer.mean(losses[name] - losses[best])
            # One disastrous fold inflates the error of a gap more than the gap itself. It must
            # not buy a tie, so the error counts for at most twice that of the best model's loss.
            allowance = np.nan_to_num(min(gap.std_error, 2 * best_loss.std_error))
            if name != "baseline":  # which is beaten only by more than chance
                allowance = min(allowance, _MAX_RELATIVE_GAP * abs(best_loss.value))
            if gap.value <= allowance + round_off:
                return name
        return best

    def _is_worse_than_baseline(self, name: str) -> bool:
        """On few rows, such a model can tie with the best through a wide error alone."""
        gaps = self.table["gap"]
        return bool(gaps[name] > gaps["baseline"])

    def unseen(self, name: str) -> list[tuple[Supervised, Sample]]:
        """The fits that were kept, each with its held-out rows."""
        sample, scorer = self.candidates[name].sample, self.scorer
        return [
            (model, sample.take(scorer.rows[scorer.fold == k]).with_design(model.design_))
            for k, model in enumerate(self.fitted[name])
        ]


class Refitted(Mapping[str, Supervised]):
    """Models by name, each fitted on all rows when it is first asked for.

    `fitters` give those that read more rows than the comparison's sample.
    """

    def __init__(
        self, names: list[str], results: CVResults, fitters: Mapping[str, Callable[[], Supervised]]
    ) -> None:
        self._names, self._results, self._fitters = names, results, fitters
        self._fitted: dict[str, Supervised] = {}

    def __getitem__(self, name: str) -> Supervised:
        if name not in self._names:
            raise KeyError(name)
        return self._fit(name, self._results.candidates[name])

    def fit_side_by_side(self, names: Iterable[str], n_jobs: int | None) -> None:
        """Most fits keep only one thread busy. An ensemble's members stand for it."""
        every, blends = self._results.candidates, self._results.blends
        candidates: dict[str, Candidate] = {}
        for name in names:
            candidates |= blends[name].members if name in blends else {name: every[name]}
        thread_map(lambda item: self._fit(*item), reversed(candidates.items()), n_jobs=n_jobs)

    def _fit(self, name: str, candidate: Candidate) -> Supervised:
        if name in self._fitted:
            return self._fitted[name]
        if blend := self._results.blends.get(name):
            model = blend.final([self._fit(*member) for member in blend.members.items()])
        elif name in self._fitters:
            model = self._fitters[name]()
        else:
            final = candidate.final or candidate
            model = clone(final.model).protocol.fit_final(final.sample)
            held_out = candidate.sample.rows[self._results.scorer.rows]
            rows, places = np.intersect1d(final.sample.rows, held_out, return_indices=True)[1:]
            if (predicted := self._results.formula_predictions.get(name)) is not None:
                model.protocol.learn_errors(final.sample, predicted[places], rows)
        return self._fitted.setdefault(name, model)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _fit_folds(
    candidates: dict[str, Candidate], plan: Plan, scored: list[np.ndarray], n_jobs: int | None
) -> tuple[dict[str, list[FoldResult]], dict[str, str]]:
    """The results of the models that every fold could fit, and why the others failed."""
    folds = plan.folds
    held_out = np.cumsum([len(test) for _, test in folds[: len(folds) // plan.repeats]])
    # The first folds' models are kept, until they have held out enough rows to be explained.
    n_kept = min(len(held_out), int(np.searchsorted(held_out, SIZES.explanations)) + 1)
    failures = {
        name: candidate.obstacle for name, candidate in candidates.items() if candidate.obstacle
    }
    tasks = {
        name: (partial(try_fold, candidate, scored, n_kept), candidate.sample)
        for name, candidate in candidates.items()
        if not (candidate.obstacle or candidate.members)
    }
    brief = [k for k, name in enumerate(tasks) if is_python_bound(name, candidates[name].sample)]
    with progress(_("Comparing models"), len(tasks) * len(folds)) as advance:
        outcomes = cross_fit_each(list(tasks.values()), folds, n_jobs, advance, brief)
    results = {}
    for name, outcome in zip(tasks, outcomes, strict=True):
        if reasons := [reason for reason in outcome if isinstance(reason, str)]:
            failures[name] = reasons[0]
        else:
            results[name] = [result for result in outcome if isinstance(result, FoldResult)]
    return results, failures


def _interval_columns(results: list[FoldResult], sample: Sample, plan: Plan) -> dict[str, float]:
    """Over the held-out rows that have an interval: some models have none in the first period."""
    rows, bounds = [], []
    for (_train, test), result in zip(plan.folds, results, strict=True):
        if result.interval is not None and (has_interval := ~np.isnan(result.interval[:, 0])).any():
            rows.append(test[has_interval])
            bounds.append(result.interval[has_interval])
    if not rows:
        return {}
    scorer, (low, high) = Scorer.of(sample, rows, plan.overlap), np.concatenate(bounds).T
    coverage = scorer.mean((low <= scorer.y) & (scorer.y <= high))
    return as_columns({"coverage": coverage, "width": scorer.mean(high - low)})


def _training_rows_scored(plan: Plan, seed: int) -> list[np.ndarray]:
    """All of them on a small table. Otherwise each row is scored once, by the fold before its own,
    so that the gap between training and held-out scores is that of the same rows."""
    folds = plan.folds
    if plan.n_training_rows <= SIZES.training_scores:
        return [train for train, _ in folds]
    if plan.kind in ("time", "given") or len(folds) == plan.repeats:
        return [at_most(train, SIZES.training_scores, seed) for train, _ in folds]
    count = len(folds) // plan.repeats
    following = (k - k % count + (k + 1) % count for k in range(len(folds)))  # within its repeat
    return [at_most(folds[k][1], SIZES.training_scores, seed) for k in following]


def cross_validate(
    candidates: dict[str, Candidate], sample: Sample, plan: Plan, seed: int, n_jobs: int | None
) -> CVResults:
    folds = plan.folds
    training_rows = _training_rows_scored(plan, seed)
    members = {key: m for c in candidates.values() for key, m in (c.members or {}).items()}
    outcomes, failures = _fit_folds(candidates | members, plan, training_rows, n_jobs)
    blends = {}
    for name, candidate in candidates.items():  # an ensemble reuses the fits of its members
        n_fitted = sum(key in outcomes for key in candidate.members or ())
        if n_fitted > 1:
            blends[name] = Blend.of(candidate, outcomes, plan, seed)
            outcomes[name] = blends[name].fold_results()
        elif n_fitted:
            failures[name] = _("It mixes several models, and only one of them was fitted.")
        elif candidate.members:
            failures[name] = failures[next(iter(candidate.members))]

    scorer = Scorer.of(sample, [test for _, test in folds], plan.overlap)
    training_scorer = Scorer.of(sample, training_rows, None)
    rows, predictions, fitted, on_formula_scale = {}, {}, {}, {}
    for name in filter(outcomes.__contains__, candidates):
        candidate = candidates[name]
        pooled = PooledFolds(candidate.sample, plan, seed)
        results = with_intervals(outcomes[name], candidate, pooled)
        on_formula_scale[name] = np.concatenate([result.on_formula_scale for result in results])
        predictions[name] = np.concatenate([result.held_out for result in results])
        fitted[name] = [result.model for result in results if result.model is not None]
        training = measure_all(training_scorer, np.concatenate([r.training for r in results]))
        rows[name] = as_columns(measure_all(scorer, predictions[name]))
        rows[name] |= as_columns(training, "train_") | _interval_columns(results, sample, plan)
    if not predictions:
        raise ShrinkwoodError(
            "No model could be fitted. {reason}", reason=failures[next(iter(candidates))]
        )

    losses = {name: scorer.loss(predicted) for name, predicted in predictions.items()}
    best = min(losses.values(), key=lambda loss: scorer.mean(loss).value)
    for name, loss in losses.items():
        rows[name] |= as_columns({"gap": scorer.mean(loss - best)})
    table = pd.DataFrame.from_dict(rows, "index").reindex(list(candidates)).rename_axis("model")
    table = table[sorted(table, key=lambda column: column.startswith("gap"))]
    table["failure"] = pd.Series(failures, dtype="str")
    return CVResults(candidates, table, scorer, predictions, fitted, blends, on_formula_scale)

"""Fitting every model on every fold, and the table of what each scored."""

from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.candidates import Candidate
from shrinkwood.evaluation.measures import as_columns, measure_all
from shrinkwood.evaluation.plan import Plan
from shrinkwood.evaluation.scores import Scorer
from shrinkwood.resampling.cross_fit import Split, cross_fit_each, fit_fold
from shrinkwood.resampling.folds import at_most
from shrinkwood.runtime.progress import progress

INTERVAL_LEVEL = 0.95
ROWS_EXPLAINED = 2_000
_TRAINING_ROWS_SCORED = 5_000


class _FoldResult(NamedTuple):
    held_out: np.ndarray
    training: np.ndarray
    interval: np.ndarray | None
    model: Supervised | None


@dataclass(frozen=True)
class CVResults:
    """`predictions` line up with `scorer.rows`. `fitted` keeps the models of the first folds."""

    candidates: dict[str, Candidate]
    table: pd.DataFrame
    scorer: Scorer
    predictions: dict[str, np.ndarray]
    fitted: dict[str, list[Supervised]]

    def predicted(self, name: str) -> np.ndarray:
        if name not in self.predictions:
            hint = suggestion(name, self.predictions)
            raise ShrinkwoodError(f"No model {name!r} was fitted. {hint}")
        return self.predictions[name]

    def simplest_as_good(self, names: list[str]) -> str:
        """The first of `names` whose loss is within one standard error of the best of them."""
        losses = {name: self.scorer.loss(self.predictions[name]) for name in names}
        best = min(names, key=lambda name: self.scorer.mean(losses[name]).value)
        own, round_off = self.scorer.mean(losses[best]), 1e-12 * np.var(self.scorer.y)
        for name in names:
            if name != best and self._is_worse_than_baseline(name):
                continue
            gap = self.scorer.mean(losses[name] - losses[best])
            # One disastrous fold inflates the error of a gap more than the gap itself. It must
            # not buy a tie, so the error counts for at most twice that of the best model's loss.
            if gap.value <= np.nan_to_num(min(gap.error, 2 * own.error)) + round_off:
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


def _try_fold(
    model: Supervised, sample: Sample, scored: list[np.ndarray], n_kept: int, split: Split
) -> _FoldResult | str:
    """One model on one fold, or the reason why it could not be fitted."""
    train, test, k = split
    try:
        fit, interval = fit_fold(model, split), None
        if sample.classes is None and "prediction" in fit.model.interval_kinds:
            bounded = fit.absent.averaged(
                lambda rows: np.column_stack(fit.model.interval_sample(rows, INTERVAL_LEVEL)), test
            )
            held_out, interval = bounded[:, 0], bounded[:, 1:]
        else:
            held_out = fit.predict(test)
        training = fit.model.predict_sample(
            train if len(scored[k]) == train.n else sample.take(scored[k])
        )
    except CancelledError:
        raise
    except Exception as error:  # any estimator can enter, and the others must go on
        return str(error) if isinstance(error, ShrinkwoodError) else repr(error)
    if not np.isfinite(held_out).all():
        return "Some of its predictions are not finite."
    return _FoldResult(held_out, training, interval, fit.model if k < n_kept else None)


def cross_validate(
    candidates: dict[str, Candidate], sample: Sample, plan: Plan, seed: int, n_jobs: int | None
) -> CVResults:
    folds = plan.folds
    scored = [at_most(train, _TRAINING_ROWS_SCORED, seed) for train, _ in folds]
    held_out = np.cumsum([len(test) for _, test in folds[: len(folds) // plan.repeats]])
    n_kept = min(len(held_out), int(np.searchsorted(held_out, ROWS_EXPLAINED)) + 1)
    tasks = {
        name: (partial(_try_fold, model, own, scored, n_kept), own)
        for name, (model, own, obstacle) in candidates.items()
        if not obstacle
    }
    with progress("Comparing models", len(tasks) * len(folds)) as advance:
        outcomes = cross_fit_each(list(tasks.values()), folds, n_jobs, advance)

    scorer = Scorer.of(sample, [test for _, test in folds], plan.overlap)
    training_scorer = Scorer.of(sample, scored, None)
    failures = {name: own.obstacle for name, own in candidates.items() if own.obstacle}
    rows, predictions, fitted = {}, {}, {}
    for name, outcome in zip(tasks, outcomes, strict=True):
        results = [result for result in outcome if isinstance(result, _FoldResult)]
        if len(results) < len(folds):
            failures[name] = next(reason for reason in outcome if isinstance(reason, str))
            continue
        predictions[name] = np.concatenate([result.held_out for result in results])
        fitted[name] = [result.model for result in results if result.model is not None]
        training = measure_all(training_scorer, np.concatenate([r.training for r in results]))
        rows[name] = as_columns(measure_all(scorer, predictions[name]))
        rows[name] |= as_columns(training, "train_")
        if results[0].interval is not None:
            low, high = np.concatenate([result.interval for result in results]).T
            coverage = scorer.mean((low <= scorer.y) & (scorer.y <= high))
            rows[name] |= as_columns({"coverage": coverage, "width": scorer.mean(high - low)})
    if not predictions:
        raise ShrinkwoodError(f"No model could be fitted. {failures[next(iter(candidates))]}")

    losses = {name: scorer.loss(predicted) for name, predicted in predictions.items()}
    best = min(losses.values(), key=lambda loss: scorer.mean(loss).value)
    for name, loss in losses.items():
        rows[name] |= as_columns({"gap": scorer.mean(loss - best)})
    table = pd.DataFrame.from_dict(rows, "index").reindex(list(candidates)).rename_axis("model")
    table["failure"] = pd.Series(failures, dtype="str")
    return CVResults(candidates, table, scorer, predictions, fitted)

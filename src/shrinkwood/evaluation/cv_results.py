"""Fitting every model on every fold, and the table of what each scored."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Supervised
from shrinkwood.evaluation.plan import Plan, at_most
from shrinkwood.evaluation.scores import Estimate, Scorer
from shrinkwood.resampling.absent_levels import AbsentLevels
from shrinkwood.resampling.folds import Fold
from shrinkwood.runtime.progress import progress
from shrinkwood.runtime.threads import parallel_map

INTERVAL_LEVEL = 0.95
ROWS_EXPLAINED = 2_000
_TRAINING_ROWS_SCORED = 5_000


class Candidate(NamedTuple):
    """An unfitted model, and the rows under the design that it reads."""

    model: Supervised
    sample: Sample


class _FoldResult(NamedTuple):
    held_out: np.ndarray
    training: np.ndarray
    interval: np.ndarray | None
    model: Supervised | None


@dataclass(frozen=True)
class CVResults:
    """`predictions` line up with `scorer.rows`. `fitted` keeps the models of the first folds."""

    entrants: dict[str, Candidate]
    table: pd.DataFrame
    scorer: Scorer
    predictions: dict[str, np.ndarray]
    fitted: dict[str, list[Supervised]]

    def simplest_as_good(self, names: list[str]) -> str:
        """The first of `names` whose loss is within one standard error of the best of them."""
        losses = {name: self.scorer.loss(self.predictions[name]) for name in names}
        best = min(names, key=lambda name: self.scorer.mean(losses[name]).value)
        own = self.scorer.mean(losses[best])
        for name in names:
            if name != best and self._is_worse_than_baseline(name):
                continue
            gap = self.scorer.mean(losses[name] - losses[best])
            # One disastrous fold inflates the error of a gap more than the gap itself. It must
            # not buy a tie, so the error counts for at most twice that of the best model's loss.
            if gap.value <= np.nan_to_num(min(gap.error, 2 * own.error)) + 1e-12 * self._scale:
                return name
        return best

    def _is_worse_than_baseline(self, name: str) -> bool:
        """On few rows, such a model can tie with the best through a wide error alone."""
        gaps = self.table["gap"]
        return bool(gaps[name] > gaps["baseline"])

    def unseen(self, name: str) -> list[tuple[Supervised, Sample]]:
        """The fits that were kept, each with its held-out rows."""
        sample, scorer = self.entrants[name].sample, self.scorer
        return [
            (model, sample.take(scorer.rows[scorer.fold == k]).with_design(model.design_))
            for k, model in enumerate(self.fitted[name])
        ]

    @property
    def _scale(self) -> float:
        return float(np.var(self.scorer.y))


def _fit_fold(
    entrants: dict[str, Candidate],
    folds: list[Fold],
    scored: list[np.ndarray],
    n_kept: int,
    job: tuple[str, int],
) -> _FoldResult | str:
    """One model on one fold, or the reason why it could not be fitted."""
    name, k = job
    model, sample = clone(entrants[name].model), entrants[name].sample
    try:
        train, test = sample.split(*folds[k])
        model.fit_sample(train)
        interval, absent = None, AbsentLevels.of(train)
        if sample.task != "classification" and hasattr(model, "interval_sample"):
            bounded = absent.averaged(
                lambda rows: np.column_stack(model.interval_sample(rows, INTERVAL_LEVEL)), test
            )
            held_out, interval = bounded[:, 0], bounded[:, 1:]
        else:
            held_out = absent.averaged(model.predict_sample, test)
        training = model.predict_sample(
            train if len(scored[k]) == train.n else sample.take(scored[k])
        )
    except CancelledError:
        raise
    except Exception as error:  # any estimator can enter, and the others must go on
        return str(error) if isinstance(error, ShrinkwoodError) else repr(error)
    if not np.isfinite(held_out).all():
        return "Some of its predictions are not finite."
    return _FoldResult(held_out, training, interval, model if k < n_kept else None)


def run_contest(
    entrants: dict[str, Candidate],
    skipped: dict[str, str],
    sample: Sample,
    plan: Plan,
    seed: int,
    n_jobs: int | None,
) -> CVResults:
    """`skipped` names the entrants that are not to be fitted, each with its reason."""
    folds = plan.folds
    scored = [at_most(train, _TRAINING_ROWS_SCORED, seed) for train, _ in folds]
    # The costly models come last in a line-up; starting with them leaves no thread idle at the end.
    jobs = [
        (name, k) for name in reversed(entrants) if name not in skipped for k in range(len(folds))
    ]
    held_out = np.cumsum([len(test) for _, test in folds[: len(folds) // plan.repeats]])
    n_kept = min(len(held_out), int(np.searchsorted(held_out, ROWS_EXPLAINED)) + 1)
    with progress("Comparing models", len(jobs)) as advance:
        outcomes = _run(jobs, (entrants, folds, scored, n_kept), len(folds) == 1, n_jobs, advance)

    scorer = Scorer.of(sample, [test for _, test in folds], plan.overlap)
    training_scorer = Scorer.of(sample, scored, None)
    measures: dict[str, dict[str, Estimate]] = {}
    predictions, fitted, failures = {}, {}, {}
    for name in entrants:
        own = [skipped.get(name) or outcomes[name, k] for k in range(len(folds))]
        results = [result for result in own if isinstance(result, _FoldResult)]
        if len(results) < len(own):
            failures[name] = next(reason for reason in own if isinstance(reason, str))
            continue
        predictions[name] = np.concatenate([result.held_out for result in results])
        fitted[name] = [result.model for result in results if result.model is not None]
        training = training_scorer.measures(np.concatenate([r.training for r in results]))
        measures[name] = scorer.measures(predictions[name])
        measures[name] |= {f"train_{key}": value for key, value in training.items()}
        if results[0].interval is not None:
            low, high = np.concatenate([result.interval for result in results]).T
            measures[name]["coverage"] = scorer.mean((low <= scorer.y) & (scorer.y <= high))
            measures[name]["width"] = scorer.mean(high - low)
    if not predictions:
        raise ShrinkwoodError(f"No model could be fitted. {next(iter(failures.values()))}")

    losses = {name: scorer.loss(predicted) for name, predicted in predictions.items()}
    best = min(losses.values(), key=lambda loss: scorer.mean(loss).value)
    rows = {
        name: _flattened(measures[name] | {"gap": scorer.mean(loss - best)})
        for name, loss in losses.items()
    }
    table = pd.DataFrame.from_dict(rows, "index").reindex(list(entrants)).rename_axis("model")
    table["failure"] = pd.Series(failures, dtype="str")
    return CVResults(entrants, table, scorer, predictions, fitted)


def _run(
    jobs: list[tuple[str, int]],
    shared: tuple[object, ...],
    one_at_a_time: bool,
    n_jobs: int | None,
    advance: Callable[[float], None],
) -> dict[tuple[str, int], _FoldResult | str]:
    """With one fold, each model in turn gets every thread."""
    batches = [[job] for job in jobs] if one_at_a_time else [jobs]
    outcomes = [
        outcome
        for batch in batches
        for outcome in parallel_map(_fit_fold, batch, *shared, n_jobs=n_jobs, advance=advance)
    ]
    return dict(zip(jobs, outcomes, strict=True))


def _flattened(measures: dict[str, Estimate]) -> dict[str, float]:
    return {
        f"{key}{suffix}": number
        for key, estimate in measures.items()
        for suffix, number in zip(("", "_se"), estimate, strict=True)
    }

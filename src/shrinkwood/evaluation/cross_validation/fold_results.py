"""What one model gives on one fold of a comparison."""

from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.conformal_mixin import INTERVAL_LEVEL, NUMBER_TASKS
from shrinkwood.estimator.inverse import inverse_of
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.cross_validation.candidates import Candidate
from shrinkwood.evaluation.cross_validation.pooled_folds import PooledFolds
from shrinkwood.interpretation.permutation import scored_output
from shrinkwood.language import _
from shrinkwood.resampling.absent_levels import AbsentLevels
from shrinkwood.resampling.cross_fit import FoldFit, Split, fit_fold


class FoldResult(NamedTuple):
    """Predictions on the scale that is scored; `interval` has the bounds of the held-out rows.

    `on_formula_scale` is `held_out` before any transform of the response is undone.
    """

    held_out: np.ndarray
    training: np.ndarray
    interval: np.ndarray | None
    model: Supervised | None
    on_formula_scale: np.ndarray


def try_fold(
    candidate: Candidate, scored: list[np.ndarray], n_kept: int, split: Split
) -> FoldResult | str:
    """One model on one fold, or why it failed. `scored` has each fold's training rows to score."""
    train, test, k = split
    try:
        if candidate.fits is None:
            fit = fit_fold(candidate.model, split)
        else:
            design = candidate.fits[k].design_
            test = test.with_design(design)
            fit = FoldFit(candidate.fits[k], test, AbsentLevels(design.level_counts))
        model, interval = fit.model, None
        predict = scored_output(model, candidate.sample)

        def scored_mean(rows: Sample, predicted: np.ndarray) -> np.ndarray:
            if candidate.is_transformed:
                return model.protocol.original_mean(rows, predicted)
            return predicted

        def with_bounds(rows: Sample) -> np.ndarray:
            predicted, *bounds = model.protocol.interval_sample(rows, INTERVAL_LEVEL)
            ends = model.protocol.original_bounds(*bounds) if candidate.is_transformed else bounds
            return np.column_stack([scored_mean(rows, predicted), *ends])

        if model.protocol.has_held_out_errors and model.protocol.highest_level >= INTERVAL_LEVEL:
            answers = fit.absent.averaged(with_bounds, test)
            held_out, interval = answers[:, 0], answers[:, 1:]
        else:
            held_out = fit.absent.averaged(lambda rows: scored_mean(rows, predict(rows)), test)
        unscaled = fit.absent.averaged(predict, test) if candidate.is_transformed else held_out
        if len(scored[k]) < train.n:
            train = candidate.sample.take(scored[k])
        training = scored_mean(train, predict(train))
    except CancelledError:
        raise
    except Exception as error:  # any estimator can enter, and the others must go on
        return str(error) if isinstance(error, ShrinkwoodError) else repr(error)
    if not np.isfinite(held_out).all():
        return _("Some of its predictions are not finite.")
    return FoldResult(held_out, training, interval, model if k < n_kept else None, unscaled)


def with_intervals(
    results: list[FoldResult], candidate: Candidate, pooled: PooledFolds
) -> list[FoldResult]:
    """A fit that held no row out, such as least squares, takes its errors from the other folds."""
    sample, completed = candidate.sample, list(results)
    if sample.task not in NUMBER_TASKS:
        return results
    predicted = np.concatenate([result.on_formula_scale for result in results])
    seen = np.array([sample.y.min(), sample.y.max()])
    inverse = inverse_of(sample.design, seen) if candidate.is_transformed else None
    for k, result in enumerate(results):
        if result.interval is None:
            bounds = pooled.fold_bounds(predicted, k)
            completed[k] = result._replace(interval=np.sort(inverse(bounds)) if inverse else bounds)
    return completed

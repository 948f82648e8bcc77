"""What one model gives on one fold of a comparison."""

from concurrent.futures import CancelledError
from typing import NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.candidates import Candidate
from shrinkwood.interpretation.permutation import scored_output
from shrinkwood.language import _
from shrinkwood.resampling.absent_levels import AbsentLevels
from shrinkwood.resampling.cross_fit import FoldFit, Split, fit_fold

INTERVAL_LEVEL = 0.95


class FoldResult(NamedTuple):
    """Predictions on the scale that is scored; `interval` has the bounds of the held-out rows."""

    held_out: np.ndarray
    training: np.ndarray
    interval: np.ndarray | None
    model: Supervised | None


def try_fold(
    candidate: Candidate, scored: list[np.ndarray], n_kept: int, split: Split
) -> FoldResult | str:
    """One model on one fold, or the reason why it could not be fitted."""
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

        def mean(rows: Sample, predicted: np.ndarray) -> np.ndarray:
            return model.original_mean(rows, predicted) if candidate.is_transformed else predicted

        def bounded(rows: Sample) -> np.ndarray:
            predicted, *bounds = model.interval_sample(rows, INTERVAL_LEVEL)
            ends = model.original_bounds(*bounds) if candidate.is_transformed else bounds
            return np.column_stack([mean(rows, predicted), *ends])

        if train.classes is None and "prediction" in model.interval_kinds:
            answers = fit.absent.averaged(bounded, test)
            held_out, interval = answers[:, 0], answers[:, 1:]
        else:
            held_out = fit.absent.averaged(lambda rows: mean(rows, predict(rows)), test)
        if len(scored[k]) < train.n:
            train = candidate.sample.take(scored[k])
        training = mean(train, predict(train))
    except CancelledError:
        raise
    except Exception as error:  # any estimator can enter, and the others must go on
        return str(error) if isinstance(error, ShrinkwoodError) else repr(error)
    if not np.isfinite(held_out).all():
        return _("Some of its predictions are not finite.")
    return FoldResult(held_out, training, interval, model if k < n_kept else None)

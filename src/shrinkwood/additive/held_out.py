"""What each training row would have been predicted as, had the fit lacked it."""

import numpy as np

from shrinkwood.additive.fitting import AdditiveFit
from shrinkwood.resampling.folds import Fold


def left_out_predictions(fit: AdditiveFit, rows: np.ndarray) -> np.ndarray:
    """By one Newton step under the same penalties, which is exact for least squares."""
    variances = np.zeros(len(rows))
    for equation in fit.equations[0]:
        block, posterior = equation.block, equation.posterior
        columns = block.columns(rows)
        if block.absorbed:
            codes = block.absorbed.codes[rows]
            columns -= posterior.level_means[codes]
            variances += 1 / posterior.level_precisions[codes]
        variances += posterior.quadratic_forms(columns)
    eta, weights = fit.eta[0, rows], fit.weights[rows]
    score, information = fit.family.score_and_information(fit.y[rows], eta)
    # The variances of separate blocks only add up roughly, and may overstate a leverage.
    most = 1 - 1e-9 if len(fit.equations[0]) == 1 else 0.9
    leverage = np.minimum(weights * information * variances, most)
    return fit.family.predictions(eta - leverage / (1 - leverage) * score / information)


def left_out_fold_predictions(fit: AdditiveFit, folds: list[Fold]) -> np.ndarray:
    """Had the fit lacked all of a row's fold, by one Newton step."""
    scores, eta = fit.derivatives(0)[0], fit.eta[0].copy()
    for _train, rows in folds:
        moves = (e.block.effect(e.step_without(rows, scores)) for e in fit.equations[0])
        eta[rows] += sum(move[rows] for move in moves)
    return fit.family.predictions(eta)

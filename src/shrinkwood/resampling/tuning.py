"""From the losses of each fold to a choice of setting."""

import numpy as np

from shrinkwood.errors import check_choice

INNER_FOLDS = 5
"""For the tuning of a model that is itself fitted on many folds."""
RULES = ("min", "1se")


def cv_curve(losses: np.ndarray, fold_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard error over folds, weighted by fold size as in glmnet.

    `losses` holds mean held-out losses, folds by settings. A single fold's standard error is 0.
    """
    share = fold_weights / np.sum(fold_weights)
    mean = share @ losses
    variance = share @ (losses - mean) ** 2
    return mean, np.sqrt(variance / max(len(share) - 1, 1))


def choose(mean: np.ndarray, std_error: np.ndarray, rule: str) -> int:
    """The position that `rule` picks among settings ordered from simplest to most flexible."""
    check_choice("rule", rule, RULES)
    best = int(np.nanargmin(mean))
    return best if rule == "min" else int(np.argmax(mean <= mean[best] + std_error[best]))

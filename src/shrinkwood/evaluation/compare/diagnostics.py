"""Tables drawn from held-out predictions: ROC curves, and the rows themselves."""

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.evaluation.metrics.censored import held_out_columns
from shrinkwood.evaluation.metrics.predictions import Predictions


def roc_table(predictions: Predictions) -> pd.DataFrame:
    """The folds' curves, averaged at each false positive rate (Fawcett 2006).

    The thresholds that give those rates are read from all the folds together.
    """
    from sklearn.metrics import roc_curve

    predictions = predictions.as_classes()
    grid, scorer = np.linspace(0, 1, 201), predictions.scorer
    weights, curves, thresholds = scorer.weights, {}, {}
    for name, (is_class, probability) in predictions.against_rest().items():
        if is_class.all() or not is_class.any():
            raise ShrinkwoodError("A ROC curve needs rows of both classes, but these have one.")
        folds = [rows for rows in scorer.members if 0 < is_class[rows].sum() < len(rows)]
        rates = [
            roc_curve(is_class[rows], probability[rows], sample_weight=weights[rows])[:2]
            for rows in folds or [np.arange(len(is_class))]
        ]
        curves[name] = np.mean([np.interp(grid, *rate) for rate in rates], axis=0)
        key = "threshold" if scorer.sample.n_classes == 2 else f"threshold_{name}"
        thresholds[key] = _thresholds(grid, probability[~is_class], weights[~is_class])
    index = pd.Index(grid, name="false_positive_rate")
    return pd.concat([pd.DataFrame(part, index) for part in (curves, thresholds)], axis=1)


def _thresholds(rates: np.ndarray, negatives: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each rate, the lowest threshold that flags no greater share of the `negatives`."""
    values, rank = np.unique(-negatives, return_inverse=True)
    flagged = np.cumsum(np.bincount(rank, weights)) / weights.sum()
    just_above = np.append(np.minimum(np.nextafter(-values, 2), 1), 0)
    return just_above[np.searchsorted(flagged, rates + 1e-12, "right")]


def held_out_table(predictions: Predictions) -> pd.DataFrame:
    """Each held-out row's `observed` and `predicted` value, in the order of the user's table."""
    scorer, predicted = predictions.scorer, predictions.values
    columns = {"observed": scorer.y, "predicted": predicted}
    if scorer.sample.task == "survival":
        columns = held_out_columns(scorer, predicted)
    elif (classes := scorer.sample.classes) is not None:
        columns = {"observed": classes[scorer.y], "predicted": classes[predicted.argmax(axis=1)]}
        columns |= {f"probability_{label(name)}": predicted[:, k] for k, name in enumerate(classes)}
    table = pd.DataFrame(columns, scorer.sample.labels[scorer.rows])
    return table.iloc[np.argsort(scorer.rows, kind="stable")]

"""Exact Shapley values of a sum of trees."""

from functools import cache
from typing import Any

import numpy as np
from scipy.special import beta

from shrinkwood.design.sample import Sample
from shrinkwood.estimator.sums import Sum
from shrinkwood.interpretation.shapley.game import Game
from shrinkwood.interpretation.shapley.leaves import MOST_ON_A_PATH, add_trees
from shrinkwood.runtime.parallel.threads import raise_if_stopped, row_blocks, thread_map
from shrinkwood.trees.packed import as_features

_ROWS_PER_TASK = 2048
_CELLS_PER_TASK = 2**20
_MOST_TASKS = 16
_STEPS_PER_CALL = 2**20  # rows times splits


def tree_values(parts: Sum, game: Game, n_jobs: int | None) -> np.ndarray | None:
    """Rows by variables by outputs.

    None if a split reads several variables, as on `I(a / b)`, or a path has too many of them.
    """
    trees, cycle, design = parts.trees, parts.cycle, game.rows.design
    features, place = design.feature_list(), {name: j for j, name in enumerate(game.variables)}
    used, column = np.unique(trees.column, return_inverse=True)
    sources = [design.formula.sources_of(features[j].variable) for j in used]
    if any(len(names) > 1 for names in sources):
        return None
    variable_of = np.array([place[names[0]] for names in sources], np.int64)
    trees = trees._replace(column=column.astype(np.int32))
    background, weights = _by_column(game.background, used), np.array(game.weights)
    n_outputs, n_rounds = cycle * trees.value.shape[1], trees.n_trees // cycle

    def solve(rows: np.ndarray, calls: list[slice]) -> np.ndarray | None:
        values = np.zeros((n_outputs, len(place), rows.shape[1]))
        for rounds in calls:
            raise_if_stopped()
            part = trees.part(rounds.start * cycle, rounds.stop * cycle)
            if not add_trees(
                part, cycle, variable_of, rows, background, weights, _shapley_weights(), values
            ):
                return None
        return values

    blocks = []
    # Each block reads the whole background, so none should be much shorter than that.
    most = max(_ROWS_PER_TASK, len(weights))
    size = np.clip(_CELLS_PER_TASK // (n_outputs * len(place)), 1, most)
    for block in row_blocks(game.rows.n, int(size)):
        rows = _by_column(game.rows.take(block), used)
        steps = (rows.shape[1] + len(weights)) * len(column)
        calls = row_blocks(n_rounds, 1 + n_rounds * _STEPS_PER_CALL // (steps + 1))
        tasks = [calls[k::_MOST_TASKS] for k in range(min(len(calls), _MOST_TASKS))]
        by_task: list[Any] = thread_map(solve, tasks, rows, n_jobs=n_jobs)
        if any(values is None for values in by_task):
            return None
        blocks.append(np.transpose(sum(by_task)))
    return parts.tree_share * np.concatenate(blocks)


def _by_column(sample: Sample, used: np.ndarray) -> np.ndarray:
    return as_features(sample.features()[:, used].T)


@cache
def _shapley_weights() -> np.ndarray:
    """(a - 1)! b! / (a + b)!: the chance that a variable is the last of `a`, before all `b`."""
    a, b = np.ogrid[: MOST_ON_A_PATH + 1, : MOST_ON_A_PATH + 1]
    return np.where(a > 0, beta(np.maximum(a, 1), b + 1), 0.0)

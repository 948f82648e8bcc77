"""The multilayer perceptron, with its weight decay chosen by cross-validation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.errors import ShrinkwoodError, check_integer, check_number
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Classifier, Regressor
from shrinkwood.language import _, deferred
from shrinkwood.learners.backpropagation import train
from shrinkwood.learners.base import BLOCK_CELLS, INEXACT_WEIGHTS, TimedLearner
from shrinkwood.learners.outputs import linear_scores, softmax
from shrinkwood.learners.scaled_rows import ScaledRows, content_order, scaled_split
from shrinkwood.numerics.grouping import by_first_appearance
from shrinkwood.resampling.cross_fit import Split, cross_fit
from shrinkwood.resampling.folds import CV
from shrinkwood.runtime.parallel.interrupts import interruptible
from shrinkwood.runtime.records import saved

_GRID = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
# Training amplifies round-off. Rounded to this step, the inputs do not depend on their unit.
_ROUNDING_STEP = 2.0**-16
_MOST_WEIGHTS = 20_000_000
_SECONDS_PER_WEIGHT, _SECONDS_PER_UNIT = 3e-10, 1.5e-8


class Architecture(NamedTuple):
    hidden: tuple[int, ...]
    max_iter: int
    seed: int


@saved("Network")
@dataclass(frozen=True, eq=False)
class Network:
    """Each layer's weights, outputs by inputs. Hidden layers are tanh; classes end in a softmax."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    n_iter: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights[-1].shape[0], self.weights[0].shape[1]

    def outputs(self, points: Any) -> np.ndarray:
        values = linear_scores(points, self.weights[0], self.biases[0])
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            values = linear_scores(np.tanh(values, out=values).T, weights, biases)
        return softmax(values) if len(values) > 1 else values

    def check(self) -> None:
        if [w.shape[:1] for w in self.weights] != [b.shape for b in self.biases] or any(
            below.shape[:1] != above.shape[1:] for below, above in pairwise(self.weights)
        ):
            raise ShrinkwoodError("The network's layers do not fit together.")


def fit_network(rows: ScaledRows, architecture: Architecture, penalty: float) -> Network:
    """The random start goes to levels and classes in order of appearance, not of name."""
    columns = _columns_by_appearance(rows)
    if rows.n_classes:
        classes = by_first_appearance(rows.y, rows.n_classes)
        target = np.argsort(classes)[rows.y]
    else:
        target, mean, deviation = rows.standard_response()
        target = _rounded(target)
    hidden, max_iter, seed = architecture
    points = rows.points[:, columns] if len(columns) else rows.points[:, :1]
    layers, n_iter = interruptible(
        partial(train, _rounded(points), target, rows.weights, hidden, penalty, max_iter, seed),
        max_iter * sum(hidden) * (points.size + rows.sample.n * max(hidden)),
    )
    weights, biases = (
        [layer[:, :-1].copy() for layer in layers],
        [layer[:, -1].copy() for layer in layers],
    )
    first = np.zeros((hidden[0], rows.points.shape[1]))
    first[:, columns] = weights[0][:, : len(columns)]
    if rows.n_classes:
        # Of two classes, only the second has a score. One with no row gets no chance.
        present = classes[: target.max() + 1]
        last, offsets = np.zeros((rows.n_classes, hidden[-1])), np.full(rows.n_classes, -np.inf)
        offsets[present[0]] = 0.0
        scored = present if len(present) > 2 else present[1:]
        last[scored], offsets[scored] = weights[-1][: len(scored)], biases[-1][: len(scored)]
    else:
        last, offsets = deviation * weights[-1], mean + deviation * biases[-1]
    return Network([first, *weights[1:-1], last], [*biases[:-1], offsets], max(1, n_iter))


def _columns_by_appearance(rows: ScaledRows) -> np.ndarray:
    """The columns that vary, with each factor's levels in the order in which they first occur."""
    first_row = np.zeros(rows.points.shape[1], np.intp)
    levels = np.flatnonzero(rows.is_level)
    if len(levels):
        first_row[levels] = rows.points[:, levels].argmax(axis=0)
    order = np.lexsort([first_row, rows.sample.design.term_of])
    return order[rows.scaling.unit[order] > 0]


def _rounded(values: Any) -> Any:
    if sparse.issparse(values):
        return (values / _ROUNDING_STEP).rint().sorted_indices() * _ROUNDING_STEP
    return np.ascontiguousarray(np.rint(values / _ROUNDING_STEP) * _ROUNDING_STEP)


class _MLP(TimedLearner):
    hidden: int | Sequence[int] = 16
    penalty: float | Sequence[float] | None = None
    max_iter: int = 200
    cv: CV = 5

    _title = deferred("Multilayer perceptron")
    _setting = "penalty"
    _expected_failed_checks: ClassVar[dict[str, str]] = INEXACT_WEIGHTS
    predictor_: Network = fitted()
    penalty_: float = fitted()
    n_iter_: int = fitted()

    def _check_value(self, value: Any) -> None:
        check_number("penalty", value)

    def _grid(self, rows: ScaledRows) -> Iterable[float]:
        return _GRID

    def _architecture(self) -> Architecture:
        is_list = isinstance(self.hidden, list | tuple | np.ndarray) and len(self.hidden)
        layers: Any = self.hidden if is_list else [self.hidden]
        for units in layers:
            check_integer("hidden", units)
        check_integer("max_iter", self.max_iter)
        return Architecture(tuple(map(int, layers)), int(self.max_iter), self._seed())

    def _fit_predictor(self, rows: ScaledRows, candidates: list[float]) -> Network:
        architecture, order, penalty = self._architecture(), content_order(rows), candidates[0]
        folds = self._folds(rows, order) if len(candidates) > 1 else []
        self._check_size(rows, architecture, 1 + len(folds) * len(candidates))

        def outputs_at(penalty: float) -> list[np.ndarray]:
            task = partial(_outputs, architecture, penalty)
            return cross_fit(task, rows.sample, folds, self._threads(rows))

        if folds:
            penalty = self._tuned_sequentially(rows, folds, candidates, outputs_at)
        network = fit_network(rows.take(order), architecture, penalty)
        self.penalty_, self.n_iter_ = penalty, network.n_iter
        return network

    def _check_size(self, rows: ScaledRows, architecture: Architecture, n_fits: int) -> None:
        (n, p), hidden = rows.points.shape, architecture.hidden
        upper = sum(a * b for a, b in pairwise([*hidden, max(1, rows.n_classes)]))
        if p * hidden[0] + upper > _MOST_WEIGHTS:
            raise ShrinkwoodError(
                "hidden={hidden!r} gives {p:,} weights; the limit is {most_weights:,}. Use fewer"
                " units or columns.",
                hidden=self.hidden,
                p=p * hidden[0] + upper,
                most_weights=_MOST_WEIGHTS,
            )
        products = rows.points.size * hidden[0] + n * upper
        step = products * _SECONDS_PER_WEIGHT + n * sum(hidden) * _SECONDS_PER_UNIT
        self._check_time(step * architecture.max_iter * n_fits, _("fit {n:,} rows", n=n))

    def _block_rows(self) -> int:
        return max(64, BLOCK_CELLS // max(max(w.shape) for w in self.predictor_.weights))


def _outputs(architecture: Architecture, penalty: float, split: Split) -> np.ndarray:
    rows, points = scaled_split(split)
    return fit_network(rows, architecture, penalty).outputs(points)


class MLPRegressor(_MLP, Regressor):
    """A network of tanh units that minimises (RSS + penalty |weights|²) / 2, all standardised.

    Args:
        hidden: the number of hidden units, or one number per layer.
        penalty: the weight decay: a number, a list to choose from, or None to choose by `cv`.
        max_iter: the most L-BFGS iterations.
        max_hours: work estimated to take longer is refused before it starts.

    Attributes:
        penalty_: the penalty used.
        tuning_: by penalty, `cv_mean` and `cv_se`; None if one was given.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> sw.MLPRegressor("lpsa ~ lcavol + lweight", penalty=1).fit(data).score(data) > 0.5
    True
    """


class MLPClassifier(_MLP, Classifier):
    """`MLPRegressor`'s network with a softmax output, and the log loss in place of RSS / 2.

    >>> import shrinkwood as sw
    >>> data = {"x": [1, 2, 3, 4, 5, 6] * 5, "y": list("aabbaa") * 5}
    >>> sw.MLPClassifier("y ~ x", penalty=0.01).fit(data).predict({"x": [1, 3.5, 6]}).tolist()
    ['a', 'b', 'a']
    """

"""One tree, grown exactly and pruned by cross-validation."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import label
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Classifier, Regressor
from shrinkwood.language import LANGUAGES, _, current, deferred, number, speaking
from shrinkwood.resampling.folds import CV, Fold, make_folds
from shrinkwood.resampling.tuning import RULES, choose, cv_curve
from shrinkwood.results.lines import positive_class_line, rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import parallel_map
from shrinkwood.trees.base import TreeModel, as_predictions, refuse_if_no_split, target_of
from shrinkwood.trees.cart import pruning
from shrinkwood.trees.cart.growing import Growth, Target, threads_for
from shrinkwood.trees.cart.rules import Branch, branches, rule
from shrinkwood.trees.coding import Coded, code_sample

_USUAL_LEAF = 5
_CELLS_WORTH_THREADS = 5_000


def probability_heading(name: object) -> str:
    return f"probability_{label(name)}"


class _FoldTree(NamedTuple):
    """A fold's pruning sequence, the held-out loss along it, and where the held-out rows fall."""

    alpha: np.ndarray
    losses: np.ndarray
    reached: pruning.HeldOutLeaves | None


def _grow_fold(
    sample: Sample,
    coded: Coded,
    target: Target,
    growth: Growth,
    max_leaves: int | None,
    fold: Fold | None,
) -> Any:
    """The tree of all rows, or a fold's `_FoldTree`.

    Unlike `cross_fit`, folds share the sorted columns, unless the design learns from the rows.
    """
    if fold is None:
        return pruning.grow_unpruned(coded, target, growth, slice(None), max_leaves)
    train, test = fold
    if sample.design.learns:
        training, held_out = sample.split(train, test)
        coded = code_sample(training, None, 1)
        growth = growth._replace(max_features=coded.codes.shape[1])
        grown = pruning.grow_unpruned(coded, target.take(train), growth, slice(None), max_leaves)
        leaves = grown.tree.leaves(held_out.features())[:, 0]
    else:
        grown = pruning.grow_unpruned(coded, target, growth, train, max_leaves)
        leaves = grown.leaves[test]
    losses = pruning.held_out_losses(
        grown.tree, grown.path, grown.values, leaves, target.take(test)
    )
    reached = pruning.HeldOutLeaves(grown.tree.children, grown.path.last, grown.values, leaves)
    return _FoldTree(grown.path.alpha, losses, None if target.n_classes else reached)


class _Tree(TreeModel):
    min_split: int | None = None
    max_leaves: int | None = None
    alpha: float | None = None
    cv: CV = 10
    rule: str = "min"
    groups: str | None = None

    alpha_: float = fitted()
    _path_: np.ndarray = fitted()
    n_leaves_: int = fitted()
    _node_counts_: np.ndarray = fitted()
    _node_values_: np.ndarray = fitted()
    _margins_: np.ndarray = fitted()
    _gaps_: np.ndarray = fitted()

    _holding_out = deferred("Fit it again with alpha=None, so that cross-validation prunes it.")

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(uses_scheduler=self.alpha is None)

    @property
    def _unused_settings(self) -> tuple[str, ...]:
        return () if self.alpha is None else ("cv", "rule")

    def _fit(self, sample: Sample) -> None:
        check_integer("min_split", self.min_split, optional=True)
        check_integer("max_leaves", self.max_leaves, 2, optional=True)
        check_number("alpha", self.alpha, optional=True)
        check_choice("rule", self.rule, RULES)
        min_split = self.min_split or 0
        refuse_if_no_split("min_split", min_split, min_split, sample)
        coded, target = code_sample(sample, None, self.n_jobs), target_of(sample)
        growth = self._growth(coded, sample, _USUAL_LEAF)
        growth = growth._replace(min_split=min_split, in_forest=False)
        if self.max_leaves is not None:
            growth = growth._replace(max_depth=min(growth.max_depth, self.max_leaves - 1))
        folds = make_folds(self.cv, sample, self._seed()) if self.alpha is None else []
        if not sample.design.learns:  # a mask takes an eighth of the room
            folds = [(_mask(train, sample.n), test.astype(np.int32)) for train, test in folds]
        n_jobs = threads_for(coded, self.n_jobs) if coded.codes.size > _CELLS_WORTH_THREADS else 1
        shared = sample, coded, target, growth, self.max_leaves
        if folds:
            # The tree of all rows comes last, so that it is not held while the others grow.
            *by_fold, grown = parallel_map(_grow_fold, [*folds, None], *shared, n_jobs=n_jobs)
        else:
            grown = _grow_fold(*shared, None)
        path = grown.path
        if self.alpha is None:
            entries = _matching_entries(path, by_fold, folds, target.weights)
            mean, standard_error = _cross_validated(by_fold, entries, folds, target.weights)
            if sample.n_classes == 2:  # Gini counts both classes, and the Brier score only one
                mean, standard_error = mean / 2, standard_error / 2
            entry = len(mean) - 1 - choose(mean[::-1], standard_error[::-1], self.rule)
            if not self._is_classifier():
                predicted = [
                    fold.reached.predictions(fold_entries[entry])
                    for fold, fold_entries in zip(by_fold, entries, strict=True)
                ]
                rows = np.concatenate([test for _, test in folds])
                self._hold_out(sample, np.concatenate(predicted), rows)
        else:
            mean = standard_error = np.full(len(path.alpha), np.nan)
            entry = int(pruning.entry_at(path.alpha, self.alpha))
        self.alpha_ = float(path.alpha[entry] if self.alpha is None else self.alpha)
        self._path_ = np.column_stack([path.alpha, path.n_leaves, path.loss, mean, standard_error])

        kept = path.last > entry
        self.trees_, nodes = pruning.pruned(grown.tree, kept, grown.values)
        self.n_leaves_ = len(self.trees_.value)
        counts = np.bincount(grown.leaves, target.counts, len(grown.tree.value))
        self._node_counts_ = pruning.node_sums(grown.tree, counts[:, None])[nodes, 0]
        self._node_values_ = grown.values[nodes]
        self._margins_, self._gaps_ = grown.margins[kept], coded.has_missing

    @property
    def pruning_path_(self) -> pd.DataFrame:
        """The best subtree from each `alpha` up to the next, with its training `loss`.

        `cv_mean` and `cv_se` are per row, and missing where `alpha` was given.
        """
        self._check_fitted()
        table = pd.DataFrame(self._path_, columns=["alpha", "n_leaves", "loss", "cv_mean", "cv_se"])
        return table.astype({"n_leaves": int})

    def rules(self, lang: str = "en") -> pd.DataFrame:
        """Each leaf, from left to right: its `rule`, its `prediction` and its `n` training rows.

        A classifier adds `probability_<class>`: of the positive class if there are two, and
        otherwise of each. The rules are worded in `lang`, whatever the machine's language.

        >>> import shrinkwood as sw
        >>> tree = sw.TreeRegressor("log(Salary) ~ Years + Hits", alpha=10)
        >>> tree.fit(sw.datasets.load("hitters")).rules().round(2)
                                   rule  prediction   n
        0                   Years ≤ 4.5        5.11  90
        1  Years > 4.5 and Hits ≤ 117.5        6.00  90
        2  Years > 4.5 and Hits > 117.5        6.74  83
        """
        check_choice("lang", lang, LANGUAGES)
        leaves = [branch for branch in self._branches() if branch.node < 0]
        table = self._described(leaves)
        with speaking(lang):
            table.insert(0, "rule", [rule(leaf) for leaf in leaves])
        return table

    def nodes(self, lang: str = "en") -> pd.DataFrame:
        """Every node, before its children: as `rules`, with the `condition` that leads to it.

        >>> import shrinkwood as sw
        >>> tree = sw.TreeRegressor("log(Salary) ~ Years + Hits", max_depth=1)
        >>> tree.fit(sw.datasets.load("hitters")).nodes().round(2)
           depth    condition   leaf  prediction    n
        0      0               False        5.93  263
        1      1  Years ≤ 4.5   True        5.11   90
        2      1  Years > 4.5   True        6.35  173
        """
        check_choice("lang", lang, LANGUAGES)
        every = list(self._branches())
        with speaking(lang):
            shape = [(b.depth, str(b.condition or ""), b.node < 0) for b in every]
        table = pd.DataFrame(shape, columns=["depth", "condition", "leaf"])
        return table.join(self._described(every))

    def summary(self) -> Summary:
        """The size of the tree, how it was chosen, and its rules."""
        rules = self.rules(current()).set_index("rule")
        how = (
            _("as given")
            if self.alpha is not None
            else _("by cross-validation, rule {rule!r}", rule=self.rule)
        )
        lines = [
            rows_line(self.n_rows_, self.n_dropped_),
            _(
                "Leaves: {n_leaves:,}, at alpha = {alpha} ({how}).",
                n_leaves=self.n_leaves_,
                alpha=number(self.alpha_, 4),
                how=how,
            ),
        ]
        if self._is_classifier() and len(self.classes_) == 2:
            lines.append(positive_class_line(self.positive_class_))
        title = _("Tree for {response}", response=self.design_.response_name)
        return Summary(title, ["\n".join(lines), rules])

    def _branches(self) -> Iterator[Branch]:
        self._check_fitted()
        return branches(self.trees_, self.design_, self._margins_, self._gaps_)

    def _described(self, listed: list[Branch]) -> pd.DataFrame:
        nodes = [branch.node for branch in listed]
        values = as_predictions(self._node_values_[nodes], self._is_classifier())
        columns = {"prediction": values}
        if self._is_classifier():
            shown = [self.positive_class_] if len(self.classes_) == 2 else self.classes_
            columns = {"prediction": self.classes_[values.argmax(1)]} | {
                probability_heading(name): values[:, k]
                for k, name in enumerate(self.classes_)
                if name in shown
            }
        counts = self._node_counts_[nodes]
        return pd.DataFrame(columns | {"n": counts if (counts % 1).any() else counts.astype(int)})

    def _check_state(self) -> None:
        super()._check_state()
        n_splits, n_leaves = len(self.trees_.column), len(self.trees_.value)
        nodes = np.append(self.trees_.root, self.trees_.children)
        if (
            len(np.unique(nodes)) != len(nodes)
            or self._node_values_.shape != (n_splits + n_leaves, self._n_outputs())
            or self._node_counts_.shape != (n_splits + n_leaves,)
            or (self._margins_.shape, self._gaps_.shape) != ((n_splits,), (self.trees_.n_columns,))
        ):
            raise ShrinkwoodError("The tree's nodes do not match their descriptions.")


def _mask(rows: np.ndarray, n: int) -> np.ndarray:
    mask = np.zeros(n, np.bool_)
    mask[rows] = True
    return mask


def _matching_entries(
    path: pruning.PruningPath, by_fold: list[_FoldTree], folds: list[Fold], weights: np.ndarray
) -> list[np.ndarray]:
    """For each fold, the entry of its own sequence that stands for each entry of `path`.

    As in rpart, a subtree stands for the geometric middle of its range of alpha, and a fold scales
    that by its share of the rows, since alpha is in units of total loss.
    """
    middles = np.append(np.sqrt(path.alpha[:-1]) * np.sqrt(path.alpha[1:]), np.inf)
    return [
        pruning.entry_at(fold.alpha, middles * weights[train].sum() / weights.sum())
        for fold, (train, _) in zip(by_fold, folds, strict=True)
    ]


def _cross_validated(
    by_fold: list[_FoldTree], entries: list[np.ndarray], folds: list[Fold], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean held-out loss at these entries, and its standard error."""
    held_out = np.array([weights[test].sum() for _, test in folds])
    losses = [
        fold.losses[fold_entries] for fold, fold_entries in zip(by_fold, entries, strict=True)
    ]
    return cv_curve(np.array(losses) / held_out[:, None], held_out)


class TreeRegressor(_Tree, Regressor):
    """A regression tree that minimises RSS + alpha · leaves.

    Every threshold is tried, factors split into sets of levels, and missing predictors go to the
    side that fits best.

    Args:
        max_depth, min_leaf, min_split: limits on depth, on the rows in a leaf (by default 5, and
            fewer below 50 rows), and on the rows that a node needs to be split.
        max_leaves: growth stops there, having always split the leaf with the most to gain. Pruning
            follows, as after the other limits: add `alpha=0` to keep every leaf.
        alpha: the price of a leaf. None chooses it by `cv` and `rule`; 0 prunes nothing.
        weights: a column of relative loss weights. Size limits count rows, whatever they weigh.
        groups: a column whose groups each stay in one fold.

    Attributes:
        n_leaves_, alpha_: the size of the pruned tree, and the price of a leaf that gave it.

    >>> import shrinkwood as sw
    >>> tree = sw.TreeRegressor("log(Salary) ~ Years + Hits", alpha=10)
    >>> tree.fit(sw.datasets.load("hitters")).n_leaves_
    3
    """


class TreeClassifier(_Tree, Classifier):
    """A classification tree that minimises n · Gini + alpha · leaves.

    The settings are those of `TreeRegressor`; cross-validation uses the Brier score.

    >>> import shrinkwood as sw
    >>> tree = sw.TreeClassifier("jobclass ~ education + wage", max_depth=1)
    >>> tree.fit(sw.datasets.load("wage")).rules()["prediction"].tolist()
    ['1. Industrial', '2. Information']
    """

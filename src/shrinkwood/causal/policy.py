"""Whom to treat: a shallow rule, and what such rules gain on rows that they never saw.

Rows are put in random order, and each stage of them is judged by a rule learned on those before it
(Wager 2024). With ordinary folds, each fold's rule depends on the others' noise, and the standard
error is too small just when no rule helps.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.causal.averages import COLUMNS
from shrinkwood.causal.policy_search import MOST_DEPTH, Rule, RuleNode, best_rule, decide
from shrinkwood.causal.scores import RowSampling, average_score
from shrinkwood.design.frames.table import one_or_several
from shrinkwood.design.response.kinds import Numbers
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, listed
from shrinkwood.language import _, number, speaking
from shrinkwood.numerics.distances import as_dense
from shrinkwood.resampling.folds import stratified_permutation
from shrinkwood.results.summary import PrintsSummary, Summary
from shrinkwood.runtime.parallel.threads import single_blas
from shrinkwood.trees.cart.rules import Condition, short_threshold
from shrinkwood.trees.forest.estimators import ForestRegressor

if TYPE_CHECKING:
    from shrinkwood.causal.effect_model import EffectModel

GOALS = ("raise", "lower")
_STAGE_ENDS = 0.3, 0.45, 0.6, 0.8, 1.0  # where each ends, as a share of the rows
_LEAST_UNITS = 20
_MOST_CELLS = 50_000_000
_LEVEL = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class Policy(PrintsSummary):
    """A rule for whom to treat. Gains are per row, net of the cost, in the response's unit.

    Attributes:
        value: the held-out gain over treating nobody, with its error and 95% interval.
        comparison: the same, against treating `"nobody"` and `"everybody"`.
        share_treated: of the training rows.
    """

    _model: "EffectModel"
    _sample: Sample
    _gains: np.ndarray
    _sampling: RowSampling
    _columns: np.ndarray
    _depth: int
    _least: float
    _seed: int
    cost: float
    goal: str

    @cached_property
    def _features(self) -> np.ndarray:
        return self._read(self._sample)

    def _read(self, sample: Sample) -> np.ndarray:
        return np.asarray(as_dense(sample.features()[:, self._columns]), float)

    def _learned(self, rows: np.ndarray) -> Rule:
        described = self._sample.design.feature_list()
        n_levels = [len(described[j].levels or ()) for j in self._columns]
        weights, counts = self._sampling.weights, self._sampling.counts
        gains, least = (weights * self._gains)[rows], self._least * len(rows) / self._sample.n
        return best_rule(self._features[rows], n_levels, gains, counts[rows], self._depth, least)

    @cached_property
    def _rule(self) -> Rule:
        return self._rounded(self._learned(np.arange(self._sample.n)))

    def _rounded(self, rule: Rule) -> Rule:
        """With the thresholds that are printed, so that `predict` does what `rules` says."""
        if not isinstance(rule, RuleNode):
            return rule
        question = rule.question
        if np.isfinite(question.threshold):
            is_date = self._any_value(question.column).is_date
            question = replace(
                question, threshold=short_threshold(question.threshold, question.margin, is_date)
            )
        return RuleNode(question, self._rounded(rule.yes), self._rounded(rule.no))

    def _any_value(self, column: int) -> Condition:
        design = self._sample.design
        name, _variable, levels = design.feature_list()[self._columns[column]]
        has_gaps = bool(np.isnan(self._features[:, column]).any())
        return Condition(name, levels, name in design.schema.dates, has_gaps)

    def _leaves(
        self, rule: Rule, path: dict[int, Condition], in_node: np.ndarray
    ) -> Iterator[tuple[str, bool, np.ndarray]]:
        if not isinstance(rule, RuleNode):
            yield f" {_('and')} ".join(map(str, path.values())) or _("all rows"), rule, in_node
            return
        question, any_value = rule.question, self._any_value(rule.question.column)
        if question.levels is None:
            sides = (
                replace(any_value, high=question.threshold),
                replace(any_value, low=question.threshold),
            )
        else:
            others = frozenset(range(len(any_value.all_levels or ()))) - question.levels
            sides = replace(any_value, levels=question.levels), replace(any_value, levels=others)
        answers = question.answers(self._features)
        for answer, side, child in zip((True, False), sides, (rule.yes, rule.no), strict=True):
            condition = replace(side, missing=any_value.missing and question.if_missing == answer)
            joint = (
                path[question.column].narrowed(condition) if question.column in path else condition
            )
            yield from self._leaves(
                child, path | {question.column: joint}, in_node & (answers == answer)
            )

    def rules(self) -> pd.DataFrame:
        """Each `rule`, whether to `treat` its `n` rows, and their mean `gain` if treated.

        The search chose these rows for their gain, which therefore flatters: quote `value`.
        """
        with speaking("en"):
            return self.rules_in_words()

    def rules_in_words(self) -> pd.DataFrame:
        """`rules`, with the conditions in the current language."""
        weights = self._sampling.weights
        gains = np.ma.masked_where(weights == 0, self._gains)
        rows = [
            (
                text,
                treat,
                int(in_leaf.sum()),
                np.ma.average(gains[in_leaf], weights=weights[in_leaf]),
            )
            for text, treat, in_leaf in self._leaves(self._rule, {}, np.ones(self._sample.n, bool))
        ]
        return pd.DataFrame(rows, columns=["rule", "treat", "n", "gain"]).astype({"gain": float})

    def predict(self, new: Any) -> np.ndarray:
        """Whether to treat each row."""
        sample = self._model.protocol.read_new(new)
        return sample.expand_to_table(decide(self._rule, self._read(sample)))

    @property
    def share_treated(self) -> float:
        treated = decide(self._rule, self._features)
        return float(np.average(treated, weights=self._sampling.weights))

    @cached_property
    def _stages(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The rows to learn from and those to judge on; a cluster stays whole."""
        permutation = stratified_permutation(
            self._sample.n, self._seed, None, self._sampling.clusters
        )
        place = np.unique(permutation, return_inverse=True)[1]
        ends = np.round(np.array(_STAGE_ENDS) * (place.max() + 1))
        return [
            (np.flatnonzero(place < start), np.flatnonzero((place >= start) & (place < end)))
            for start, end in pairwise(ends)
        ]

    def _held_out_mean(self, shares: np.ndarray) -> pd.Series:
        """The mean of the judged rows' gains, each taken `shares` times."""
        rows = np.concatenate([judged for _train, judged in self._stages])
        mean = average_score(shares * self._gains[rows], self._sampling.take(rows))
        return mean.table(_LEVEL).iloc[0][COLUMNS]

    @cached_property
    def comparison(self) -> pd.DataFrame:
        choices = [
            decide(self._learned(train), self._features[test]) for train, test in self._stages
        ]
        treated = np.concatenate(choices).astype(np.float64)
        rows = {
            "nobody": self._held_out_mean(treated),
            "everybody": self._held_out_mean(treated - 1),
        }
        return pd.DataFrame(rows).T.rename_axis("against")

    @property
    def value(self) -> pd.Series:
        return self.comparison.loc["nobody"].rename("value")

    @cached_property
    def _priorities(self) -> np.ndarray:
        """Each judged row's place in its stage, from 0 for the greatest predicted gain to 1."""
        sample = self._sample.with_response(Numbers(self._gains))
        sample, places = sample.with_roles(treatment=None, cluster=None), []
        for train, test in self._stages:
            leaf = max(5, round(2 * np.sqrt(len(train))))  # scores are mostly noise
            forest = ForestRegressor(n_trees=100, min_leaf=leaf, random_state=self._seed)
            with single_blas:
                predicted = forest.protocol.fit_sample(sample.take(train)).protocol.predict_sample(
                    sample.take(test)
                )
            shuffled = stratified_permutation(len(test), self._seed)  # ties ignore the file's order
            order, weights = np.lexsort((shuffled, -predicted)), self._sampling.weights[test]
            middles = (weights[order].cumsum() - weights[order] / 2) / weights.sum()
            places.append(middles[np.argsort(order)])
        return np.concatenate(places)

    def curve(self) -> pd.DataFrame:
        """The held-out gain over treating nobody, by `share` treated, the most promising first.

        A forest of the scores ranks the rows on all predictors. `at_random` is what the same share
        gains with no ranking.
        """
        shares = np.arange(21) / 20
        rows = [self._held_out_mean(1.0 * (self._priorities < share)) for share in shares]
        table = pd.DataFrame(rows, index=pd.Index(shares, name="share"))
        return table.assign(at_random=shares * table["estimate"].iloc[-1])

    def summary(self) -> Summary:
        """The rule and its held-out gains."""
        fields = {"response": self._sample.design.response_name, "cost": number(self.cost)}
        if self.goal == "raise":
            title = _("Whom to treat to raise {response}, at a cost of {cost} each", **fields)
        else:
            title = _("Whom to treat to lower {response}, at a cost of {cost} each", **fields)
        return Summary(
            title,
            [
                self.rules_in_words().set_index("rule"),
                _("The gain per row of such a rule, on rows that it never saw:"),
                self.comparison.rename(
                    index={
                        "nobody": _("against treating nobody"),
                        "everybody": _("against treating everybody"),
                    }
                ),
            ],
        )


def learn_policy(
    model: "EffectModel",
    data: Any,
    depth: int,
    cost: float,
    goal: str,
    columns: Sequence[str] | None,
    min_leaf: int | None,
    arm: Any,
    seed: int,
) -> Policy:
    check_settings(cost, goal)
    check_integer("depth", depth, 1)
    if depth > MOST_DEPTH:
        raise ShrinkwoodError(
            "Every rule is tried, so depth can be {most_depth} at most. For finer choices, treat"
            " the rows whose predicted effect exceeds the cost.",
            most_depth=MOST_DEPTH,
        )
    if min_leaf is not None:
        check_integer("min_leaf", min_leaf, 1)
    contrast = model.protocol.contrast(arm)
    if contrast.labels is None or contrast.scores is None:
        raise ShrinkwoodError(
            "A rule chooses between two arms, so it cannot follow from a dose or an instrument,"
            " or from fixed effects. Fit the model on a treatment with two values, without them."
        )
    model.protocol.check_has_errors()
    if "all" not in model.usable_targets():
        raise ShrinkwoodError(
            "A rule must know the effect on every row, but treated and untreated rows do not"
            " overlap everywhere; summary() says where. Fit the model without those rows."
        )
    sample, sampling = _training_rows(model, data), contrast.sampling
    units = sample.n if sampling.clusters is None else len(np.unique(sampling.clusters))
    if units < _LEAST_UNITS:
        raise ShrinkwoodError(
            "Judging a rule takes {least_units} rows or clusters, and there are {units}. Use"
            " average_effect().",
            least_units=_LEAST_UNITS,
            units=units,
        )
    gains = (contrast.scores if goal == "raise" else -contrast.scores) - cost
    least = max(5, sampling.counts.sum() // 100) if min_leaf is None else min_leaf
    allowed = _allowed(sample, columns)
    return Policy(copy(model), sample, gains, sampling, allowed, depth, least, seed, cost, goal)


def _training_rows(model: "EffectModel", data: Any) -> Sample:
    """After a fit to arrays, `data` is the predictors alone, and only their length is checked."""
    if model.protocol.recognises_training_table:
        return model.protocol.training_rows(data)
    sample = model.protocol.read_new(data)
    if (
        not sample.n == sample.n_table == len(model.protocol.contrasts()[0].treatment)
        or model.n_dropped_
    ):
        raise ShrinkwoodError(
            "After a fit to arrays or with sample_weight, a rule needs the predictors of that fit,"
            " in their order, and the fit must have left no row out."
        )
    return sample


def check_settings(cost: float, goal: str) -> None:
    check_choice("goal", goal, GOALS)
    if not (pd.api.types.is_number(cost) and np.isfinite(cost)):
        raise ShrinkwoodError(
            "cost must be one number, in the response's unit, not {cost!r}.", cost=cost
        )


def _allowed(sample: Sample, columns: Sequence[str] | None) -> np.ndarray:
    """The positions of the features that read only these columns."""
    formula = sample.design.formula
    sources = [formula.sources_of(feature.variable) for feature in sample.design.feature_list()]
    predictors = list(dict.fromkeys(name for of_feature in sources for name in of_feature))
    wanted = predictors if columns is None else one_or_several(columns)
    if unknown := [name for name in wanted if name not in predictors]:
        raise ShrinkwoodError(
            "A rule can ask only about the predictors ({known}), not {unknown}.",
            known=listed(predictors),
            unknown=listed(unknown),
        )
    chosen = set(wanted)
    allowed = np.flatnonzero([chosen.issuperset(of_feature) for of_feature in sources])
    if sparse.issparse(sample.features()) and len(allowed) * sample.n > _MOST_CELLS:
        raise ShrinkwoodError("There are too many predictors for a rule. Name a few in columns=.")
    return allowed

"""Shapley values of one of our models: exact for the parts that are sums, sampled for the rest."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkwood.design.averaging import known_copies, over_unknown_levels
from shrinkwood.design.sample import Sample, bare_sample
from shrinkwood.estimator.sums import Member, Sum
from shrinkwood.families.links import IDENTITY
from shrinkwood.interpretation.shapley.game import Game, Output
from shrinkwood.interpretation.shapley.sampled import ShapleyValues, any_values
from shrinkwood.interpretation.shapley.scales import Scale, by_output, has_unknown
from shrinkwood.interpretation.shapley.terms import MOST_IN_A_TERM, groups_read, term_values
from shrinkwood.interpretation.shapley.trees import tree_values
from shrinkwood.resampling.absent_levels import AbsentLevels

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised


@dataclass(frozen=True)
class ShapleySolver:
    scale: Scale
    n_draws: int
    random: np.random.Generator
    n_jobs: int | None

    def values(self, model: "Supervised", game: Game) -> ShapleyValues:
        game, parts = game.under(model.design_), self._sum_of(model)
        if parts is None:
            return self._sampled(game, partial(self.scale.outputs, model))
        if not parts.averages_unknown or not any(map(_any_unknown, (game.rows, game.background))):
            return self._of_sum(model, parts, game)
        if self.scale.link is IDENTITY:
            return self._over_stand_ins(game, partial(self._of_sum, model, parts))
        return self._around_unknown(model, parts, game)

    def _sum_of(self, model: "Supervised") -> Sum | None:
        parts = model.protocol.as_sum()
        return parts if parts is not None and parts.link is self.scale.link else None

    def _sampled(self, game: Game, output: Output) -> ShapleyValues:
        return any_values(game, output, self.n_draws, self.random)

    def _zeros(self, game: Game) -> ShapleyValues:
        return ShapleyValues.exact(
            np.zeros((game.rows.n, len(game.variables), self.scale.n_outputs))
        )

    def _of_sum(self, model: "Supervised", parts: Sum, game: Game) -> ShapleyValues:
        if parts.members:
            return self._of_members(parts, game)
        values = self._exact(parts, game)
        if values is None:
            return self._sampled(game, partial(self.scale.outputs, model))
        classes = self.scale.classes
        if classes is None or len(model.classes_) == len(classes):
            return ShapleyValues.exact(self.scale.of_scores(values, parts))
        all_classes = self._zeros(game)  # this member's resample lacked a class
        if len(model.classes_) > 1:
            member_values = Scale(IDENTITY, model.classes_).of_scores(values, parts)
            all_classes.values[:, :, np.isin(classes, model.classes_)] = member_values
        return all_classes

    def _exact(self, parts: Sum, game: Game) -> np.ndarray | None:
        terms, values = parts.terms, np.zeros(1)
        if terms is not None:
            if any(len(group) > MOST_IN_A_TERM for group in groups_read(parts, game)):
                return None
            values = term_values(parts, game, lambda rows: by_output(terms(rows)))
        if parts.trees is None:
            return values
        of_trees = tree_values(parts, game, self.n_jobs)
        return None if of_trees is None else values + of_trees

    def _of_members(self, parts: Sum, game: Game) -> ShapleyValues:
        """Members that are no sums are sampled together, so that their errors can cancel."""
        total, others = self._zeros(game), []
        for member in parts.members:
            if member.share and self._sum_of(member.model) is None:
                others.append(member)
            elif member.share:
                total = total.plus(self._of_member(member, game).times(member.share))
        if others:
            total = total.plus(self._sampled(game, partial(self._mean_of, others)))
        return total

    def _mean_of(self, members: list[Member], sample: Sample) -> np.ndarray:
        return sum(  # type: ignore[return-value]
            share * AbsentLevels(counts or {}).averaged(partial(self.scale.outputs, model), sample)
            for share, model, counts in members
        )

    def _of_member(self, member: Member, game: Game) -> ShapleyValues:
        solve = partial(self.values, member.model)
        if not member.level_counts:
            return solve(game)
        absent = AbsentLevels(member.level_counts)
        design = replace(game.rows.design, level_counts=member.level_counts)
        rows, background = (
            bare_sample(design, replace(side.columns, unknown=absent.masks(side)))
            for side in (game.rows, game.background)
        )
        return self._over_stand_ins(replace(game, rows=rows, background=background), solve)

    def _over_stand_ins(self, game: Game, solve: Any) -> ShapleyValues:
        """A row with an unknown level is a mean of rows with known ones, and so are its values."""
        game = _with_known_background(game)

        def answer(rows: Sample) -> np.ndarray:
            values, variances = solve(replace(game, rows=rows))
            return np.stack([values, np.sqrt(variances)], axis=1)  # copies share their draws

        both = over_unknown_levels(game.rows, answer)
        return ShapleyValues(both[:, 0], both[:, 1] ** 2)

    def _around_unknown(self, model: "Supervised", parts: Sum, game: Game) -> ShapleyValues:
        """The link of a mean over levels is no sum, so mixes with an unknown level are sampled."""
        total, output = self._zeros(game), partial(self.scale.outputs, model)
        in_rows, in_background = has_unknown(game.rows), has_unknown(game.background)
        for row_is_new in np.unique(in_rows):
            for other_is_new in np.unique(in_background):
                rows = np.flatnonzero(in_rows == row_is_new)
                others = np.flatnonzero(in_background == other_is_new)
                subgame = replace(game.against(others), rows=game.rows.take(rows))
                is_sum = not (row_is_new or other_is_new)
                part = (
                    self._of_sum(model, parts, subgame)
                    if is_sum
                    else self._sampled(subgame, output)
                )
                part = part.times(game.weights[others].sum())
                total.values[rows] += part.values
                total.variances[rows] += part.variances
        return total


def _any_unknown(sample: Sample) -> bool:
    return bool(has_unknown(sample).any())


def _with_known_background(game: Game) -> Game:
    """Each background row with an unknown level gives way to its weighted stand-ins."""
    picks, weights, codes = [], [], []
    for block, copies, shares in known_copies(game.background):
        picks.append(np.tile(block, len(shares)))
        weights.append(np.outer(shares, game.weights[block]).ravel())
        codes.append(copies.columns.codes)
    if not picks:
        return game
    stand_in_codes = {
        name: np.concatenate([block_codes[name] for block_codes in codes]) for name in codes[0]
    }
    columns = replace(
        game.background.columns.take(np.concatenate(picks)), codes=stand_in_codes, unknown={}
    )
    background = bare_sample(game.background.design, columns)
    return replace(game, background=background, weights=np.concatenate(weights))

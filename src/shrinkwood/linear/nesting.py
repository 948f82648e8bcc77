"""Why two fits cannot be tested against each other, with or without random terms."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.language import _


class ModelPair(NamedTuple):
    """Two fits to the same rows of a table, each with those rows as it coded them."""

    small: Supervised
    small_rows: Sample
    large: Supervised
    large_rows: Sample

    def __str__(self) -> str:
        return _("{small!r} and {large!r}", small=self.small.formula, large=self.large.formula)

    def check_comparable(self, further_differences: Mapping[str, bool] | None = None) -> None:
        """`further_differences` say, by its name, whether anything else differs."""
        small, small_rows, large, large_rows = self
        differences = {
            _("families"): small.protocol.family_object != large.protocol.family_object,
            _("responses"): not np.array_equal(small_rows.y, large_rows.y),
            _("weights"): not np.array_equal(
                np.asarray(small_rows.prior_weights), np.asarray(large_rows.prior_weights)
            ),
            **(further_differences or {}),
        }
        for what in filter(differences.get, differences):
            raise ShrinkwoodError(
                "{pair} are not nested: they have different {what}.", pair=self, what=what
            )

    def offset_difference(self) -> np.ndarray:
        small, large = (
            np.zeros(rows.n) if rows.offset is None else rows.offset
            for rows in (self.small_rows, self.large_rows)
        )
        return small - large

    def not_nested_error(self) -> ShrinkwoodError:
        return ShrinkwoodError(
            "{pair} are not nested: neither is a special case of the other, so no test applies."
            " Set their AIC side by side, or use compare.",
            pair=self,
        )

    def same_model_error(self) -> ShrinkwoodError:
        return ShrinkwoodError(
            "{pair} are the same model on these rows: there is nothing to test.", pair=self
        )

"""The base of the models that predict from coefficients."""

from typing import ClassVar

import numpy as np
import pandas as pd

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.sums import Sum
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families import Family
from shrinkwood.language import _, deferred

_WIDE_CHECKS = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "its data have more columns than rows, which is refused",
)


ALIASED = deferred("Not estimable, as other columns determine them: {terms}.")


class Linear(Supervised):
    """A model that predicts from `coef_` and `intercept_`."""

    coef_: np.ndarray = fitted("*equations, columns")
    intercept_: float | np.ndarray = fitted("*equations")

    _expected_failed_checks: ClassVar[dict[str, str]] = _WIDE_CHECKS

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(takes_offset=True, has_coefficients=True)

    def _linear_predictor(self, sample: Sample) -> np.ndarray:
        eta = sample.matrix() @ self.coef_.T
        eta += self.intercept_
        return eta if sample.offset is None else eta + sample.offset

    def _predict(self, sample: Sample) -> np.ndarray:
        return self._linear_predictor(sample)

    def _as_sum(self) -> Sum | None:
        return Sum(terms=self._linear_predictor, coefficients=self.coef_, reads=self._reads())

    def _reads(self) -> list[list[str]] | None:
        """The columns that each part of the linear predictor reads, if not those of the terms."""
        return None

    @property
    def _has_intercept(self) -> bool:
        """Fixed effects take its place."""
        return self.design_.intercept and not self.design_.formula.absorbed

    def _term_index(self) -> pd.Index:
        return pd.Index(["Intercept"] * self._has_intercept + self.design_.names, name="term")


def check_has_ratios(family: Family, name: str) -> None:
    """Refuse `exponentiate` under a link that is no logarithm. The user gave the `name`."""
    if family.ratio_name is None and not family.link.is_multiplicative:
        is_binary = family.for_task("classification").two_classes
        raise ShrinkwoodError(
            "A {family} coefficient is not the log of a ratio. Use marginal_effects(data){odds}.",
            family=name,
            odds=_(", or family='logit' for odds ratios") * is_binary,
        )

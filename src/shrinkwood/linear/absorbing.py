"""Predicting with the fixed effects that follow a formula's bar."""

import warnings

import numpy as np
import pandas as pd

from shrinkwood.design.new_levels import user_level
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import _
from shrinkwood.linear.fixed_effects.effects import FixedEffects
from shrinkwood.linear.model import Linear


class AbsorbingModel(Linear):
    """A linear model that adds `effects_` to its predictor, if its formula has any."""

    effects_: FixedEffects = fitted(optional=True)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(absorbs=True)

    @property
    def _estimates_effects(self) -> bool:
        return bool(self.design_.formula.absorbed)

    @property
    def _effects(self) -> FixedEffects | None:
        return self.effects_ if self._estimates_effects else None

    def _check_estimable(self) -> None:
        """Raise unless the fit's parameters can be read."""
        self._check_fitted()

    def _linear_predictor(self, sample: Sample) -> np.ndarray:
        eta, effects = super()._linear_predictor(sample), self._effects
        if effects is None:
            return eta
        return np.where(effects.unlinked(sample), np.nan, eta + effects.added(sample))

    def _reads(self) -> list[list[str]] | None:
        if self._effects is None:
            return None
        absorbed = (factor.columns() for factor in self.design_.absorbed)
        return [*self.design_.term_sources(), *absorbed]

    def _announced(self, sample: Sample) -> Sample:
        if self._effects is not None and (count := int(self._effects.unlinked(sample).sum())):
            warnings.warn(
                _(
                    "{count:,} of {n_table:,} rows get a missing prediction: no training rows"
                    " link their levels of {absorbed_factors}, so the sum of those effects is"
                    " unknown.",
                    count=count,
                    n_table=sample.n_table,
                    absorbed_factors=listed(self.absorbed_factors),
                ),
                stacklevel=user_level(),
            )
        return super()._announced(sample)

    def _outside(self, sample: Sample) -> np.ndarray:
        flags = super()._outside(sample)
        if self._effects is not None:
            flags[sample.rows] |= self._effects.unlinked(sample)
        return flags

    @property
    def absorbed_factors(self) -> list[str]:
        """The names of the fixed effects that follow the formula's bar."""
        self._check_fitted()
        return [factor.name for factor in self.design_.absorbed]

    def fixed_effects(self) -> dict[str, pd.Series]:
        """For each absorbed factor, the effect of each level that the fit used.

        The first factor's effects hold the intercept. Each other factor is measured against its
        first level, in each set of levels that rows link together.

        >>> import shrinkwood as sw
        >>> model = sw.OLS("wage ~ age | year").fit(sw.datasets.load("wage"))
        >>> model.fixed_effects()["year"].round().tolist()[:3]
        [77.0, 82.0, 81.0]
        """
        self._check_estimable()
        if self._effects is None:
            raise ShrinkwoodError(
                "This model absorbs no fixed effects. They follow a bar: 'y ~ x | firm + year'."
            )
        return self._effects.listed(self.design_)

    def _check_state(self) -> None:
        super()._check_state()
        if self._estimates_effects:
            sizes = [factor.n_levels for factor in self.design_.absorbed]
            effects = vars(self).get("effects_")
            if not effects or (np.diff(effects.starts).tolist(), len(effects.slopes)) != (
                sizes,
                len(self.design_.names),
            ):
                raise ShrinkwoodError("The fixed effects do not match the model's factors.")

"""The plain linear model with its largest factors absorbed: the same fit, without their dummies."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.levels.absorbed import Absorbed
from shrinkwood.design.sample import Sample
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Supervised


def absorbing_formula(formula: str, sample: Sample, factors: list[str]) -> str:
    """The formula of `sample`, with these factors moved behind a bar."""
    expressions = sample.design.formula.expressions
    spelled = [name if name in expressions else quoted(name) for name in factors]
    return f"{' - '.join([formula, *spelled])} | {' + '.join(spelled)}"


def with_absorbed(sample: Sample, factors: list[str]) -> Sample:
    """The same rows, with these factors as fixed effects. Their gaps are filled as before."""
    design, columns = sample.design, sample.columns
    terms: list[tuple[str, ...]] = [(name,) for name in factors]
    schema = design.schema
    others = [term for term in design.formula.terms if term not in terms]
    absorbed = [
        Absorbed(name, [schema.factors[name]], [np.array(schema.levels[name], object)])
        for name in factors
    ]
    design = replace(
        design,
        formula=replace(design.formula, terms=others, absorbed=terms, intercept=True),
        schema=replace(schema, absorbed=absorbed),
    )
    filled = columns if design.fills is None else design.fills.applied(columns)
    columns = replace(columns, absorbed=tuple(filled.codes[name] for name in factors))
    return replace(sample, design=design.laid_out(), columns=columns)


class FactorAbsorber(Supervised):
    """Stands in for `model` in the folds. To every tool, its `factors` are ordinary ones."""

    model: Any = None
    factors: Any = ()

    fit_: Any = fitted()

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(takes_offset=True)

    @property
    def _response_task(self) -> Any:
        return self.model.protocol.response_task

    @property
    def _honoured_roles(self) -> set[str]:
        return set(self.model.protocol.honoured_roles)

    def _fit(self, sample: Sample) -> None:
        # Fixed effects would otherwise cluster the covariance, which their dummies do not.
        fit = clone(self.model).set_params(se="classical")
        fit.protocol.fit_sample(with_absorbed(sample, self.factors))
        # Dummies too give some answer for levels that no training rows link.
        fit.effects_ = fit.effects_._replace(sets=np.full_like(fit.effects_.sets, -1))
        self.fit_ = fit

    def _as_fitted(self, sample: Sample) -> Sample:
        return with_absorbed(sample.with_design(self.design_), self.factors)

    def _predict(self, sample: Sample) -> np.ndarray:
        return np.asarray(self.fit_.protocol.predict_sample(self._as_fitted(sample)))

"""The estimator of mixed models."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from shrinkwood.design.blocks import Blocks
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.conformal_mixin import INTERVAL_KINDS
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.sums import Sum, linear_sum
from shrinkwood.estimator.supervised import FamilyModel
from shrinkwood.inference.estimates import Estimates
from shrinkwood.inference.model import Inferential, InferentialProtocol
from shrinkwood.inference.reported import ReportedFit
from shrinkwood.inference.summary import positive_class_sentence, rows_and_errors, summary_of, title
from shrinkwood.language import _, deferred, number
from shrinkwood.linear.model import ALIASED, Linear, check_has_ratios
from shrinkwood.linear.prediction_bounds import Bounds
from shrinkwood.linear.predictor import FittedPredictor
from shrinkwood.linear.rows import baseline_first, refuse_wide
from shrinkwood.mixed import nested, prediction, summary
from shrinkwood.mixed.fitting import MixedFit, fit_mixed
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import single_blas


class Mixed(Linear, Inferential, FamilyModel):
    """Regression with random effects, for rows in groups: pupils in schools, visits of patients.

    The estimates are lme4's, and the degrees of freedom lmerTest's. A known group is predicted
    with its shrunk effect, and a new one with an effect of zero. Margins are for a typical group.

    Args:
        formula: with lme4's random terms. "(1 | g)" gives each level of g its own intercept,
            "(1 + x | g)" a correlated slope too, and "(1 + x || g)" an uncorrelated one.
            "(1 | a/b)" nests b in a, and "(1 | a) + (1 | b)" crosses them.
        family: "gaussian"; or, by Laplace's approximation, "logit" (for two classes or
            "cbind(successes, failures) ~") and "poisson" (with any "offset(log(years))").
        reml: fit a gaussian model by restricted maximum likelihood, which allows for the fixed
            effects in the variances. The other families always maximise the likelihood.
        weights: a column of R's prior weights: a gaussian row's residual variance is divided by
            its weight. Beside a share, they are its trials. They are not sampling weights.
        missing, n_jobs: as for `OLS`.

    Attributes:
        coef_, intercept_: the fixed effects, on the scale of the link.
        aliased_: the columns that others explain entirely, which get no estimate.

    >>> import shrinkwood as sw
    >>> model = sw.Mixed("wage ~ age + (1 | education)").fit(sw.datasets.load("wage"))
    >>> model.variance_components()["sd"].round(1).tolist()
    [25.3, 35.9]
    """

    family: str = "gaussian"
    reml: bool = True
    weights: str | None = None
    missing: str = "drop"
    n_jobs: int | None = -1

    aliased_: list[str] = fitted()
    estimate_: MixedFit = fitted("basis.centre: columns")

    @property
    def protocol(self) -> "MixedProtocol[Self]":
        return MixedProtocol(self)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(takes_random_terms=True)

    def _check_task(self) -> None:
        check_choice("reml", self.reml, (True, False))
        if not self._family_object.takes_random_effects:
            raise ShrinkwoodError(
                "Mixed fits family='gaussian', 'logit' or 'poisson', not {family!r}. For errors"
                " that allow for groups in another family, use GLM or Cox with cluster=.",
                family=self.family,
            )

    def _fit_sample(self, sample: Sample) -> Self:
        if not sample.design.formula.random:
            raise ShrinkwoodError(
                "Mixed needs a formula with a random term, between parentheses:"
                " 'y ~ x + (1 | group)'. Without one, use OLS or GLM."
            )
        return super()._fit_sample(sample)

    def _fit(self, sample: Sample) -> None:
        refuse_wide(
            sample.design, sample.n_repeated, _("Use Ridge or Lasso, which are made for this.")
        )
        rows = baseline_first(sample, sample.baseline)
        with single_blas:
            fit, self.statistics_ = fit_mixed(rows, self._family_object, self.reml, self.n_jobs)
        self.estimate_, coefficients = fit, fit.coefficients()
        self.intercept_, self.coef_ = float(coefficients[0]), coefficients[1:]
        self.aliased_ = fit.basis.aliased(sample.design.names)

    def _check_state(self) -> None:
        super()._check_state()
        for group in self.estimate_.groups:
            group.check_against(self.design_, self.estimate_.basis.rank)

    def _linear_predictor(self, sample: Sample) -> np.ndarray:
        effects = sum(group.added(sample) for group in self.estimate_.groups)
        return super()._linear_predictor(sample) + effects

    def _predict(self, sample: Sample) -> np.ndarray:
        predicted = self.estimate_.family.predictions(self._linear_predictor(sample))
        is_reversed = self._is_classifier() and self.positive_class_ == self.classes_[0]
        return predicted[:, ::-1] if is_reversed else predicted

    def _reads(self) -> list[list[str]]:
        formula = self.design_.formula
        variables = ([*t.group, *formula.of_random(t).variables()] for t in formula.random)
        sources = ([c for name in names for c in formula.sources_of(name)] for names in variables)
        return [*self.design_.term_sources(), *sources]

    def _as_sum(self) -> Sum | None:
        family, terms = self.estimate_.family, self._linear_predictor
        return linear_sum(self, family, terms=terms, reads=self._reads())

    @property
    def _interval_kinds(self) -> tuple[str, ...]:
        return INTERVAL_KINDS[self._default_interval_kind == "confidence" :]

    def _interval_sample(self, sample: Sample, level: float, kind: str = "prediction") -> Bounds:
        if kind not in self._interval_kinds:
            raise ShrinkwoodError(
                "A class has no prediction interval. Ask for kind='confidence', which bounds its"
                " probability."
            )
        if kind == "prediction" and self._has_held_out_errors:
            return super()._interval_sample(sample, level)
        rows = sample.with_design(self.design_)
        if not rows.n:
            return np.empty(0), np.empty(0), np.empty(0)

        def bounds(block: Sample) -> Bounds:
            eta = self._linear_predictor(block)
            return prediction.bounds(self.estimate_, block, eta, level, kind == "prediction")

        fit, low, high = np.hstack(Blocks(rows, self.n_jobs).map(bounds))
        return fit, low, high

    def _coefficients(self) -> Estimates:
        self._check_fitted()
        fit, first = self.estimate_, 1 - self._has_intercept
        values = np.where(fit.basis.kept, fit.coefficients(), np.nan)[first:]
        contrasts = fit.basis.to_coefficients()[first:]
        estimates = Estimates(self._term_index(), values, contrasts, fit.covariance)
        return super()._qualified(estimates).as_logs_of(fit.family.ratio_name)

    def _qualified(self, estimates: Estimates) -> Estimates:
        """Margins."""
        message = deferred("These are for a typical group, whose random effects are zero.")
        if not self.estimate_.family.is_least_squares:
            message = deferred(
                "These are for a typical group, whose random effects are zero, and not averaged"
                " over the groups."
            )
        estimates = replace(estimates, caveats=[Note(message), *estimates.caveats])
        return super()._qualified(estimates)

    def _caveats(self) -> Iterator[Note]:
        if self.aliased_:
            yield Note(ALIASED, self.aliased_)
        yield from summary.singular_notes(self.estimate_, self.design_)
        if not self.estimate_.family.is_least_squares:
            yield from summary.laplace_notes(self.estimate_, self.design_, self.statistics_)

    def _predictor(self) -> FittedPredictor:
        self._check_fitted()
        fit = self.estimate_
        return FittedPredictor(
            design=self.design_,
            family=fit.family,
            coefficients=fit.coefficients()[:, None],
            centre=fit.basis.centre,
            whitener=fit.basis.whitener,
            covariance=fit.covariance,
            n_jobs=self.n_jobs,
            qr=fit.qr,
            basis=fit.basis,
            is_identified=fit.basis.kept[1:],
            effects=None,
            dispersion=fit.sigma2,
        )

    def coef_table(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """Each fixed effect with its standard error, test and interval; NaN where aliased.

        Gaussian fits use Satterthwaite's degrees of freedom, which `summary` shows, and the others
        z tests. With `exponentiate`, estimates and bounds are odds or rate ratios within a group.
        """
        if exponentiate:
            check_has_ratios(self._family_object, self.family)
        return self._coefficients().table(level, exponentiate=exponentiate)

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """The `variance` and `sd` of each random effect and of the residual, by group and term.

        `conf_low` and `conf_high` bound the `sd`. A column such as `corr_Intercept` holds each
        effect's correlation with that earlier one of its term.
        """
        self._check_fitted()
        check_number("level", level, 0, 1, strict=True)
        return summary.variance_table(self.estimate_, self.design_, level)

    def random_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each level's departure from the fixed effects, by group, term and level.

        `estimate` is the conditional mode, which is shrunk towards zero, and `std_error` the
        conditional standard deviation, as in lme4's `ranef`.

        >>> import shrinkwood as sw
        >>> model = sw.Mixed("wage ~ age + (1 | year)").fit(sw.datasets.load("wage"))
        >>> model.random_effects().index[0]
        ('year', 'Intercept', '2003')
        """
        self._check_fitted()
        check_number("level", level, 0, 1, strict=True)
        table = pd.concat([group.table(self.design_, level) for group in self.estimate_.groups])
        # Coded in the order of the rows, pandas finds a group or a term without a warning.
        codes, levels = zip(
            *(pd.factorize(table.index.get_level_values(k)) for k in range(3)), strict=True
        )
        return table.set_axis(pd.MultiIndex(levels, codes, names=table.index.names))

    def influence(self, data: Any, y: Any = None) -> pd.DataFrame:
        """Leverage, Cook's distance and residuals of each complete row of the training `data`.

        The fitted values hold the groups' effects.
        """
        sample = self.protocol.read_scored(data, y)
        if not self.protocol.matches_training_data(sample):
            raise ShrinkwoodError(
                "The influence of a row in a mixed model needs the training table."
            )
        rows = baseline_first(sample, sample.baseline)
        return prediction.influence(self.estimate_, rows, self._linear_predictor(rows))

    def _level_counts(self) -> dict[str, int]:
        factors = self.design_.groupings
        return {factors[group.position].name: len(group.levels) for group in self.estimate_.groups}

    def _criterion(self) -> str:
        if not self.estimate_.family.is_least_squares:
            return "Laplace"
        return "REML" if self.reml else _("ML")

    def _reported(self) -> ReportedFit:
        return ReportedFit(
            estimates=self._coefficients(),
            method=_("Mixed ({criterion})", criterion=self._criterion()),
            statistics=self.fit_stats(),
            design=self.design_,
            ratio_name=self._family_object.ratio_name,
            weights=self.weights,
            variances=summary.variance_rows(self.variance_components()),
            details={_("Groups ({name})", name=k): n for k, n in self._level_counts().items()},
        )

    def summary(self) -> Summary:
        """The fixed effects, the variances with their 95% intervals, and the fit's statistics."""
        fit, family, opening = self._reported(), self.estimate_.family, []
        name = _("Linear mixed model") if family.is_least_squares else _("Mixed model")
        if not family.is_least_squares:
            name = f"{name}, {family.for_task('classification').name}"
        if self._is_classifier():
            opening.append(
                positive_class_sentence(self.design_.response_name, self.positive_class_)
            )
        sizes = (
            _("{name} ({count} levels)", name=name, count=number(count))
            for name, count in self._level_counts().items()
        )
        opening += rows_and_errors(fit, [_("Groups: {names}.", names=", ".join(sizes))])
        blocks = [
            _("Random effects, with 95% intervals for their standard deviations:"),
            summary.worded_variances(self.variance_components()),
            "\n".join(summary.fit_lines(fit.statistics)),
        ]
        return summary_of(
            fit, title(f"{name} ({self._criterion()})", self.formula), opening, blocks
        )


M = TypeVar("M", bound=Mixed, covariant=True)


class MixedProtocol(InferentialProtocol[M]):
    def nested_tests(self, fits: list[tuple[Any, Sample]], is_sequential: bool) -> pd.DataFrame:
        """The table of `anova`, for `fits` of which this model is one."""
        if len(fits) > 1:
            return nested.model_tests(fits)
        return nested.term_tests(self._model.estimate_, self._model.design_, is_sequential)

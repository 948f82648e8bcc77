"""What `OLS`, `GLM` and `Cox` share: from a fit in an orthonormal basis to its coefficients."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from shrinkwood.design.blocks import Blocks, RowBlocks
from shrinkwood.design.response.kinds import baseline_index, class_order
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.registry import MODELS, model_label
from shrinkwood.families import Family
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.estimates import Estimates
from shrinkwood.inference.model import InferentialProtocol, MEstimator
from shrinkwood.inference.reported import ReportedFit
from shrinkwood.inference.summary import rows_and_errors, summary_of, title
from shrinkwood.language import _, deferred
from shrinkwood.linear import collinearity, prediction_bounds as intervals
from shrinkwood.linear.absorbing import AbsorbingModel
from shrinkwood.linear.basis import Basis, aliased_sets
from shrinkwood.linear.fit import LinearFit, influence, unequal_variances
from shrinkwood.linear.identification import without_baseline
from shrinkwood.linear.likelihood import ridge_for
from shrinkwood.linear.model import ALIASED
from shrinkwood.linear.predictor import FittedPredictor
from shrinkwood.linear.rows import MappedBlocks, baseline_first, refuse_wide
from shrinkwood.linear.summaries import absorbed_lines, collinearity_lines
from shrinkwood.numerics.qr import QRFactor
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import single_blas

if TYPE_CHECKING:
    from shrinkwood.design.partitioned.partitions import Partitions


class Submodels(NamedTuple):
    """What `anova` needs to fit some of a model's columns to its training rows.

    `deviance` takes a mask of the columns, their basis, and their span in the model's coordinates.
    `qr` gives the factor of the columns under the rows' own weights.
    """

    deviance: Callable[[np.ndarray, Basis, np.ndarray], float]
    qr: Callable[[], QRFactor]


class Regression(AbsorbingModel, MEstimator):
    """Subclasses give `family_object`, `_solve`, `_submodels` and `summary`."""

    missing: str = "drop"
    n_jobs: int | None = -1

    aliased_: list[str] = fitted()
    separated_: list[str] = fitted()
    estimate_: LinearFit = fitted("basis.centre: columns")
    qr_: QRFactor = fitted("centre: columns + 2")

    @property
    def protocol(self) -> "RegressionProtocol[Self]":
        return RegressionProtocol(self)

    @property
    def _family_object(self) -> Family:
        raise NotImplementedError

    def _solve(self, rows: RowBlocks) -> None:
        """Set `estimate_`, `qr_` and `separated_`, and record the statistics."""
        raise NotImplementedError

    def _solve_within(self, sample: Sample) -> None:
        """`_solve` with fixed effects, which also sets `effects_`, or with instruments."""
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        if self._is_plain:
            self._fit_rows(self._blocks(sample, reuse=not self._family_object.is_least_squares))
        else:
            self._fit_by(partial(self._solve_within, sample), sample, sample.n)

    @property
    def _is_plain(self) -> bool:
        """Whether the fit has neither fixed effects nor instruments."""
        formula = self.design_.formula
        return not (formula.absorbed or formula.instruments)

    def _baseline(self) -> int:
        """The position of the baseline in `classes_`."""
        return baseline_index(self.classes_, self.design_.baseline) if self._is_classifier() else 0

    def _blocks(self, sample: Sample, *, reuse: bool = False) -> Blocks:
        """Rows with a response, as the equations read it."""
        needs_all_rows = not self._family_object.sums_over_rows
        return Blocks(
            baseline_first(sample, self._baseline()),
            self.n_jobs,
            reuse=reuse,
            single_block=needs_all_rows,
        )

    def _fits_partitions(self) -> bool:
        return self._family_object.sums_over_rows

    def _fit_partitions(self, parts: "Partitions") -> None:
        self._fit_rows(MappedBlocks(parts, partial(baseline_first, baseline=parts.head.baseline)))

    def _fit_rows(self, rows: RowBlocks) -> None:
        """The whole fit, from summaries of blocks."""
        self._fit_by(partial(self._solve, rows), rows.head, rows.n)

    def _fit_by(self, solve: Callable[[], None], head: Sample, n: float) -> None:
        self._read_settings(head)
        design = head.design
        remedy = _("Use Ridge or Lasso, which are made for this.")
        refuse_wide(
            design, max(n, head.n), remedy, max(1, head.n_classes - 1), absorbs=not head.n_classes
        )
        with single_blas:
            solve()
            coefficients = self.estimate_.coefficients()
        self.aliased_ = self.estimate_.basis.aliased(design.names)
        if self.estimate_.family.per_class:
            by_class = np.vstack([np.zeros(len(coefficients)), coefficients.T])
            by_class = by_class[np.argsort(self._class_order())]
            self.intercept_, self.coef_ = by_class[:, 0].copy(), by_class[:, 1:].copy()
        else:
            self.intercept_, self.coef_ = float(coefficients[0, 0]), coefficients[1:, 0].copy()

    def _class_order(self) -> np.ndarray:
        return class_order(len(self.classes_), self._baseline())

    @property
    def _covariance(self) -> Covariance:
        return self.estimate_.covariance

    def _check_estimable(self) -> None:
        super()._check_estimable()
        if self.separated_:
            raise self._separation_error()

    def _checked_fit(self) -> LinearFit:
        """The fit, for inference: refused where the maximum is at infinity."""
        self._check_estimable()
        return self.estimate_

    def _separation_error(self) -> ShrinkwoodError:
        return ShrinkwoodError(
            "There is separation: for some rows, {separated} predicts {response_name}"
            " perfectly, so coefficients are infinite and have no standard errors. Merge rare"
            " levels, leave the term out, or use {ridge}. The model can still predict.",
            separated=listed(self.separated_),
            response_name=self.design_.response_name,
            ridge=ridge_for(self.estimate_.family),
        )

    def _refuse_unless_plain(self, what: str) -> None:
        self._check_fitted()
        if not self._is_plain:
            raise ShrinkwoodError(
                "{what} is not available with fixed effects or instruments. Fit the model without"
                " the bar, with C(firm) for the effects of firm.",
                what=what,
            )

    def _by_term(self, values: np.ndarray, is_estimable: np.ndarray) -> np.ndarray:
        """Values by column of (1, X) and equation, in the order of `_coefficient_index`."""
        return np.where(is_estimable[:, None], values, np.nan)[1 - self._has_intercept :].T.ravel()

    def _coefficient_index(self) -> pd.Index:
        if not self.estimate_.family.per_class:
            return self._term_index()
        parts = [self.classes_[self._class_order()[1:]], self._term_index()]
        return pd.MultiIndex.from_product(parts, names=["class", "term"])

    def _coefficient_contrasts(self) -> np.ndarray:
        """The multiples of the parameters that give each entry of `_coefficient_index`."""
        by_term = self.estimate_.basis.to_coefficients()[1 - self._has_intercept :]
        return np.vstack([np.kron(by_term, unit) for unit in np.eye(self.estimate_.theta.shape[1])])

    def _without_baseline(self) -> np.ndarray:
        binary = set[str]()
        if self.aliased_ and "domain_" in vars(self):
            binary.update(np.array(self.design_.schema.numbers)[self.domain_.may_be_binary()])
        return without_baseline(self.qr_, self.estimate_.basis, self.design_, binary)

    def _coefficients(self) -> Estimates:
        fit = self._checked_fit()
        values = self._by_term(fit.coefficients(), fit.basis.kept & ~self._without_baseline())
        index, contrasts = self._coefficient_index(), self._coefficient_contrasts()
        estimates = self._qualified(Estimates(index, values, contrasts, fit.covariance))
        estimates = estimates.as_logs_of(self._family_object.ratio_name)
        if isinstance(index, pd.MultiIndex):
            return replace(estimates, caption=f"against {self.baseline_class_}")
        return estimates

    def _caveats(self) -> Iterator[Note]:
        if self.aliased_ and self._effects is not None:
            message = deferred(
                "Not estimable, as the fixed effects, alone or with other columns, absorb them:"
                " {terms}."
            )
            yield Note(message, self.aliased_)
        elif self.aliased_:
            yield Note(ALIASED, self.aliased_)
        if (is_arbitrary := self._without_baseline()[1:]).any():
            message = deferred(
                "Nor are {terms}: they would be measured against those columns as well as against"
                " their baseline. For leads and lags, add units that are never treated, or group"
                " the distant periods."
            )
            yield Note(message, np.array(self.design_.names)[is_arbitrary].tolist())
        if self.statistics_["df_resid"] <= 0:
            yield Note(
                deferred(
                    "There are as many coefficients as rows, so the fit is exact by construction."
                )
            )

    def _row_dispersion(self) -> float:
        """The variance of a row of weight 1, over that of its family."""
        fit = self.estimate_
        if fit.family.estimates_dispersion or fit.covariance.is_classical:
            return fit.dispersion
        return fit.dispersion * float(np.fmax(self.statistics_.get("dispersion", 1.0), 1.0))

    def _predictor(self) -> FittedPredictor:
        fit = self._checked_fit()
        return FittedPredictor(
            design=self.design_,
            family=fit.family,
            coefficients=fit.coefficients(),
            centre=fit.basis.centre,
            whitener=fit.basis.whitener,
            covariance=fit.covariance,
            classes=self.classes_[self._class_order()] if fit.family.per_class else None,
            n_jobs=self.n_jobs,
            qr=self.qr_,
            basis=fit.basis,
            is_identified=(fit.basis.kept & ~self._without_baseline())[1:],
            effects=self._effects,
            dispersion=self._row_dispersion(),
        )

    def _method(self) -> str:
        family = self._family_object
        return model_label(family.name) if family.name in MODELS else family.title

    def _reported(self) -> ReportedFit:
        return ReportedFit(
            estimates=self._coefficients(),
            method=self._method(),
            statistics=self.fit_stats(),
            design=self.design_,
            ratio_name=self._family_object.ratio_name,
            weights=self.survey.weights if self.survey else self.weights,
        )

    def _summary(self, name: str, opening: list[str], *blocks: str | pd.DataFrame) -> Summary:
        fit, advice = self._reported(), self._advice()
        absorbed = () if self._effects is None else absorbed_lines(self._effects, fit)
        lines = [*opening, *rows_and_errors(fit, absorbed)]
        return summary_of(fit, title(name, self.formula), lines, blocks, advice)

    def _advice(self) -> Iterator[str]:
        """What a summary adds to the caveats, which does not qualify any figure."""
        if self.design_.names:
            yield from collinearity_lines(self.collinearity())

    def _comparable_coefficients(self, original: "Regression") -> np.ndarray:
        """A resample's coefficients; NaN where new aliasing changed their meaning in `original`."""
        fit = self._checked_fit()
        is_estimable, memberships = fit.basis.kept.copy(), aliased_sets(self.qr_, fit.basis)
        is_new = original.estimate_.basis.kept[1:][~is_estimable[1:]]
        is_estimable &= ~memberships[is_new].any(axis=0)
        return self._by_term(fit.coefficients(), is_estimable)

    def _nested_models(self, sample: Sample) -> Submodels:
        """Separation leaves the likelihood ratio a test, but gives no other kind of errors."""
        is_dependent = self._named_roles().only("cluster", "time").given()
        if self.se not in (None, "classical") or is_dependent or self.weight_kind_ == "sampling":
            self._checked_fit()
        return self._submodels(sample)

    def _submodels(self, sample: Sample) -> Submodels:
        raise NotImplementedError

    def _unequal_variances(self, sample: Sample) -> float:
        """The p-value of Koenker's test, on the training rows, that the variance is as assumed."""
        self._refuse_unless_plain(_("The test of unequal variances"))
        return unequal_variances(self._checked_fit(), sample)

    def collinearity(self) -> pd.DataFrame:
        """By term: the variance inflation factor `vif`, generalised for a term of `df` columns.

        `se_factor`, or vif^(1/(2 df)), is comparable across terms: it says how many times wider
        correlation makes the term's intervals. An aliased term gets infinity.
        """
        self._check_fitted()
        return collinearity.inflation_table(self.qr_, self.estimate_.basis, self.design_)

    def condition_indices(self) -> pd.DataFrame:
        """The condition indices of the standardised columns, worst first; above 30 is severe.

        Each comes with the `columns` and `terms` that it involves, and the share of each of
        those columns' variance that it causes. Aliasing has an infinite index.
        """
        self._check_fitted()
        return collinearity.condition_table(self.qr_, self.estimate_.basis, self.design_)

    def influence(self, data: Any, y: Any = None) -> pd.DataFrame:
        """Leverage, Cook's distance and residuals of each complete row of the training `data`."""
        return self._influence_sample(self.protocol.read_scored(data, y))

    def _influence_sample(self, sample: Sample) -> pd.DataFrame:
        self._refuse_unless_plain("influence")
        parts = self._blocks(sample.with_design(self.design_)).map(influence, self._checked_fit())
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return pd.DataFrame(columns, sample.labels)

    def _interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if kind == "prediction" and self._has_held_out_errors:
            return super()._interval_sample(sample, level)
        fit, effects, rows = self._checked_fit(), self._effects, sample.with_design(self.design_)
        if effects is not None and kind == "confidence":
            raise ShrinkwoodError(
                "Fixed effects have no standard errors, so a mean has no confidence interval. Ask"
                " for kind='prediction', or write the factors as C(firm)."
            )
        if not rows.n:
            return np.empty(0), np.empty(0), np.empty(0)
        if kind == "confidence":
            return intervals.mean_bounds(fit, rows, level, self.n_jobs)
        if effects is None:
            eta, variances = intervals.eta_and_variances(fit, rows, self.n_jobs)
        else:
            eta = self._linear_predictor(rows)
            variances = intervals.absorbed_eta_variances(fit, effects, rows, self._row_dispersion())
        pearson = self.statistics_.get("dispersion", 1.0)
        return intervals.response_bounds(fit, rows, eta, variances, level, pearson)


M = TypeVar("M", bound=Regression, covariant=True)


class RegressionProtocol(InferentialProtocol[M]):
    def comparable_coefficients(self, original: "Regression") -> np.ndarray:
        return self._model._comparable_coefficients(original)

    def submodels(self, sample: Sample) -> Submodels:
        return self._model._nested_models(sample)

    def unequal_variances(self, sample: Sample) -> float:
        return self._model._unequal_variances(sample)

    def influence_sample(self, sample: Sample) -> pd.DataFrame:
        return self._model._influence_sample(sample)


def uncentred(has_constant: bool) -> dict[str, float]:
    """The entry of `fit_stats` that marks a fit with no constant."""
    return {} if has_constant else {"uncentred": 1.0}

"""What `OLS` and `GLM` share: tables of coefficients, tests, influence and collinearity."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from shrinkwood.design.blocks import Blocks, RowBlocks
from shrinkwood.design.new_levels import user_level
from shrinkwood.design.response import baseline_index, class_order
from shrinkwood.design.roles import columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number, listed
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.sums import Sum
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families import Family
from shrinkwood.inference.restrictions import Restrictions, read_restrictions
from shrinkwood.inference.wald import coefficient_table
from shrinkwood.language import _
from shrinkwood.linear import collinearity, hypotheses
from shrinkwood.linear.basis import exact_ties
from shrinkwood.linear.estimate import Estimate, influence
from shrinkwood.linear.fixed_effects.effects import FixedEffects
from shrinkwood.linear.fixed_effects.errors import default_cluster
from shrinkwood.linear.fixed_effects.within import Within
from shrinkwood.linear.intervals import fit_and_bounds, weights_of_new_rows
from shrinkwood.linear.likelihood import ridge_for
from shrinkwood.linear.margins import margins_table
from shrinkwood.linear.robust import ERRORS, unequal_variances
from shrinkwood.linear.rows import (
    Altered,
    baseline_first,
    refuse_wide,
)
from shrinkwood.numerics.qr import QRFactor
from shrinkwood.runtime.threads import single_blas

if TYPE_CHECKING:
    from shrinkwood.design.partitions import Partitions

_WIDE_CHECKS = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "its data have more columns than rows, which is refused",
)


class Linear(Supervised):
    """A model that predicts from `coef_` and `intercept_`."""

    coef_: np.ndarray = fitted()
    intercept_: float | np.ndarray = fitted()

    takes_offset = has_coefficients = True
    expected_failed_checks: ClassVar[dict[str, str]] = _WIDE_CHECKS

    def _linear_predictor(self, sample: Sample) -> np.ndarray:
        eta = sample.matrix() @ self.coef_.T
        eta += self.intercept_
        return eta if sample.offset is None else eta + sample.offset

    def _predict(self, sample: Sample) -> np.ndarray:
        return self._linear_predictor(sample)

    def as_sum(self) -> Sum | None:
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

    def _check_state(self) -> None:
        outputs = np.shape(self.intercept_)
        if self.coef_.shape != (*outputs, len(self.design_.names)):
            raise ShrinkwoodError("The coefficients do not match the model's columns.")


class Inferential(Linear):
    """A linear model with standard errors. Subclasses give `family_object` and `_solve`."""

    weights: str | None = None
    se: str | None = None
    cluster: str | list[str] | None = None
    panel: tuple[str, str] | None = None
    missing: str = "drop"
    n_jobs: int | None = -1

    aliased_: list[str] = fitted()
    separated_: list[str] = fitted()
    estimate_: Estimate = fitted()
    qr_: QRFactor = fitted()
    statistics_: dict[str, float] = fitted()
    se_: str = fitted()
    effects_: FixedEffects = fitted(optional=True)

    has_inference = absorbs = True

    @property
    def family_object(self) -> Family:
        raise NotImplementedError

    def _solve(self, rows: RowBlocks) -> None:
        """Set `estimate_`, `qr_`, `statistics_`, `se_` and `separated_`."""
        raise NotImplementedError

    def _solve_within(self, within: Within) -> None:
        """`_solve` with fixed effects, which also sets `effects_`, or with instruments."""
        raise NotImplementedError

    def _fit(self, sample: Sample) -> None:
        if self._is_plain:
            self._fit_rows(self._blocks(sample, reuse=not self.family_object.is_least_squares))
        else:
            self._fit_by(lambda: self._solve_within(Within(sample, self.n_jobs)), sample, sample.n)

    @property
    def _is_plain(self) -> bool:
        """Whether the fit has neither fixed effects nor instruments."""
        formula = self.design_.formula
        return not (formula.absorbed or formula.instruments)

    @property
    def _effects(self) -> FixedEffects | None:
        return self.effects_ if self.design_.formula.absorbed else None

    def _linear_predictor(self, sample: Sample) -> np.ndarray:
        eta, effects = super()._linear_predictor(sample), self._effects
        if effects is None:
            return eta
        return np.where(effects.unlinked(sample), np.nan, eta + effects.added(sample))

    def _reads(self) -> list[list[str]] | None:
        if self._effects is None:
            return None
        return [*self.design_.term_sources(), *(own.columns() for own in self.design_.absorbed)]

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

    def _baseline(self) -> int:
        """The position of the baseline in `classes_`."""
        return baseline_index(self.classes_, self.design_.baseline) if self.is_classifier() else 0

    def _blocks(self, sample: Sample, *, reuse: bool = False) -> Blocks:
        """Rows with a response, as the equations read it."""
        whole = not self.family_object.sums_over_rows
        return Blocks(
            baseline_first(sample, self._baseline()), self.n_jobs, reuse=reuse, whole=whole
        )

    def _fits_partitions(self) -> bool:
        return self.family_object.sums_over_rows

    def _fit_partitions(self, parts: "Partitions") -> None:
        self._fit_rows(Altered(parts, partial(baseline_first, baseline=parts.head.baseline)))

    def _fit_rows(self, rows: RowBlocks) -> None:
        """The whole fit, from summaries of blocks."""
        self._fit_by(partial(self._solve, rows), rows.head, rows.n)

    def _fit_by(self, solve: Callable[[], None], head: Sample, n: float) -> None:
        if self.se is not None:
            check_choice("se", self.se, ERRORS)
        if self.se == "hc3" and head.roles.cluster is not None:
            raise ShrinkwoodError(
                "se='hc3' treats rows as independent, so it cannot go with cluster. Leave se out"
                " for clustered errors, or use bootstrap(..., cluster=)."
            )
        design = head.design
        remedy = _("Use Ridge or Lasso, which are made for this.")
        refuse_wide(
            design, max(n, head.n), remedy, max(1, head.n_classes - 1), absorbs=not head.n_classes
        )
        with single_blas:
            solve()
            coefficients = self.estimate_.coefficients()
        self.aliased_ = [design.names[j] for j in np.flatnonzero(~self.estimate_.basis.kept[1:])]
        if self.estimate_.family.per_class:
            by_class = np.vstack([np.zeros(len(coefficients)), coefficients.T])
            by_class = by_class[np.argsort(self._class_order())]
            self.intercept_, self.coef_ = by_class[:, 0].copy(), by_class[:, 1:].copy()
        else:
            self.intercept_, self.coef_ = float(coefficients[0, 0]), coefficients[1:, 0].copy()

    def _class_order(self) -> np.ndarray:
        return class_order(len(self.classes_), self._baseline())

    @property
    def errors_used(self) -> str:
        """The kind of standard errors: "classical", "hc1", "hc3" or "clustered"."""
        return "clustered" if "n_clusters" in self.statistics_ else self.se_

    @property
    def cluster_columns(self) -> list[str]:
        """What the errors are clustered on: `cluster`'s columns, or the first absorbed factor."""
        if self.errors_used != "clustered":
            return []
        return self.absorbed_factors[:1] if self.cluster is None else columns_named(self.cluster)

    def default_cluster(self, sample: Sample) -> np.ndarray | None:
        """Each row's cluster, where the errors are clustered although `cluster` is not set."""
        return default_cluster(sample) if self.se is None else None

    @property
    def absorbed_factors(self) -> list[str]:
        """The names of the fixed effects that follow the formula's bar."""
        self.check_fitted()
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
        self._estimate()
        if self._effects is None:
            raise ShrinkwoodError(
                "This model absorbs no fixed effects. They follow a bar: 'y ~ x | firm + year'."
            )
        return self._effects.listed(self.design_)

    def _refuse_unless_plain(self, what: str) -> None:
        self.check_fitted()
        if not self._is_plain:
            raise ShrinkwoodError(
                "{what} is not available with fixed effects or instruments. Fit the model without"
                " the bar, with C(firm) for the effects of firm.",
                what=what,
            )

    @property
    def corrects_few_clusters(self) -> bool:
        """Whether p-values and intervals rest on CR2 errors."""
        return self.estimate_.few_clusters is not None

    def _is_robust(self) -> bool:
        return self.errors_used != "classical"

    def unequal_variances(self, sample: Sample) -> float:
        """The p-value of Koenker's test, on the training rows, that the variance is as assumed."""
        self._refuse_unless_plain(_("The test of unequal variances"))
        return unequal_variances(self._estimate(), sample)

    def _estimate(self) -> Estimate:
        """The estimate, for inference: refused where the maximum is at infinity."""
        self.check_fitted()
        if self.separated_:
            raise ShrinkwoodError(
                "There is separation: for some rows, {separated} predicts {response_name}"
                " perfectly, so coefficients are infinite and have no standard errors. Merge rare"
                " levels, leave the term out, or use {ridge}. The model can still predict.",
                separated=listed(self.separated_),
                response_name=self.design_.response_name,
                ridge=ridge_for(self.estimate_.family),
            )
        return self.estimate_

    def _by_term(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Values by column of (1, X) and equation, in the order of `_coefficient_index`."""
        return np.where(known[:, None], values, np.nan)[1 - self._has_intercept :].T.ravel()

    def _coefficient_index(self) -> pd.Index:
        if not self.estimate_.family.per_class:
            return self._term_index()
        parts = [self.classes_[self._class_order()[1:]], self._term_index()]
        return pd.MultiIndex.from_product(parts, names=["class", "term"])

    def comparable_coefficients(self, whole: "Inferential") -> np.ndarray:
        """The coefficients of a resample; NaN where a new tie changed what they mean in `whole`."""
        estimate = self._estimate()
        known, ties = estimate.basis.kept.copy(), exact_ties(self.qr_, estimate.basis)
        is_new = whole.estimate_.basis.kept[1:][~known[1:]]
        known &= ~ties[is_new].any(axis=0)
        return self._by_term(estimate.coefficients(), known)

    def _inference_table(
        self,
        values: np.ndarray,
        contrasts: np.ndarray,
        index: pd.Index,
        level: float,
        noise: float = 0.0,
    ) -> pd.DataFrame:
        """A row per value, which is missing or varies as that row of `contrasts` does.

        `noise` is a further, independent error, as a share of the value.
        """
        estimate = self.estimate_
        test_errors, df = estimate.test_errors(contrasts)
        errors = estimate.errors(contrasts) if estimate.few_clusters else test_errors
        errors, test_errors = np.hypot([errors, test_errors], noise * values)
        table = coefficient_table(values, errors, index, level, df, test_errors)
        table.attrs["se"] = self.errors_used
        if self.is_classifier():
            table.attrs["response"] = self.design_.response_name
            named = self.classes_[self._class_order()].tolist()
            table.attrs["baseline_class"] = named[0]
            if self.two_classes_only:
                table.attrs["positive_class"] = named[1]
                table.columns.name = f"{self.design_.response_name} = {named[1]}"
        return table

    def _coefficient_contrasts(self) -> np.ndarray:
        """The multiples of the parameters that give each entry of `_coefficient_index`."""
        by_term = self.estimate_.basis.to_coefficients()[1 - self._has_intercept :]
        return np.vstack([np.kron(by_term, own) for own in np.eye(self.estimate_.theta.shape[1])])

    def _values(self) -> np.ndarray:
        """The entries of `_coefficient_index`; NaN where aliased."""
        estimate = self._estimate()
        return self._by_term(estimate.coefficients(), estimate.basis.kept)

    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, test and interval; NaN where aliased.

        With few clusters, p-values and intervals rest on the CR2 errors that `summary` shows.
        """
        estimate, values, index = self._estimate(), self._values(), self._coefficient_index()
        table = self._inference_table(values, self._coefficient_contrasts(), index, level)
        if estimate.family.per_class:
            table.columns.name = f"against {self.baseline_class_}"
        return table

    def vcov(self) -> pd.DataFrame:
        """The covariance of the coefficients, under the model's errors; NaN where aliased.

        >>> import shrinkwood as sw
        >>> model = sw.OLS("lpsa ~ lcavol").fit(sw.datasets.load("prostate"))
        >>> model.vcov().round(4).to_numpy().tolist()
        [[0.0149, -0.0063], [-0.0063, 0.0047]]
        """
        is_aliased, index = np.isnan(self._values()), self._coefficient_index()
        covariance = self.estimate_.covariance_of(self._coefficient_contrasts())
        covariance[is_aliased] = covariance[:, is_aliased] = np.nan
        return pd.DataFrame(covariance, index, index)

    def test(self, *restrictions: str | Sequence[str], level: float = 0.95) -> pd.Series:
        """Wald's joint test of linear restrictions, such as "a + a:b = 0.07" or "a = b = 0".

        A term alone stands for all its coefficients being zero. The result has `statistic` (an
        F), `df` and `p_value`. For a single restriction it also has the `estimate` of the
        combination of coefficients, with its `std_error` and its interval at `level`.

        >>> import shrinkwood as sw
        >>> model = sw.OLS("lpsa ~ lcavol + lweight + svi").fit(sw.datasets.load("prostate"))
        >>> model.test("lcavol = svi", "lweight = 0.5")["df"].item()
        2.0
        """
        values, index = self._values(), self._coefficient_index()
        check_number("level", level, 0, 1, strict=True)
        texts = [t for r in restrictions for t in (r if isinstance(r, list | tuple) else [r])]
        read = read_restrictions(texts, hypotheses.names_of(index, self.design_), ~np.isnan(values))
        return self._test(read, level)

    def _test(self, restrictions: Restrictions, level: float) -> pd.Series:
        multiples, targets = restrictions
        contrasts = multiples @ self._coefficient_contrasts()
        found, count = multiples @ np.nan_to_num(self._values()), len(targets)
        chi2, p_value = hypotheses.joint_wald(self.estimate_, contrasts, found - targets)
        result = {"statistic": chi2 / count, "df": count, "p_value": p_value}
        if count == 1:
            row = self._inference_table(found, contrasts, pd.RangeIndex(1), level).iloc[0]
            result |= row.drop(["statistic", "p_value"]).to_dict()
        return pd.Series(result, dtype=float)

    def fit_stats(self) -> pd.Series:
        """The statistics of the whole fit.

        An entry `uncentred` appears if the model has no constant: it is then compared with a
        prediction of zero and not with the mean, which flatters it.
        """
        self.check_fitted()
        counts = {"n": self.statistics_["n"], "n_dropped": self.n_dropped_}
        return pd.Series(counts | self.statistics_, dtype=float)

    def collinearity(self) -> pd.DataFrame:
        """By term: the variance inflation factor `vif`, generalised for a term of `df` columns.

        `se_factor`, or vif^(1/(2 df)), is comparable across terms: it says how many times wider
        correlation makes the term's intervals. A term in an exact tie gets infinity.
        """
        self.check_fitted()
        return collinearity.inflation_table(self.qr_, self.estimate_.basis, self.design_)

    def condition_indices(self) -> pd.DataFrame:
        """The condition indices of the standardised columns, worst first; above 30 is severe.

        Each comes with the `columns` and `terms` that it ties together, and the share of each of
        those columns' variance that it causes. An exact tie has an infinite index.
        """
        self.check_fitted()
        return collinearity.condition_table(self.qr_, self.estimate_.basis, self.design_)

    def influence(self, data: Any, y: Any = None) -> pd.DataFrame:
        """Leverage, Cook's distance and residuals of each complete row of the training `data`."""
        return self.influence_sample(self.read_scored(data, y))

    def influence_sample(self, sample: Sample) -> pd.DataFrame:
        self._refuse_unless_plain("influence")
        parts = self._blocks(sample.with_design(self.design_)).map(influence, self._estimate())
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return pd.DataFrame(columns, sample.labels)

    def marginal_effects(
        self,
        data: Any,
        level: float = 0.95,
        *,
        variables: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """How the predicted mean or probability moves with each column, averaged over `data`.

        The column is moved wherever the formula reads it. A number gets the slope per unit, and
        a factor the change from its first level to each other. An effect that the data cannot
        identify is missing. `variables` names the columns wanted; by default, all. `by` averages
        within each group of a column. `at={"age": [30, 50]}` gives every row each value in turn.
        Their columns lead the index.
        """
        return margins_table(self, data, level, variables, by, at)

    def _weights_in(self, data: Any) -> str | None:
        weights = self.named_roles().within(data).weights
        return weights if isinstance(weights, str) else None

    def _read_for_interval(self, new: Any, kind: str) -> Sample:
        uses_weights = kind == "prediction" and not self.has_held_out_errors
        return self.read_new(new, weights=weights_of_new_rows(self, new) if uses_weights else None)

    def interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if kind == "prediction" and self.has_held_out_errors:
            return super().interval_sample(sample, level)
        return fit_and_bounds(self, sample, level, kind)

    def _check_state(self) -> None:
        super()._check_state()
        columns = len(self.design_.names)
        if len(self.estimate_.basis.centre) != columns or len(self.qr_.centre) != columns + 2:
            raise ShrinkwoodError("The covariance does not match the model's columns.")
        if self.design_.formula.absorbed:
            sizes = [factor.n_levels for factor in self.design_.absorbed]
            effects = vars(self).get("effects_")
            if not effects or (np.diff(effects.starts).tolist(), len(effects.slopes)) != (
                sizes,
                columns,
            ):
                raise ShrinkwoodError("The fixed effects do not match the model's factors.")


def optional_statistics(constant: bool, n_clusters: int) -> dict[str, float]:
    """The entries of `fit_stats` that only some fits have."""
    found = {"uncentred": float(not constant), "n_clusters": float(n_clusters)}
    return {name: value for name, value in found.items() if value}

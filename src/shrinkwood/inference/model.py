"""The bases of the models that have standard errors, whose tables and tests are written here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from shrinkwood.design.complete_rows import NoRowsError
from shrinkwood.design.frames.table import as_table
from shrinkwood.design.groups import By
from shrinkwood.design.response.kinds import baseline_index, class_order
from shrinkwood.design.roles import Roles, columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.design.survey import Survey
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Supervised, SupervisedProtocol
from shrinkwood.inference.clustered import Clustered
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.defaults import (
    WeightKind,
    check_se,
    covariance_estimator,
    units_of,
    weight_kind,
)
from shrinkwood.inference.estimates import CONTRASTS, Estimates, Provenance, Subject
from shrinkwood.inference.linear_predictor import LinearPredictor
from shrinkwood.inference.margins import Margins
from shrinkwood.inference.reported import ReportedFit
from shrinkwood.inference.restrictions import names_of, read_restrictions
from shrinkwood.inference.scores import CovarianceEstimator, Scores
from shrinkwood.inference.wild import WildRows, wild_test
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.results.notes import Note


class HasMargins(Supervised):
    """A model whose predictions have standard errors. A subclass gives `_predictor`."""

    def _predictor(self) -> LinearPredictor:
        raise NotImplementedError

    def _caveats(self) -> Iterator[Note]:
        """What every table of this fit must say."""
        yield from ()

    def _qualified(self, estimates: Estimates) -> Estimates:
        """With what the model adds to any estimates of its own."""
        n = vars(self).get("statistics_", {}).get("n", np.nan)
        return replace(
            estimates,
            caveats=[*self._caveats(), *estimates.caveats],
            provenance=Provenance(self.design_, {"n": n}),
        )

    def marginal_effects(
        self,
        data: Any,
        level: float = 0.95,
        *,
        variables: str | Sequence[str] | None = None,
        by: By | None = None,
        at: Mapping[str, Any] | None = None,
        contrast: str = "difference",
    ) -> pd.DataFrame:
        """How the predicted mean or probability moves with each column, averaged over `data`.

        The column is moved wherever the formula reads it. A number gets the slope per unit, a 0/1
        column the change from 0 to 1, and a factor the change from its first level to each other.
        An effect that the data cannot identify is missing. `variables` names the columns wanted;
        by default, all. `by` averages within each group of one or more columns.
        `at={"age": [30, 50]}` gives every row each value in turn. Their columns lead the index.
        `contrast="ratio"` divides the means of a factor's levels, or of a 0/1 column, as for a
        risk ratio. The table's own `test` compares its rows.
        """
        check_choice("contrast", contrast, CONTRASTS)
        margins = self._margins(data)
        average = margins.ratios if contrast == "ratio" else margins.effects
        return self._qualified(average(variables, by, at)).table(level)

    def marginal_means(
        self,
        data: Any,
        level: float = 0.95,
        *,
        at: Mapping[str, Any] | None = None,
        by: By | None = None,
    ) -> pd.DataFrame:
        """The mean prediction over `data`: `estimate`, `std_error`, `conf_low` and `conf_high`.

        `at={"age": [30, 50]}` gives every row each value in turn, so that the means are adjusted
        for the other columns. `by` averages within each group, whose rows stay as they are.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> model = sw.GLM("arrest ~ fin + age + prio", family="logit").fit(data)
        >>> model.marginal_means(data, at={"fin": [0, 1]})["estimate"].round(2).tolist()
        [0.3, 0.23]
        """
        return self._qualified(self._margins(data).means(by, at)).table(level)

    def _margins(self, data: Any) -> Margins:
        return Margins(self._predictor(), self._rows_to_average, data, self.domain_.may_be_binary())

    def _rows_to_average(self, data: Any) -> Sample:
        """Those that the fit could use or, of a table with no response, that it can predict."""
        response = self.design_.formula.response
        if response and all(name in as_table(data) for name in response.columns()):
            with suppress(NoRowsError):
                return self.protocol.read_scored(data)
        survey = self._named_roles().within(data).survey
        return self.protocol.read_new(data, weights=self._weights_in(data), survey=survey)

    def _weights_in(self, data: Any) -> str | None:
        weights = self._named_roles().within(data).weights
        return weights if isinstance(weights, str) else None


class Inferential(HasMargins):
    """A model whose coefficients have standard errors.

    A subclass sets `statistics_`, and gives `_coefficients` and `reported`.
    """

    statistics_: dict[str, float] = fitted()

    @property
    def protocol(self) -> "InferentialProtocol[Self]":
        return InferentialProtocol(self)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(has_inference=True)

    def _coefficients(self) -> Estimates:
        raise NotImplementedError

    def _reported(self) -> ReportedFit:
        """What `regression_table` shows."""
        raise NotImplementedError

    def _qualified(self, estimates: Estimates) -> Estimates:
        estimates = super()._qualified(estimates)
        if not self._is_classifier():
            return estimates
        baseline = baseline_index(self.classes_, self.design_.baseline)
        named = self.classes_[class_order(len(self.classes_), baseline)].tolist()
        response = self.design_.response_name
        if not self._capabilities.two_classes_only:
            return replace(estimates, subject=Subject(response, named[0]))
        subject = Subject(response, named[0], named[1])
        return replace(estimates, subject=subject, caption=f"{response} = {named[1]}")

    def _read_for_interval(self, new: Any, kind: str) -> Sample:
        given = self._named_roles().weights
        if kind != "prediction" or self._has_held_out_errors or given is None:
            return self.protocol.read_new(new)
        if (weights := self._weights_in(new)) is None:
            raise ShrinkwoodError(
                "A row's weight sets the width of its prediction interval, so the new rows"
                " need the weights column{column}. Add it, or ask for kind='confidence'.",
                column=f" {given!r}" if isinstance(given, str) else "",
            )
        return self.protocol.read_new(new, weights=weights)

    def _default_cluster(self, sample: Sample) -> np.ndarray | None:
        """Each training row's cluster, where the fit clustered although `cluster` is not set."""
        return None

    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """Each coefficient with its standard error, test and interval; NaN where aliased.

        With few clusters, p-values and intervals rest on the CR2 errors that `summary` shows.
        """
        return self._coefficients().table(level)

    def vcov(self) -> pd.DataFrame:
        """The covariance of the coefficients, under the model's errors; NaN where aliased.

        >>> import shrinkwood as sw
        >>> model = sw.OLS("lpsa ~ lcavol").fit(sw.datasets.load("prostate"))
        >>> model.vcov().round(4).to_numpy().tolist()
        [[0.0149, -0.0063], [-0.0063, 0.0047]]
        """
        return self._coefficients().vcov()

    def test(
        self,
        *restrictions: str | Sequence[str],
        level: float = 0.95,
        wild: Any = None,
        n_resamples: int = 9_999,
        random_state: RandomState = 0,
    ) -> pd.Series:
        """Wald's joint test of restrictions, such as "a + a:b = 0.07", "a = b = 0" or "a / b = 1".

        A term alone stands for all its coefficients being zero. Products, powers, `exp`, `log` and
        `sqrt` go by the delta method. The result has `statistic` (an F), `df` and `p_value`. For a
        single restriction it also has the `estimate` of the function of the coefficients, with its
        `std_error` and its interval at `level`.

        In `OLS` with clusters, `wild=data`, the training table, takes the p-value and the interval
        from the wild cluster bootstrap, with `n_resamples` and `random_state`.

        >>> import shrinkwood as sw
        >>> model = sw.OLS("lpsa ~ lcavol + lweight + svi").fit(sw.datasets.load("prostate"))
        >>> model.test("lcavol = svi", "lweight = 0.5")["df"].item()
        2.0
        """
        coefficients = self._coefficients()
        names = names_of(coefficients.index, self.design_)
        result = coefficients.test(restrictions, names, level)
        if wild is None:
            if (n_resamples, random_state) != (9_999, 0):
                raise ShrinkwoodError("Only the wild bootstrap draws resamples. Add wild=data.")
            return result
        check_integer("n_resamples", n_resamples)
        rows, null = (
            self._wild_rows(wild),
            read_restrictions(restrictions, names, coefficients.values),
        )
        if not null.is_linear:
            raise ShrinkwoodError(
                "The wild bootstrap tests linear restrictions, such as 'a = 2*b'."
            )
        if np.isnan(result["p_value"]):  # no resample shows what one cluster alone carries either
            return result
        contrasts, seed = null.gradient @ coefficients.jacobian, as_seed(random_state)
        return pd.Series(
            result.to_dict() | wild_test(rows, contrasts, null, level, n_resamples, seed)
        )

    def _wild_rows(self, data: Any) -> WildRows:
        raise ShrinkwoodError(
            "The wild bootstrap serves OLS with a formula, clustered in one way, and without"
            " instruments or sample_weight. Otherwise, use bootstrap(model, data)."
        )

    def fit_stats(self) -> pd.Series:
        """The statistics of the whole fit.

        An entry `uncentred` appears if the model has no constant: it is then compared with a
        prediction of zero and not with the mean, which flatters it.
        """
        self._check_fitted()
        counts = {"n": self.statistics_["n"], "n_dropped": self.n_dropped_}
        return pd.Series(counts | self.statistics_, dtype=float)


M = TypeVar("M", bound=Inferential, covariant=True)


class InferentialProtocol(SupervisedProtocol[M]):
    def reported(self) -> ReportedFit:
        return self._model._reported()

    def default_cluster(self, sample: Sample) -> np.ndarray | None:
        return self._model._default_cluster(sample)


class MEstimator(Inferential):
    """A model that sets a sum of scores to zero, and so takes every kind of standard error.

    A fit calls `_read_settings`, hands its `Scores` to `_covariance_estimator`, and ends with
    `_record_statistics`. A subclass also gives `_covariance`.
    """

    weights: str | None = None
    se: str | CovarianceEstimator | None = None
    cluster: str | list[str] | None = None
    panel: tuple[str, str] | None = None
    survey: Survey | None = None

    weight_kind_: WeightKind | None = fitted()

    @property
    def _covariance(self) -> Covariance:
        raise NotImplementedError

    @property
    def _lags(self) -> int | None:
        return None

    def _read_settings(self, rows: Sample) -> None:
        check_se(self.se, rows, self._named_roles(), self._lags)
        self.weight_kind_ = weight_kind(rows, self.se)

    def _covariance_estimator(
        self, scores: Scores, robust_reason: str | None = None
    ) -> CovarianceEstimator:
        estimator = covariance_estimator(
            scores, self.se, self._named_roles(), robust_reason, self._lags
        )
        if self.design_.indicators:
            return lambda scores: replace(estimator(scores), rests_on_fills=True)
        return estimator

    def _record_statistics(self, statistics: dict[str, float]) -> None:
        self.statistics_ = statistics | self._covariance.statistics()
        if self._covariance.rests_on_fills:
            self.statistics_ |= {name: np.nan for name in statistics if name.endswith("p_value")}

    @property
    def errors_used(self) -> str:
        """The kind of errors: "classical", "hc0", "hc1", "hc3", "clustered", "hac" or "survey"."""
        return self._covariance.kind

    @property
    def cluster_columns(self) -> list[str]:
        """What the errors are clustered on: `cluster`'s columns, or the unit of the effects."""
        return self._covariance.columns if isinstance(self._covariance, Clustered) else []

    @property
    def corrects_few_clusters(self) -> bool:
        """Whether p-values and intervals rest on other errors than `std_error`, such as CR2."""
        return self._covariance.corrects_tests

    def _default_cluster(self, sample: Sample) -> np.ndarray | None:
        if self.cluster is not None or not self.cluster_columns:
            return None
        return units_of(sample, self._named_roles())[self.cluster_columns[0]](sample)


class SerialEstimator(MEstimator):
    """One whose rows may be a series."""

    time: str | None = None
    lags: int | None = None

    @property
    def _lags(self) -> int | None:
        return self.lags

    def _named_roles(self) -> Roles:
        """A panel lends its time where the errors need it."""
        roles, panel = super()._named_roles(), columns_named(self.panel)
        if len(panel) != 2:
            return roles
        if self.time is not None and columns_named(self.time) != panel[1:]:
            raise ShrinkwoodError("panel already names the time. Leave time out.")
        return roles.overridden(time=panel[1]) if self.se == "hac" else roles

"""One model fitted to each filled table, and what their estimates say together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from statistics import mode
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, cast, runtime_checkable

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import as_frame
from shrinkwood.errors import NoAttributeError, ShrinkwoodError
from shrinkwood.inference.estimates import Estimates, EstimatesTable
from shrinkwood.inference.pooling import Imputed, pool
from shrinkwood.inference.reported import Reportable, ReportedFit
from shrinkwood.inference.restrictions import names_of
from shrinkwood.inference.summary import rows_and_errors, summary_of, title
from shrinkwood.inference.table_column import check_ratios
from shrinkwood.language import _, deferred, percent
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import PrintsSummary, Summary

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised

# The others are tests and likelihoods, whose mean over the tables would mean nothing.
_AVERAGED = r"^(n|n_dropped|n_events|response_mean|uncentred|concordance|icc|(pseudo_)?r2.*)$"
_OTHER_OVERLAP = deferred(
    "Filled tables left out, as their arms do not overlap as in most of them: {count}."
)


@runtime_checkable
class _HasTargets(Protocol):
    """The protocol of a model that can average its effect over several sets of rows."""

    def average_estimates(self, target: str, contrast: str) -> Estimates: ...


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(PrintsSummary):
    """What `impute(data).fit(model)` returns: the model's results, by Rubin's rules.

    Attributes:
        models: the fit to each table.
        tables: those that they were fitted to.
    """

    models: Sequence["Supervised"]
    tables: Sequence[pd.DataFrame]
    _data: pd.DataFrame
    _caveats: Sequence[Note] = ()

    @property
    def _fits(self) -> list[ReportedFit]:
        protocols = [model.protocol for model in self.models]
        if not isinstance(protocols[0], Reportable):
            raise ShrinkwoodError(
                "{name} has no coefficients to pool. Use marginal_effects().", name=self._name
            )
        return [cast(Reportable, protocol).reported() for protocol in protocols]

    @property
    def _name(self) -> str:
        return type(self.models[0]).__name__

    def _pool(self, parts: Sequence[Estimates]) -> Estimates:
        """Where a fit tests by the normal law, its degrees of freedom are counted as in mice."""
        df = None
        if isinstance(protocol := self.models[0].protocol, Reportable):
            stats = protocol.reported().statistics
            df = stats.get("df_resid")
            if "n_events" in stats:
                df = stats["n_events"] - stats["df_model"]
        pooled = pool(parts, None if df is None else max(float(df), 1.0))
        origins = [part.provenance for part in parts if part.provenance]
        statistics = _mean_statistics([origin.statistics for origin in origins], pooled)
        provenance = origins[0]._replace(statistics=statistics) if origins else None
        return replace(pooled, caveats=[*pooled.caveats, *self._caveats], provenance=provenance)

    def _among(self, has_overlap: list[bool]) -> "Pooled":
        """The more tables, the likelier that one fails the test of overlap by chance. So the
        majority decides."""
        if sum(has_overlap) < max(2, len(has_overlap) / 2):
            raise ShrinkwoodError(
                "The arms overlap in some filled tables and not in others. Ask for"
                ' average_effect(target="overlap").'
            )
        return replace(
            self,
            models=[*compress(self.models, has_overlap)],
            tables=[*compress(self.tables, has_overlap)],
            _caveats=[*self._caveats, Note(_OTHER_OVERLAP, count=has_overlap.count(False))],
        )

    @cached_property
    def _reported(self) -> ReportedFit:
        if isinstance(self.models[0].protocol, _HasTargets):
            widest = [usable_targets()[0] for usable_targets in self._methods("usable_targets")]
            if len(set(widest)) > 1:
                return self._among([target == mode(widest) for target in widest])._reported
        fits = self._fits
        estimates = self._pool([fit.estimates for fit in fits])
        cutpoints = [fit.cutpoints for fit in fits if fit.cutpoints is not None]
        return replace(
            fits[0],
            estimates=estimates,
            statistics=pd.Series(_mean_statistics([fit.statistics for fit in fits], estimates)),
            cutpoints=self._pool(cutpoints) if cutpoints else None,
            variances=dict(pd.DataFrame([fit.variances for fit in fits]).mean()),
        )

    def reported(self) -> ReportedFit:
        """What `regression_table` shows. It serves to extend the library."""
        fit = self._reported
        return replace(fit, details={**fit.details, _("Imputations"): len(self.models)})

    def coef_table(self, level: float = 0.95, *, exponentiate: bool = False) -> pd.DataFrame:
        """Each pooled coefficient with its standard error, test and interval.

        With `exponentiate`, the estimates and bounds are odds, rate or hazard ratios.
        """
        if exponentiate:
            check_ratios(self._reported.ratio_name)
        return self._reported.estimates.table(level, exponentiate=exponentiate)

    def vcov(self) -> pd.DataFrame:
        """The covariance of the coefficients: within the tables, and between them."""
        return self._reported.estimates.vcov()

    def test(self, *restrictions: str | Sequence[str], level: float = 0.95) -> pd.Series:
        """The model's `test`, on the pooled coefficients. A joint test is mice's D1."""
        coefficients = self._reported.estimates
        names = names_of(coefficients.index, self._reported.design)
        return coefficients.test(restrictions, names, level)

    def fit_stats(self) -> pd.Series:
        """The counts of rows and of imputations, and the mean R² or concordance of the fits."""
        return self._reported.statistics.copy()

    def missing_information(self) -> pd.DataFrame:
        """For each coefficient, the `share` of its information that the gaps took, and its `df`.

        Take at least as many tables as the largest share in percent.
        """
        estimates = self._reported.estimates
        share = cast(Imputed, estimates.covariance).missing_information(estimates.jacobian)
        table = pd.DataFrame({"share": share, "df": estimates.test_errors[1]}, estimates.index)
        return table.mask(pd.Series(np.isnan(estimates.values), estimates.index), axis=0)

    def _methods(self, name: str) -> list[Callable[..., Any]]:
        if not hasattr(self.models[0], name):
            raise ShrinkwoodError("{model} has no {name}().", model=self._name, name=name)
        return [getattr(model, name) for model in self.models]

    def _filled(self, data: Any) -> Sequence[Any]:
        """For each fit, its own table in the place of the one with gaps."""
        is_imputed = data is None or self._data.equals(as_frame(data))
        return self.tables if is_imputed else [data] * len(self.tables)

    def _pooled_table(self, tables: Sequence[EstimatesTable], level: float) -> pd.DataFrame:
        return self._pool([table.estimates for table in tables]).table(level)

    def _margins(self, name: str, data: Any, level: float, options: dict[str, Any]) -> pd.DataFrame:
        calls = zip(self._methods(name), self._filled(data), strict=True)
        return self._pooled_table([method(rows, **options) for method, rows in calls], level)

    def marginal_effects(
        self, data: Any = None, level: float = 0.95, **options: Any
    ) -> pd.DataFrame:
        """The model's `marginal_effects`, with its `options`, pooled.

        By default, or given the table that was imputed, each fit averages over its filled table.
        """
        return self._margins("marginal_effects", data, level, options)

    def marginal_means(self, data: Any = None, level: float = 0.95, **options: Any) -> pd.DataFrame:
        """The model's `marginal_means`, with its `options`, pooled in the same way."""
        return self._margins("marginal_means", data, level, options)

    def average_effect(
        self, level: float = 0.95, *, by: Any = None, data: Any = None, **options: Any
    ) -> pd.Series | pd.DataFrame:
        """The pooled `average_effect` of a model of a treatment.

        `options` may give its `target` and `contrast`. With `by`, groups are read from the filled
        tables.
        """
        methods, target = self._methods("average_effect"), options.get("target", "all")
        if isinstance(self.models[0].protocol, _HasTargets):
            allows = [target in usable() for usable in self._methods("usable_targets")]
            if any(allows) and not all(allows):
                return self._among(allows).average_effect(level, by=by, data=data, **options)
        if by is not None or data is not None:
            calls = zip(methods, self._filled(data), strict=True)
            tables = [method(by=by, data=rows, **options) for method, rows in calls]
            return self._pooled_table(tables, level)
        first = methods[0](level, **options)
        protocols = (model.protocol for model in self.models)
        contrast = options.get("contrast", "difference")
        parts = [
            p.average_estimates(target, contrast) for p in protocols if isinstance(p, _HasTargets)
        ]
        table = (self._pool(parts) if parts else self._reported.estimates).table(level)
        return table if len(table) > 1 else table.iloc[0][first.index].rename(first.name)

    def event_study(self, level: float = 0.95) -> pd.DataFrame:
        """The pooled `event_study` of a `DiD`, with no simultaneous band."""
        return self._pooled_table([method() for method in self._methods("event_study")], level)

    def by_cohort(self, level: float = 0.95) -> pd.DataFrame:
        """The pooled `by_cohort` of a `DiD`."""
        return self._pooled_table([method() for method in self._methods("by_cohort")], level)

    def variance_components(self) -> pd.DataFrame:
        """Those of a `Mixed` model: the mean of each `sd` and correlation, with no interval."""
        mean = _mean_table([method() for method in self._methods("variance_components")])
        return mean.drop(columns=["conf_low", "conf_high"]).assign(variance=mean["sd"] ** 2)

    def predict_risk(self, new: Any, times: Any) -> pd.DataFrame:
        """The mean of the fits' `predict_risk`. Given the table that was imputed, each fit reads
        its filled table."""
        calls = zip(self._methods("predict_risk"), self._filled(new), strict=True)
        return _mean_table([method(rows, times) for method, rows in calls])

    def predict_survival(self, new: Any, times: Any) -> pd.DataFrame:
        """The mean of the fits' `predict_survival`, in the same way."""
        calls = zip(self._methods("predict_survival"), self._filled(new), strict=True)
        return _mean_table([method(rows, times) for method, rows in calls])

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_") or name == "models" or not hasattr(self.models[0], name):
                raise AttributeError(f"'Pooled' object has no attribute {name!r}")
            raise NoAttributeError(
                _("{name} is not pooled. Each fit has its own, as in models[0].{name}.", name=name)
            )

    def summary(self) -> Summary:
        """The pooled coefficients, their missing information, and what they assume."""
        name = _("{model} over {m} imputations", model=self._name, m=len(self.models))
        heading = title(name, self.models[0].formula)
        if not isinstance(self.models[0].protocol, Reportable):
            return Summary(heading, [])
        fit, lost = self._reported, self.missing_information().dropna()
        names = {key: coefficient.name for key, coefficient in (fit.coefficients or {}).items()}
        index = fit.estimates.index.to_series().rename(names).index
        fit, lost = replace(fit, estimates=replace(fit.estimates, index=index)), lost.rename(names)
        shown = {_("Missing information"): lost["share"].map(percent)}
        advice = []
        if (needed := 10 * int(10 * np.max(lost["share"].to_numpy(), initial=0))) > len(
            self.models
        ):
            advice.append(_("For steadier figures, impute with m={m} or more.", m=needed))
        blocks = [pd.DataFrame(shown)]
        if fit.variances:
            blocks.insert(0, pd.DataFrame({_("Estimate"): fit.variances}))
        return summary_of(fit, heading, rows_and_errors(fit), blocks, advice)


def _mean_table(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    mean = sum(tables[1:], tables[0]) / len(tables)
    return mean.reindex(columns=tables[0].columns)


def _mean_statistics(of_fits: Sequence[Mapping[str, float]], pooled: Estimates) -> dict[str, float]:
    means = pd.DataFrame([*map(dict, of_fits)]).filter(regex=_AVERAGED).mean()
    return dict(means) | pooled.covariance.statistics()

"""The estimator of a treatment that units start at different dates."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from shrinkwood.causal import arms
from shrinkwood.causal.averages import COLUMNS
from shrinkwood.causal.did.adoption import AdoptionSample, with_adoption
from shrinkwood.causal.did.aggregation import Aggregation
from shrinkwood.causal.treatment_model import TreatmentModel, TreatmentProtocol
from shrinkwood.design.frames.table import as_table
from shrinkwood.design.roles import columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.declared import fitted
from shrinkwood.inference.estimates import Estimates, Provenance, Subject, worded
from shrinkwood.inference.jackknife import TwoArmCovariance, TwoArmEstimates
from shrinkwood.inference.reported import ReportedFit
from shrinkwood.inference.simultaneous import LargestT
from shrinkwood.inference.summary import rows_and_errors, title
from shrinkwood.language import _, deferred, number
from shrinkwood.results.notes import Note
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import single_blas

BASE = -1
"""The time since the start against which all others are measured."""
_LEFT_OUT = {
    "n_always_treated": deferred("Units left out, as they are never seen untreated: {count}."),
    "n_without_base": deferred(
        "Treated units with no estimate, for lack of the period before their start or of a later"
        " one: {count}."
    ),
    "n_periods_without_controls": deferred(
        "Periods left out, as no unit is still untreated: {count}. Units that start then serve"
        " only as controls."
    ),
    "n_unmatched": deferred(
        "Comparisons of a cohort and a period left out, as the controls are too few or lack the"
        " cohort's covariates: {count}."
    ),
    "n_separated": deferred(
        "Comparisons adjusted by regression alone, as the covariates tell the cohort from its"
        " controls: {count}. They assume that the outcome's change is linear in the covariates."
    ),
}


class DiD(TreatmentModel):
    """Difference in differences, when units may start a treatment at different dates.

    Each cohort's change since the period before its start is set against that of the units not yet
    treated (Callaway and Sant'Anna 2021). This is an effect if, without treatment, they would have
    moved in parallel, and if nobody acts ahead of the start.

    Args:
        formula: "outcome ~ 1", or with covariates, given which the paths are parallel.
        treatment: a column of 0 and 1, or of two labels, that turns on at most once in each unit.
        panel: the columns (unit, time).
        cluster: a column that groups whole units, such as the state that passes a law.
        weights: a column of sampling weights.

    Attributes:
        effects_: by cohort and period: `estimate`, `std_error`, `n_treated` and `n_controls`.
        paths_: by cohort and period, the outcome's `mean` and its `n` units. Those that are never
            treated have no cohort, and those never seen untreated have the first period.
        periods_: the values of the time, in order.

    >>> import shrinkwood as sw
    >>> rows = {"town": [*"aaabbbccc"], "year": [1, 2, 3] * 3, "law": [0, 1, 1, 0, 0, 1, 0, 0, 0]}
    >>> rows["sales"] = [5, 7, 9, 3, 4, 6, 1, 2, 3]
    >>> model = sw.DiD("sales ~ 1", treatment="law", panel=("town", "year")).fit(rows)
    >>> model.event_study()["estimate"].round(2).to_dict()
    {-2: 0.0, -1: 0.0, 0: 1.0, 1: 2.0}
    """

    panel: tuple[str, str] | None = None
    cluster: str | None = None
    weights: str | None = None

    effects_: pd.DataFrame = fitted()
    paths_: pd.DataFrame = fitted()
    periods_: np.ndarray = fitted("periods")
    statistics_: dict[str, float] = fitted()
    _means_: np.ndarray = fitted("means")
    """The average, then one for each time since the start, then one for each cohort."""
    _covariance_: TwoArmCovariance = fitted("arm_df: means")

    @property
    def protocol(self) -> "DiDProtocol":
        return DiDProtocol(self)

    def _read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> AdoptionSample:
        named = self._named_roles().overridden(**roles)
        is_named = isinstance(named.treatment, str) and len(columns_named(named.panel)) == 2
        if self.formula is None or not is_named:
            raise ShrinkwoodError(
                "DiD needs a formula, the treatment's column, and those of the unit and the time,"
                ' as in DiD("y ~ 1", treatment="law", panel=("state", "year")).'
            )
        if sample_weight is not None:
            raise ShrinkwoodError(
                "sample_weight repeats rows, but a panel has one for each unit and time. Use"
                " weights."
            )
        table = as_table(X)
        sample = super()._read_training(table, y, **roles)
        if sample.design.formula.absorbed:
            raise ShrinkwoodError(
                "DiD allows for the effects of units and times by itself. Leave out the formula's"
                " bar and what follows it."
            )
        return with_adoption(sample, table, named, has_baseline=self._names_baseline)

    def _fit(self, sample: Sample) -> None:
        sample = arms.with_numeric_outcome(sample)
        if not isinstance(sample, AdoptionSample):
            raise ShrinkwoodError("DiD reads its treatment on a whole panel. Call its fit.")
        named, starts = self._named_roles(), sample.adoption.starts
        periods = sample.adoption.timeline.labels
        if not (is_switcher := (starts > 0) & (starts < len(periods))).any():
            raise ShrinkwoodError(
                "No unit is seen to start the treatment {name!r}. It must be off before a unit's"
                " start and on from then, and not mark the treated group in every period.",
                name=named.treatment,
            )
        with single_blas:
            aggregation = Aggregation(sample)
            self._check_has_effects(aggregation)
            columns = columns_named(named.cluster) if named.cluster is not None else None
            unit = columns_named(named.panel)[:1]
            self._means_, self._covariance_ = aggregation.finish(
                unit if columns is None else columns
            )
        cells = pd.DataFrame(aggregation.cells).sort_values(["start", "period"], ignore_index=True)
        names = pd.DataFrame(
            {"cohort": periods[cells["start"]], "period": periods[cells["period"]]}
        )
        self.effects_ = names.join(cells.drop(columns=["start", "period", "is_separated"]))
        self.paths_ = _paths(sample, aggregation)
        self.treatment_labels_, self.periods_ = sample.treatment_labels, periods

        is_seen, is_used = aggregation.is_seen, aggregation.is_used
        is_untreated = is_seen & (np.arange(len(periods))[:, None] < starts)
        end = np.flatnonzero(is_untreated.any(axis=1))[-1] + 1
        is_unmatched = np.isin(starts, [start for start, _period in aggregation.unmatched])
        counts = {
            "n": np.count_nonzero(is_used),
            "n_dropped": sample.n_dropped,
            "n_units": np.count_nonzero(is_used.any(axis=0)),
            "n_treated": np.count_nonzero(aggregation.is_compared),
            "n_treated_clusters": aggregation.n_clusters(aggregation.is_compared),
            "n_always_treated": np.count_nonzero(starts == 0),
            "n_without_base": np.count_nonzero(
                is_switcher & (starts < end) & ~aggregation.is_compared & ~is_unmatched
            ),
            "n_periods_without_controls": len(periods) - end,
            "n_unmatched": len(aggregation.unmatched),
            "n_separated": cells["is_separated"].sum(),
        }
        self.statistics_ = {name: float(count) for name, count in counts.items()}

    def _check_has_effects(self, aggregation: Aggregation) -> None:
        if aggregation.cells:
            return
        if aggregation.unmatched:
            raise ShrinkwoodError(
                "No cohort has enough controls like it in {columns}. Use fewer covariates, and none"
                " that names the units or the treated group.",
                columns=listed(self.design_.schema.sources()),
            )
        raise ShrinkwoodError(
            "No treated unit has a control: a unit that is still untreated after its start, and is"
            " seen both then and in the period before."
        )

    def _caveats(self) -> Iterator[Note]:
        for name, message in _LEFT_OUT.items():
            if count := int(self.statistics_[name]):
                yield Note(message, count=count)

    def _estimates(self, index: pd.Index, jacobian: np.ndarray) -> Estimates:
        return TwoArmEstimates(
            index,
            jacobian @ self._means_,
            jacobian,
            self._covariance_,
            caveats=list(self._caveats()),
            subject=Subject(self.design_.response_name, positive_class=self._positive_class),
            provenance=Provenance(self.design_, self.statistics_ | self._covariance_.statistics()),
        )

    def _average(self) -> Estimates:
        self._check_fitted()
        return self._estimates(pd.Index([self._treatment_name()]), np.eye(1, len(self._means_)))

    def _by_since(self, *, only_leads: bool = False) -> Estimates:
        self._check_fitted()
        estimated = np.unique(self.effects_["since"])
        shown = estimated[estimated < 0] if only_leads else np.union1d(estimated, [BASE])
        jacobian = np.zeros((len(shown), len(self._means_)))
        jacobian[:, 1 : 1 + len(estimated)] = shown[:, None] == estimated
        return self._estimates(pd.Index(shown, name="since"), jacobian)

    def _largest_t(self, estimates: Estimates) -> LargestT:
        """Placebos assume more than the jackknife does, so they count only if nothing else can."""
        jacobian, placebos = estimates.jacobian, self._covariance_.placebos
        has_placebos = jacobian @ [*map(len, placebos)] > 0
        left_out = has_placebos & (self.statistics_["n_treated_clusters"] > 1)
        with single_blas:
            return LargestT(
                estimates, jacobian @ self._covariance_.jackknife @ jacobian.T, left_out
            )

    def _n_treated(self, column: str, how: str) -> pd.Series:
        return self.effects_.groupby(column)["n_treated"].agg(how)

    def average_effect(self, level: float = 0.95) -> pd.Series:
        """The mean effect over the treated units' treated periods, with its test and interval.

        `std_error` is that of R's did. P-values and intervals use the jackknife over clusters or,
        with a single treated one, placebos; `attrs["notes"]` says so where it matters.
        """
        table = self._average().table(level)
        effect = pd.Series(table.iloc[0][[*COLUMNS, "p_value"]])
        effect.attrs = table.attrs
        return effect

    def event_study(self, level: float = 0.95) -> pd.DataFrame:
        """The effect by periods since the start; -1 is the base, which is 0 by construction.

        `band_low` and `band_high` hold all the effects at once, and `n_treated` counts the units
        behind each. `attrs["p_value"]` is that of `lead_test`. Of several treated clusters, a
        period that has only one is left out of the band and of that test.
        """
        estimates = self._by_since()
        table, half_widths = estimates.table(level), self._largest_t(estimates).half_widths(level)
        table["band_low"] = np.minimum(estimates.values - half_widths, table["conf_low"].values)
        table["band_high"] = np.maximum(estimates.values + half_widths, table["conf_high"].values)
        counts = self._n_treated("since", "sum")
        table["n_treated"] = counts.reindex(
            table.index, fill_value=int(self.statistics_["n_treated"])
        )
        table.attrs["p_value"] = float(self.lead_test()["p_value"])
        return table

    def lead_test(self) -> pd.Series:
        """The joint test that all effects before the start are 0, by the largest |t|.

        `df` counts them. A small `p_value` speaks against parallel paths; a large one is no proof.
        """
        return self._largest_t(self._by_since(only_leads=True)).test()

    def by_cohort(self, level: float = 0.95) -> pd.DataFrame:
        """The mean effect after the start, for the units that start in each period."""
        self._check_fitted()
        cohorts = pd.Index(self.effects_["cohort"].unique(), name="cohort")
        table = self._estimates(cohorts, np.eye(len(self._means_))[-len(cohorts) :]).table(level)
        table["n_treated"] = self._n_treated("cohort", "max")
        return table

    def fit_stats(self) -> pd.Series:
        """The rows, units and clusters that the comparisons use, and what they leave out."""
        self._check_fitted()
        return pd.Series(self.statistics_ | self._covariance_.statistics(), dtype=float)

    def _reported(self) -> ReportedFit:
        average = self._average()
        (coefficient,) = self._arm_coefficients().values()
        return ReportedFit(
            method=_("DiD"),
            estimates=average,
            statistics=self.fit_stats(),
            design=self.design_,
            weights=self.weights,
            coefficients={self._treatment_name(): coefficient},
            details={_("Treated units"): self.statistics_["n_treated"]},
        )

    def summary(self) -> Summary:
        """The average effect, the event study and the cohorts, with what they rest on."""
        fit, events, cohorts = self._reported(), self.event_study(), self.by_cohort()
        baseline, arm = self.treatment_labels_ or []
        opening = _(
            "Effect on {outcome} of {name} = {arm} against {baseline}, in {n_treated} treated units"
            " of {n_units}. The controls are the units not yet treated.",
            outcome=self._outcome_name(),
            name=fit.estimates.index[0],
            arm=arm,
            baseline=baseline,
            n_treated=number(fit.statistics["n_treated"]),
            n_units=number(fit.statistics["n_units"]),
        )
        shown, average = [*COLUMNS, "p_value"], fit.estimates.table()
        notes = (
            note for table in (average, events, cohorts) for note in table.attrs.get("notes", ())
        )
        blocks = [
            "\n".join([opening, *rows_and_errors(fit)]),
            average[shown].set_axis([_("average effect")]),
            _("By periods since the start:"),
            events.drop(index=BASE)[[*shown, "n_treated"]],
            leads_in_words(events.attrs["p_value"]),
            _("By cohort:"),
            cohorts[[*shown, "n_treated"]],
            "\n".join(worded(_merged(notes))),
        ]
        return Summary(title(_("Difference in differences"), self.formula), blocks)

    def _predict(self, sample: Sample) -> NoReturn:
        raise ShrinkwoodError(
            "DiD estimates a treatment's effects, and predicts nothing. See average_effect(),"
            " event_study() and by_cohort()."
        )

    def _interval_sample(self, sample: Sample, level: float, kind: str = "confidence") -> NoReturn:
        self._predict(sample)

    def _check_state(self) -> None:
        super()._check_state()
        if len(self._means_) != 1 + self.effects_[["since", "cohort"]].nunique().sum():
            raise ValueError("its averages do not match its cohorts and periods")


class DiDProtocol(TreatmentProtocol[DiD]):
    def read_panel(self, data: Any) -> AdoptionSample:
        return self._model._read_training(data)


def leads_in_words(p: float) -> str:
    if np.isnan(p):
        return _("No period before the start can test whether the paths were parallel.")
    return _(
        "Joint test that all effects before the start are zero: {p}.", p=p_value_text(p, named=True)
    )


def _merged(notes: Iterator[Note]) -> list[Note]:
    """Each message once, about all of its rows."""
    merged: dict[str, Note] = {}
    for note in notes:
        terms = merged[note.message].terms if note.message in merged else []
        merged[note.message] = Note(note.message, [*terms, *note.terms], **note.values)
    return list(merged.values())


def _paths(sample: AdoptionSample, aggregation: Aggregation) -> pd.DataFrame:
    periods = sample.adoption.timeline.labels
    starts, firsts = np.unique(sample.adoption.starts, return_index=True)
    weights = aggregation.is_seen if aggregation.weights is None else aggregation.weights
    counts, totals, sums = (
        np.add.reduceat(values, firsts, axis=1, dtype=float).T
        for values in (aggregation.is_seen, weights, weights * aggregation.outcomes)
    )
    cohort, period = np.nonzero(counts)
    columns = {
        "cohort": np.append(periods, np.nan)[starts[cohort]],
        "period": periods[period],
        "mean": sums[cohort, period] / totals[cohort, period],
        "n": counts[cohort, period].astype(np.int64),
    }
    return pd.DataFrame(columns)

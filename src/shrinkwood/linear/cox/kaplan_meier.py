"""Survival curves by group, with their medians and the log-rank test."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.design.frames.table import is_dask, label
from shrinkwood.design.intake import training_sample
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number
from shrinkwood.estimator.risk_scores import as_times
from shrinkwood.families.cox import events_of
from shrinkwood.inference.summary import line_of_test, p_value, rows_used, title
from shrinkwood.inference.wald import critical_value
from shrinkwood.language import _, localised, number
from shrinkwood.numerics.censored import KaplanMeierCurve, product_limit
from shrinkwood.numerics.risk_sets import time_ranks
from shrinkwood.results.summary import Summary

_MOST_GROUPS = 100
_ESTIMATES = ["survival", "std_error", "conf_low", "conf_high"]


class SurvivalCurves(pd.DataFrame):
    """A row per `group` and distinct `time`, and per `stratum` if there are any.

    The other columns are `n_at_risk`, `n_events`, `n_censored`, `survival`, `std_error`,
    `conf_low` and `conf_high`. A selection of it is a plain DataFrame.
    """

    def each_curve(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """The name and the rows of each curve."""
        for key, rows in self.groupby([c for c in ("group", "stratum") if c in self], sort=False):
            yield ", ".join(map(str, key)), rows

    def medians(self) -> pd.DataFrame:
        """By curve: `n`, `n_events`, and the `median` time with its bounds; NaN if not reached."""
        sources = {"median": "survival", "conf_low": "conf_low", "conf_high": "conf_high"}
        by_curve = {
            name: {"n": rows["n_at_risk"].iloc[0], "n_events": rows["n_events"].sum()}
            | {key: _half_time(rows["time"], rows[column]) for key, column in sources.items()}
            for name, rows in self.each_curve()
        }
        return pd.DataFrame.from_dict(by_curve, "index").rename_axis("group")

    def survival_at(self, times: Any) -> pd.DataFrame:
        """By curve and time: `n_at_risk` and the estimates, unknown once nobody is followed."""
        times, by_curve = as_times(times), {}
        for name, rows in self.each_curve():
            steps = np.vstack([[1.0, 0.0, 1.0, 1.0], rows[_ESTIMATES]])
            values = steps[np.searchsorted(rows["time"], times, side="right")]
            at_risk = _at_risk(rows["n_at_risk"], rows["time"], times)
            values[(at_risk == 0) & (values[:, 0] > 0)] = np.nan
            by_curve[name] = pd.DataFrame(values, times, _ESTIMATES)
            by_curve[name].insert(0, "n_at_risk", at_risk)
        return pd.concat(by_curve, names=["group", "time"])

    def log_rank(self) -> pd.Series:
        """The test that the groups of a stratum share one curve: `chi2`, `df`, `p_value`."""
        if self["group"].nunique() < 2:
            raise ShrinkwoodError(
                "The log-rank test compares groups. Name one on the right of ~, as in"
                " 'Surv(time, event) ~ arm'."
            )
        excess, variance = self._excess_events()
        scales = np.sqrt(np.where(variance.diagonal() > 0, variance.diagonal(), 1.0))
        values, axes = np.linalg.eigh(variance / np.outer(scales, scales))
        kept = values > 1e-9
        chi2 = (
            np.sum((excess / scales @ axes[:, kept]) ** 2 / values[kept]) if kept.any() else np.nan
        )
        df = kept.sum()
        return pd.Series({"chi2": chi2, "df": df, "p_value": special.chdtrc(df, chi2)}, dtype=float)

    def _excess_events(self) -> tuple[np.ndarray, np.ndarray]:
        """By group, the events beyond those expected, and their hypergeometric covariance."""
        group, names = pd.factorize(self["group"])
        stratum = pd.factorize(self["stratum"])[0] if "stratum" in self else np.zeros_like(group)
        time, risk, failed = (self[c].to_numpy() for c in ("time", "n_at_risk", "n_events"))
        excess, variance = np.bincount(group, failed), np.zeros((len(names),) * 2)
        for rows in np.split(
            np.argsort(stratum, kind="stable"), np.bincount(stratum).cumsum()[:-1]
        ):
            failing = rows[failed[rows] > 0]
            times, place = np.unique(time[failing], return_inverse=True)
            events, at_risk = (
                np.bincount(place, failed[failing]),
                np.zeros((len(names), len(times))),
            )
            for k in np.unique(group[rows]):
                in_group = rows[group[rows] == k]
                at_risk[k] = _at_risk(risk[in_group], time[in_group], times)
            size = at_risk.sum(axis=0)
            shares, spread = at_risk / size, events * (size - events) / np.maximum(size - 1, 1)
            excess -= shares @ events
            variance += np.diag(shares @ spread) - (shares * spread) @ shares.T
        return excess, variance

    def summary(self) -> Summary:
        """The medians and the log-rank test."""
        about, medians = self.attrs, self.medians()
        opening = _("Event: {event}.", event=about["event"])
        opening += "\n" + rows_used(medians["n"].sum(), about["n_dropped"])
        shown = pd.DataFrame({_("Rows"): medians["n"], _("Events"): medians["n_events"]})
        tail = 50 * (1 - about["level"])
        headers = {
            "median": _("Median"),
            "conf_low": _("{number}%", number=localised(f"{tail:g}")),
            "conf_high": _("{number}%", number=localised(f"{100 - tail:g}")),
        }
        for column, header in headers.items():
            shown[header] = [number(value, 4) or _("not reached") for value in medians[column]]
        closing = ""
        if self["group"].nunique() > 1:
            test = self.log_rank()
            name = _("Stratified log-rank test") if "stratum" in self else _("Log-rank test")
            closing = line_of_test(name, test["chi2"], test["df"], p_value(test["p_value"]))
        return Summary(title(_("Kaplan-Meier curves"), about["formula"]), [opening, shown, closing])


def _at_risk(counts: Any, counted_at: Any, times: np.ndarray) -> np.ndarray:
    return np.append(counts, 0)[np.searchsorted(counted_at, times)]


def _half_time(times: pd.Series, curve: pd.Series) -> float:
    """When the curve falls to a half; the middle of a step that is exactly there, as in R."""
    reached, passed = times[curve < 0.5 + 1e-8], times[curve < 0.5 - 1e-8]
    if reached.empty:
        return np.nan
    return float(reached.iloc[0] + (passed if len(passed) else reached).iloc[0]) / 2


def kaplan_meier(
    formula: str, data: Any, *, level: float = 0.95, interval: str = "log"
) -> SurvivalCurves:
    """The share still without an event at each time, by group, as R's survfit.

    The table also has `summary()`, `medians()`, `log_rank()` and `survival_at(times)`, and
    `plot.survival` draws it.

    Args:
        formula: "Surv(time, event) ~ 1", or with the columns that make the groups on the right.
            With "+ strata(g)", the log-rank test compares groups within each level of g.
        interval: the scale of Greenwood's intervals: "log", "log-log" or "plain".

    >>> import shrinkwood as sw
    >>> curves = sw.kaplan_meier("Surv(week, arrest) ~ fin", sw.datasets.load("recidivism"))
    >>> curves.survival_at(52)["survival"].round(3).tolist()
    [0.694, 0.778]
    >>> curves.log_rank().round(3).to_dict()
    {'chi2': 3.838, 'df': 1.0, 'p_value': 0.05}
    """
    check_number("level", level, 0, 1, strict=True)
    check_choice("interval", interval, ("log", "log-log", "plain"))
    if not isinstance(formula, str) or is_dask(data):
        raise ShrinkwoodError(
            "kaplan_meier takes a formula and then a table in memory, as in"
            " kaplan_meier('Surv(time, event) ~ arm', data)."
        )
    sample = training_sample(formula, data, task="survival")
    design, (groups, names) = sample.design, _groups(sample)
    design.formula.check_taken_by(
        "kaplan_meier", smooths=False, absorbs=False, takes_instruments=False, takes_strata=True
    )
    times, ranks = time_ranks(sample.y)
    strata, stratum = design.stratum_labels, sample.cox_strata
    cells = pd.Series(groups * len(strata) + (0 if stratum is None else stratum))
    parts = []
    for cell, rows in sorted(cells.groupby(cells).indices.items()):
        curve = product_limit(times[ranks[rows]], events_of(sample)[rows])
        named = {"group": names[cell // len(strata)]}
        named |= {} if stratum is None else {"stratum": strata[cell % len(strata)]}
        labels = {key: np.full(len(curve.times), name, object) for key, name in named.items()}
        parts.append(labels | _columns(curve, level, interval))
    curves = SurvivalCurves(
        {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    )
    curves.attrs = {
        "formula": formula,
        "time": design.time_name,
        "event": design.event_condition,
        "level": level,
        "n_dropped": sample.n_dropped,
    }
    return curves


def _groups(sample: Sample) -> tuple[np.ndarray, list[str]]:
    """Each row's combination of the values on the right of ~, and the name of each."""
    design = sample.design
    levels, codes, names = design.schema.levels, np.zeros(sample.n, np.intp), [""]
    if design.has_offset:
        raise ShrinkwoodError("kaplan_meier cannot use an offset. Leave offset() out.")
    for name in dict.fromkeys(name for term in design.formula.terms for name in term):
        if name in levels:
            variable_codes, values = sample.columns.codes[name], levels[name]
        elif name in design.names:
            numbers, variable_codes = np.unique(
                sample.dense()[:, design.names.index(name)], return_inverse=True
            )
            values = [label(value) for value in numbers]
        else:
            raise ShrinkwoodError(
                "{name!r} does not make groups. List columns with +, as in '~ arm + sex'.",
                name=name,
            )
        cells, codes = np.unique(codes * len(values) + variable_codes, return_inverse=True)
        if len(cells) > _MOST_GROUPS:
            raise ShrinkwoodError(
                "With {name!r} there are {count:,} groups; the limit is {most_groups}. Cut a"
                " number into classes, as in cut(age, 3), or use Cox.",
                name=name,
                count=len(cells),
                most_groups=_MOST_GROUPS,
            )
        pairs = zip(*np.divmod(cells, len(values)), strict=True)
        names = [f"{names[old]}, {name}={values[new]}".removeprefix(", ") for old, new in pairs]
    return codes, [name or "all" for name in names]


def _columns(curve: KaplanMeierCurve, level: float, interval: str) -> dict[str, Any]:
    survival = curve.survival
    log_std_error = np.where(survival > 0, np.sqrt(curve.log_variance()), np.nan)
    margins = np.outer([-1, 1], critical_value(level) * log_std_error)
    with np.errstate(all="ignore"):
        if interval == "log-log":
            bounds = survival ** np.exp(margins / np.log(survival))
        else:
            bounds = survival * (np.exp(margins) if interval == "log" else 1 + margins)
    low, high = np.clip(bounds, 0, 1)
    counts = {"n_at_risk": curve.at_risk, "n_events": curve.events, "n_censored": curve.censored}
    return {
        "time": curve.times,
        **{name: values.astype(np.int64) for name, values in counts.items()},
        **dict(zip(_ESTIMATES, (survival, survival * log_std_error, low, high), strict=True)),
    }

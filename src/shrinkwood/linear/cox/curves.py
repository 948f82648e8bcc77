"""The table that `kaplan_meier` returns, and what is read from it."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.design.design import Design
from shrinkwood.design.new_levels import MissingResultWarning, user_level
from shrinkwood.design.new_rows import new_sample
from shrinkwood.errors import ShrinkwoodError, check_number, listed
from shrinkwood.estimator.risk_scores import as_times
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.estimates import Estimates
from shrinkwood.inference.summary import bound_headers, line_of_test, p_value, rows_used, title
from shrinkwood.inference.wald import critical_value
from shrinkwood.language import _, number
from shrinkwood.linear.cox.curve_groups import curve_groups
from shrinkwood.numerics.censored import KaplanMeierCurve, curve_of_counts
from shrinkwood.numerics.grouping import group_rows
from shrinkwood.results.summary import Summary

_UNCERTAINTY = ["std_error", "conf_low", "conf_high"]


def with_interval(
    name: str,
    share: np.ndarray,
    std_error: np.ndarray,
    level: float,
    interval: str,
    df: float | None = None,
) -> dict[str, np.ndarray]:
    """The columns of a survival or of a risk, with its bounds on the scale `interval`."""
    with np.errstate(all="ignore"):
        margins = np.outer([-1, 1], critical_value(level, df) * std_error / share)
        if interval == "log-log":
            bounds = share ** np.exp(margins / np.log(share))
        else:
            bounds = share * (np.exp(margins) if interval == "log" else 1 + margins)
    low, high = np.where(std_error == 0, share, np.clip(bounds, 0, 1))
    return {name: share, "std_error": std_error, "conf_low": low, "conf_high": high}


class SurvivalCurves(pd.DataFrame):
    """A row per `group` and distinct `time`, and per `stratum` if there are any.

    The other columns are `n_at_risk`, `n_events`, `n_censored`, `survival`, `std_error`,
    `conf_low` and `conf_high`. With competing risks, there is a curve for each `cause`, which has
    `n_competing`, and `risk` in the place of `survival`. A selection of it is a plain DataFrame.
    """

    _metadata: ClassVar[list[str]] = ["_design", "_entries"]
    _design: Design
    _entries: dict[tuple[str, ...], np.ndarray]
    """By group and any stratum, the sorted starts of the rows that enter late."""

    @classmethod
    def of(
        cls, columns: dict[str, Any], design: Design, entries: dict[tuple[str, ...], np.ndarray]
    ) -> "SurvivalCurves":
        """How `kaplan_meier` makes them, with the design and the late entries behind them."""
        curves = cls(columns)
        curves._design, curves._entries = design, entries
        return curves

    @property
    def _keys(self) -> list[str]:
        return [name for name in ("group", "stratum") if name in self]

    def each_curve(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """The name and the rows of each curve."""
        return ((name, self.iloc[rows]) for name, rows in self._positions())

    def _positions(self) -> Iterator[tuple[str, np.ndarray]]:
        statuses, keys = self._design.statuses, self[self._keys].to_numpy()
        has_causes = "cause" in self and self["cause"].nunique() > 1
        curves = self.groupby(self._keys + ["cause"] * has_causes, sort=False).ngroup()
        for rows in group_rows(curves.to_numpy()):
            name = ", ".join(keys[rows[0]])
            if statuses and has_causes:
                cause = self["cause"].iloc[rows[0]]
                name = f"{name}, {statuses.column}={cause}".removeprefix("all, ")
            yield name, rows

    def _of_event(self) -> pd.DataFrame:
        """The curves of the cause of interest."""
        if "cause" not in self or not self._design.statuses:
            return self
        self._design.statuses.check_cause_chosen()
        return self[self["cause"] == self._design.event]

    def medians(self) -> pd.DataFrame:
        """By curve: `n`, `n_events`, and the `median` time with its bounds; NaN if not reached."""
        if "risk" in self:
            curves = 1 - self[["risk", "conf_high", "conf_low"]].to_numpy()
        else:
            curves = self[["survival", "conf_low", "conf_high"]].to_numpy()
        counts = np.c_[_any_events(self) + self["n_censored"], self["n_events"]]
        times, by_curve = self["time"].to_numpy(), {}
        for name, rows in self._positions():
            halves = [_half_time(times[rows], curve) for curve in curves[rows].T]
            by_curve[name] = [*counts[rows].sum(axis=0), *halves]
        columns = ["n", "n_events", "median", "conf_low", "conf_high"]
        return pd.DataFrame.from_dict(by_curve, "index", columns=columns).rename_axis("group")

    def survival_at(self, times: Any) -> pd.DataFrame:
        """By curve and time: `n_at_risk` and the estimates, unknown once nobody is followed."""
        if "survival" not in self:
            raise ShrinkwoodError(
                "With competing risks, the curves are those of risks. Use risk_at(times)."
            )
        by_curve = {name: self._at(rows, "survival", times) for name, rows in self.each_curve()}
        return pd.concat(by_curve, names=["group", "time"])

    def risk_at(self, times: Any) -> pd.DataFrame:
        """As `survival_at`, for the `risk` of the event, which allows for any competing ones."""
        by_curve = {name: self._risk_at(rows, times) for name, rows in self.each_curve()}
        return pd.concat(by_curve, names=["group", "time"])

    def _risk_at(self, rows: pd.DataFrame, times: Any) -> pd.DataFrame:
        if statuses := self._design.statuses:
            statuses.check_censoring_known()
        if "n_competing" not in rows:
            flipped = {"risk": "survival", "conf_low": "conf_high", "conf_high": "conf_low"}
            rows = rows.assign(**{new: 1 - rows[old] for new, old in flipped.items()})
        elif "risk" not in rows:
            curve = _counted(rows, rows["n_events"] + rows["n_competing"])
            risk, variance = curve.incidence(rows["n_events"].to_numpy())
            level, interval = self.attrs["level"], self.attrs["interval"]
            rows = rows.assign(**with_interval("risk", risk, np.sqrt(variance), level, interval))
        return self._at(rows, "risk", times)

    def _at(self, rows: pd.DataFrame, name: str, times: Any) -> pd.DataFrame:
        times, columns, first = as_times(times), [name, *_UNCERTAINTY], float(name == "survival")
        steps = np.vstack([[first, 0.0, first, first], rows[columns]])
        values = steps[np.searchsorted(rows["time"], times, side="right")]
        values[times > _known_until(rows)] = np.nan
        table = pd.DataFrame(values, times, columns)
        key = tuple(rows[self._keys].iloc[0])
        table.insert(0, "n_at_risk", self._at_risk(key, rows["n_at_risk"], rows["time"], times))
        return table

    def _at_risk(
        self, key: tuple[str, ...], counts: Any, counted_at: Any, times: np.ndarray
    ) -> np.ndarray:
        """At any times, from the `counts` at those of a curve."""
        entries = self._entries.get(key, np.empty(0))
        to_come, still_to_come = (
            len(entries) - np.searchsorted(entries, when) for when in (counted_at, times)
        )
        return np.append(counts + to_come, 0)[np.searchsorted(counted_at, times)] - still_to_come

    def predict_risk(self, new: Any, times: Any) -> pd.DataFrame:
        """The `risk` of each row's group: a row per row, a column per time.

        It is missing for a group that has no curve, and once nobody in it is followed.
        """
        times, sample = as_times(times), new_sample(self._design, new, model_name="kaplan_meier")
        curves = dict(iter(self._of_event().groupby(self._keys)))
        risks, n_answered = np.full((sample.n_table, len(times)), np.nan), 0
        for key, members in curve_groups(sample).items():
            if key in curves:
                risks[sample.rows[members]] = self._risk_at(curves[key], times)["risk"]
                n_answered += len(members)
        if n_answered < sample.n_table:
            warnings.warn(
                _(
                    "{count:,} of {n_table:,} rows get a missing result: their group has no curve.",
                    count=sample.n_table - n_answered,
                    n_table=sample.n_table,
                ),
                MissingResultWarning,
                stacklevel=user_level(),
            )
        table = pd.DataFrame(risks, sample.index, pd.Index(times, name="time"))
        table.attrs["kind"] = "risk"
        return table

    def _common_horizon(self) -> float:
        """The last time up to which every curve is known."""
        last = min(_known_until(rows) for _name, rows in self.each_curve())
        return float(min(last, self["time"].max()))

    def restricted_mean(self, horizon: float | None = None) -> pd.DataFrame:
        """The mean time without an event up to the horizon, which is the area under each curve.

        The last rows give each group's difference from the first of its stratum, with its test.
        The horizon is by default the last time at which all the groups are followed. With
        competing risks, it is the time without an event of any cause.

        >>> import shrinkwood as sw
        >>> curves = sw.kaplan_meier("Surv(week, arrest) ~ fin", sw.datasets.load("recidivism"))
        >>> curves.restricted_mean(52)["estimate"].round(2).to_dict()
        {'fin=0': 44.83, 'fin=1': 46.88, 'fin=1 - fin=0': 2.04}
        """
        check_number("horizon", horizon, 0, strict=True, optional=True)
        horizon = self._common_horizon() if horizon is None else horizon
        names, firsts, pairs = [], dict[tuple[str, ...], int](), []
        for k, (key, rows) in enumerate(self._of_any_event()):
            if horizon > _known_until(rows):
                raise ShrinkwoodError(
                    "In {group}, nobody is followed beyond {last:g}. Choose a horizon of at most"
                    " {horizon:g}.",
                    group=", ".join(key),
                    last=_known_until(rows),
                    horizon=self._common_horizon(),
                )
            names.append(", ".join(key))
            if (first := firsts.setdefault(key[1:], k)) != k:
                pairs.append((k, first))
        (values, covariance), unit = self._restricted_means(horizon), np.eye(len(names))
        contrasts = np.array([*unit, *(unit[a] - unit[b] for a, b in pairs)])
        index = pd.Index([*names, *(f"{names[a]} - {names[b]}" for a, b in pairs)], name="group")
        estimates = Estimates(index, contrasts @ values, contrasts, covariance)
        table = estimates.table(self.attrs["level"])
        table.loc[names, ["statistic", "p_value"]] = np.nan  # that a mean time is 0
        table.columns.name, table.attrs["horizon"] = f"up to {horizon:g}", horizon
        return table

    def _of_any_event(self) -> Any:
        """The key and the rows of one curve of each group."""
        one_cause = self[self["cause"] == self["cause"].iloc[0]] if "cause" in self else self
        return one_cause.groupby(self._keys, sort=False)

    def _restricted_means(self, horizon: float) -> tuple[np.ndarray, Covariance]:
        curves = (_counted(rows, _any_events(rows)) for _key, rows in self._of_any_event())
        means, variances = np.transpose([curve.restricted_mean(horizon) for curve in curves])
        return means, Covariance(matrix=np.diag(variances))

    def log_rank(self) -> pd.Series:
        """The test that the groups of a stratum share one hazard: `chi2`, `df`, `p_value`.

        With competing risks, it is that of the cause of interest.
        """
        if self["group"].nunique() < 2:
            raise ShrinkwoodError(
                "The log-rank test compares groups. Name one on the right of ~, as in"
                " 'Surv(time, event) ~ arm'."
            )
        return pd.Series(self._log_rank_test(), ["chi2", "df", "p_value"], float)

    def _log_rank_test(self) -> tuple[float, int, float]:
        excess, variance = self._excess_events(self._of_event())
        scales = np.sqrt(np.where(variance.diagonal() > 0, variance.diagonal(), 1.0))
        values, axes = np.linalg.eigh(variance / np.outer(scales, scales))
        kept = values > 1e-9
        chi2 = (
            np.sum((excess / scales @ axes[:, kept]) ** 2 / values[kept]) if kept.any() else np.nan
        )
        return chi2, kept.sum(), special.chdtrc(kept.sum(), chi2)

    def _excess_events(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """By group, the events beyond those expected, and their hypergeometric covariance."""
        (group, names), keys = pd.factorize(table["group"]), table[self._keys].to_numpy()
        stratum = pd.factorize(table["stratum"])[0] if "stratum" in table else np.zeros_like(group)
        time, risk, failed = (table[c].to_numpy() for c in ("time", "n_at_risk", "n_events"))
        excess, variance = np.bincount(group, failed), np.zeros((len(names),) * 2)
        for rows in group_rows(stratum):
            failing = rows[failed[rows] > 0]
            times, place = np.unique(time[failing], return_inverse=True)
            events, at_risk = (
                np.bincount(place, failed[failing]),
                np.zeros((len(names), len(times))),
            )
            for k in np.unique(group[rows]):
                curve = rows[group[rows] == k]
                at_risk[k] = self._at_risk(tuple(keys[curve[0]]), risk[curve], time[curve], times)
            size = at_risk.sum(axis=0)
            shares, spread = at_risk / size, events * (size - events) / np.maximum(size - 1, 1)
            excess -= shares @ events
            variance += np.diag(shares @ spread) - (shares * spread) @ shares.T
        return excess, variance

    def _about_rows(self) -> list[str]:
        return []

    def summary(self) -> Summary:
        """The medians or, with competing risks, the last risks; and the log-rank test."""
        about, medians, statuses = self.attrs, self.medians(), self._design.statuses
        n_causes = self["cause"].nunique() if "cause" in self else 1
        opening = [
            rows_used(medians["n"].sum() // n_causes, about["n_dropped"]),
            *self._about_rows(),
        ]
        if n_causes == 1:
            opening.insert(0, _("Event: {event}.", event=about["event"]))
        shown = pd.DataFrame({_("Rows"): medians["n"], _("Events"): medians["n_events"]})
        name, table, headers = _("Kaplan-Meier curves"), medians, {"median": _("Median")}
        if "risk" in self:
            name, horizon = _("Cumulative incidence (Aalen-Johansen)"), self._common_horizon()
            table = self.risk_at(horizon)
            headers = {"risk": _("Risk by {horizon}", horizon=number(horizon, 4))}
        for column, header in (headers | bound_headers(about["level"])).items():
            shown[header] = [number(value, 4) or _("not reached") for value in table[column]]
        closing = []
        if self["group"].nunique() > 1 and about["event"]:
            test = self.log_rank()
            label = _("Stratified log-rank test") if "stratum" in self else _("Log-rank test")
            if "risk" in self:
                label += _(" of the hazard of {event}", event=about["event"])
            closing.append(line_of_test(label, test["chi2"], test["df"], p_value(test["p_value"])))
        if statuses and statuses.others and "survival" in self:
            closing.append(
                _(
                    "Every other value of {name!r} ({levels}) counts as censored. If one is a"
                    " competing event, 1 minus a curve overstates the risk: use risk_at(times).",
                    name=statuses.column,
                    levels=listed(statuses.others),
                )
            )
        blocks = ["\n".join(opening), shown, "\n".join(closing)]
        return Summary(title(name, about["formula"]), blocks)


def _any_events(rows: pd.DataFrame) -> pd.Series:
    """Those that `n_censored` does not count."""
    return rows["n_events"] + (rows.get("n_competing", 0) if "risk" in rows else 0)


def _counted(rows: pd.DataFrame, events: pd.Series) -> KaplanMeierCurve:
    columns = rows["time"], rows["n_at_risk"], events, rows["n_censored"]
    return curve_of_counts(*(column.to_numpy(float) for column in columns))


def _known_until(rows: pd.DataFrame) -> float:
    """The last time of a curve; it is known for ever once nobody is left without an event."""
    is_over = (_any_events(rows) >= rows["n_at_risk"]).any()
    return np.inf if is_over else float(rows["time"].iloc[-1])


def _half_time(times: np.ndarray, curve: np.ndarray) -> float:
    """When the curve falls to a half; the middle of a step that is exactly there, as in R."""
    reached, passed = times[curve < 0.5 + 1e-8], times[curve < 0.5 - 1e-8]
    if not len(reached):
        return np.nan
    return float(reached[0] + (passed if len(passed) else reached)[0]) / 2

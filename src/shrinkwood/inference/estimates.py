"""Named values with their covariance: coefficients, marginal effects, treatment effects."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.new_levels import user_level
from shrinkwood.errors import ShrinkwoodError, check_number
from shrinkwood.inference.anderson_rubin import AndersonRubin
from shrinkwood.inference.covariance import FILLED_GAPS, Covariance
from shrinkwood.inference.restrictions import names_of_rows, read_restrictions
from shrinkwood.inference.wald import DegreesOfFreedom, as_ratios, coefficient_table, wald_test
from shrinkwood.language import _, deferred
from shrinkwood.results.notes import Note

_INTERVAL = ["conf_low", "conf_high"]
_ANY_NUMBER = -np.inf, np.inf
CONTRASTS = ("difference", "ratio")
LOG_SCALE = Note(
    deferred("These are ratios. Standard errors and tests are those of their logarithms.")
)


class WeaklyInstrumented(NamedTuple):
    """A coefficient, as a contrast, whose Wald test does not hold; with any test that does."""

    contrast: np.ndarray
    test: AndersonRubin | None

    def multiples(self, jacobian: np.ndarray) -> np.ndarray:
        """For each row, the multiple of this coefficient that it is; 0 if it is none."""
        times = jacobian @ self.contrast / (self.contrast @ self.contrast)
        distances = np.linalg.norm(jacobian - np.outer(times, self.contrast), axis=1)
        return times * (distances < 1e-9 * np.abs(times) * np.linalg.norm(self.contrast))


class Subject(NamedTuple):
    """The classes or the event that estimates speak of. Users read them in a table's `attrs`."""

    response: str | None = None
    baseline_class: Any = None
    positive_class: Any = None
    event: str | None = None


class Provenance(NamedTuple):
    """What a paper's table says of the fit behind some estimates, as a `ReportedFit` would."""

    design: Design
    statistics: Mapping[str, float]
    ratio_name: str | None = None


@dataclass(frozen=True, eq=False)
class Estimates:
    """`values` are NaN where they are not estimable.

    Attributes:
        jacobian: their derivative in the parameters of `covariance`, a row each.
        further_errors: their loadings on errors of variance 1 that are independent of those
            parameters and of each other.
        df: each one's degrees of freedom, if it rests on a part of the rows alone.
        caveats: what the estimator says of them.
        subject, caption: what they are of, and the name of their table's columns.
        are_log_ratios: tables show them exponentiated, and restrictions speak of the ratios.
        has_null: whether a test against zero means anything, as it does not for a mean.
        support: the least and the greatest possible value, at which intervals stop.
    """

    index: pd.Index
    values: np.ndarray
    jacobian: np.ndarray
    covariance: Covariance
    further_errors: np.ndarray | None = None
    df: np.ndarray | None = None
    weak: Sequence[WeaklyInstrumented] = ()
    caveats: Sequence[Note] = ()
    subject: Subject = field(default_factory=Subject)
    caption: str | None = None
    are_log_ratios: bool = False
    has_null: bool = True
    support: tuple[float, float] = _ANY_NUMBER
    provenance: Provenance | None = None

    def transformed(self, values: np.ndarray, gradient: np.ndarray, index: pd.Index) -> "Estimates":
        """Functions of these estimates, by the delta method: `gradient` has a row for each."""
        further = self.further_errors
        return replace(
            self,
            index=index,
            values=values,
            support=_ANY_NUMBER,
            jacobian=gradient @ np.nan_to_num(self.jacobian),
            further_errors=None if further is None else gradient @ np.nan_to_num(further),
            df=None if self.df is None else np.where(gradient, self.df, np.inf).min(axis=1),
        )

    def as_logs_of(self, ratio_name: str | None) -> "Estimates":
        """A fit's coefficients, whose exponentials a paper's table may show under that name."""
        provenance = self.provenance and self.provenance._replace(ratio_name=ratio_name)
        return replace(self, provenance=provenance)

    def _with_further(self, errors: np.ndarray) -> np.ndarray:
        if self.further_errors is not None:
            errors = np.hypot(errors, np.linalg.norm(self.further_errors, axis=1))
        return np.where(np.isnan(self.values) | self.covariance.rests_on_fills, np.nan, errors)

    @cached_property
    def errors(self) -> np.ndarray:
        return self._with_further(self.covariance.errors(self.jacobian))

    @cached_property
    def test_errors(self) -> tuple[np.ndarray, DegreesOfFreedom]:
        """The errors that tests and intervals rest on, and their degrees of freedom."""
        errors, df = self.covariance.test_errors(self.jacobian)
        return self._with_further(errors), df if self.df is None else self.df

    def assumptions(self) -> list[Note]:
        """The notes that still hold when they are pooled with others."""
        return [*self.caveats]

    def notes(self) -> list[Note]:
        """All that qualifies them, which every rendering shows."""
        notes = [*self.covariance.notes(), *self.assumptions()]
        if len(untested := self.index[np.isnan(self.test_errors[0]) & ~np.isnan(self.errors)]):
            message = deferred(
                "No p-value or interval for {terms}: one cluster alone carries each, so nothing"
                " shows how it would vary from one cluster to another."
            )
            notes.append(Note(message, untested))
        return notes

    def _against(self, null: float, level: float) -> pd.DataFrame:
        """The table, with the tests that each value is `null`."""
        test_errors, df = self.test_errors
        table = coefficient_table(
            self.values, self.errors, self.index, level, df, test_errors, null
        )
        for weak in () if self.covariance.rests_on_fills else self.weak:
            times = weak.multiples(self.jacobian)
            for row in np.flatnonzero((times != 0) & ~np.isnan(self.values)):
                p_value, bounds = np.nan, [np.nan, np.nan]
                if weak.test is not None:
                    p_value = weak.test.p_value(null / times[row])
                    bounds = sorted(times[row] * np.array(weak.test.bounds(level)))
                table.iloc[row, table.columns.get_indexer(["p_value", *_INTERVAL])] = [
                    p_value,
                    *bounds,
                ]
        return table

    def table(self, level: float = 0.95, *, exponentiate: bool = False) -> "EstimatesTable":
        """With `exponentiate`, estimates and bounds are ratios, but not errors and tests."""
        plain = self._against(0.0, level)
        if self.support != _ANY_NUMBER:
            plain[_INTERVAL] = plain[_INTERVAL].clip(*self.support)
        plain = plain if self.has_null else plain.drop(columns=["statistic", "p_value"])
        shown = replace(self, are_log_ratios=True) if exponentiate else self
        table = EstimatesTable(as_ratios(plain) if shown.are_log_ratios else plain)
        table.estimates, table.columns.name = shown, self.caption
        subject = {
            name: value for name, value in self.subject._asdict().items() if value is not None
        }
        table.attrs = {"se": self.covariance.kind, "level": level, **subject}
        if shown.are_log_ratios:
            table.attrs["are_ratios"] = True
        if notes := self.notes():
            table.attrs["notes"] = notes
        return table

    def vcov(self) -> pd.DataFrame:
        is_estimable = ~np.isnan(self.errors)
        matrix = np.full((len(is_estimable),) * 2, np.nan)
        matrix[np.ix_(is_estimable, is_estimable)] = self.covariance.of(self.jacobian[is_estimable])
        if self.further_errors is not None:
            matrix += self.further_errors @ self.further_errors.T
        return pd.DataFrame(matrix, self.index, self.index)

    def joint_test(self, nulls: np.ndarray | float = 0.0) -> pd.Series:
        """Wald's test that they all have these values: an F, its `df` and its `p_value`."""
        differences = self.values - nulls
        if self.further_errors is None:
            chi2, p_value = self.covariance.joint_test(self.jacobian, differences)
        else:
            chi2, p_value = wald_test(differences, self.vcov().to_numpy(), self.covariance.df)
        return pd.Series(
            {"statistic": chi2 / len(differences), "df": len(differences), "p_value": p_value}
        )

    def restricted(
        self, texts: Sequence[Any], names: Mapping[str, Sequence[int]]
    ) -> tuple["Estimates", np.ndarray]:
        """The functions of these estimates that restrictions speak of, and their values under the
        null. `names` stand for the estimates at some positions."""
        if self.covariance.rests_on_fills:
            raise ShrinkwoodError(FILLED_GAPS.worded())
        null = read_restrictions(texts, names, self.values, self.are_log_ratios)
        tested = self.transformed(null.values, null.gradient, pd.RangeIndex(len(null.values)))
        is_exact = null.is_linear and len(null.values) == 1
        if self.weak and not (is_exact and any(w.multiples(tested.jacobian)[0] for w in self.weak)):
            message = _("The instruments are weak, so this test may not hold.")
            warnings.warn(message, stacklevel=user_level())
            tested = replace(tested, weak=())
        return tested, null.targets

    def test(
        self, texts: Sequence[Any], names: Mapping[str, Sequence[int]], level: float = 0.95
    ) -> pd.Series:
        """Wald's test of the restrictions that `restricted` reads."""
        check_number("level", level, 0, 1, strict=True)
        tested, targets = self.restricted(texts, names)
        if len(targets) > 1:
            return tested.joint_test(targets)
        table = tested._against(targets[0], level)
        row = (as_ratios(table) if self.are_log_ratios else table).iloc[0]
        result = {"statistic": row["statistic"] ** 2, "df": 1.0, "p_value": row["p_value"]}
        return pd.Series(result | row.drop(["statistic", "p_value"]).to_dict())


class EstimatesTable(pd.DataFrame):
    """A table of estimates that shows their notes. What is computed from it is a plain frame."""

    _metadata: ClassVar[list[str]] = ["estimates"]
    estimates: Estimates

    def test(self, *restrictions: str | Sequence[str], level: float = 0.95) -> pd.Series:
        """Wald's test of restrictions on the rows, as a model's `test` is on its coefficients.

        Name a row by its labels, joined by colons, or by its place: "b1 = b2". Ratios are
        compared on the log scale.
        """
        return self.estimates.test(restrictions, names_of_rows(self.estimates.index), level)

    def vcov(self) -> pd.DataFrame:
        """The covariance of the estimates; for ratios, that of their logarithms."""
        return self.estimates.vcov()

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *worded(self.attrs.get("notes", ()))])

    def _repr_html_(self) -> str | None:
        notes = (f"<p>{escape(note)}</p>" for note in worded(self.attrs.get("notes", ())))
        table = super()._repr_html_()
        return table and table + "".join(notes)


def worded(notes: Iterable[str], shown: Mapping[Any, str] | None = None) -> list[str]:
    """In the current language, and only those about the rows `shown`. Plain text stays as it is."""
    texts = (note.worded(shown) if isinstance(note, Note) else str(note) for note in notes)
    return [text for text in texts if text]

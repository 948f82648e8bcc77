"""What a fitted path keeps, predicts and reports."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from shrinkwood.design.averaging import with_mean_level, with_unknown_coded
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.risk_scores import RiskScored
from shrinkwood.estimator.sums import Sum, linear_sum
from shrinkwood.estimator.supervised import FamilyModel
from shrinkwood.families import Family
from shrinkwood.families.cox import BreslowHazards
from shrinkwood.language import _
from shrinkwood.penalized import wording
from shrinkwood.penalized.problems import aliasing
from shrinkwood.penalized.problems.cv_problem import CVProblem
from shrinkwood.penalized.solvers.path import Path, Penalty
from shrinkwood.penalized.tuning.cv_path import CVPath
from shrinkwood.penalized.tuning.lam_scale import UserScale, mean_l1_ratio, rss_l1_ratio
from shrinkwood.penalized.tuning.separation import separating_columns
from shrinkwood.resampling.tuning import choose
from shrinkwood.results.lines import rows_line
from shrinkwood.results.summary import Summary

if TYPE_CHECKING:
    from shrinkwood.penalized.base import Penalized

_MOST_SHOWN = 40


class PathResults(FamilyModel, RiskScored):
    family: str = "gaussian"
    rule: str = "min"
    scoring: str = "deviance"
    lam_scale: str = "mean"
    ties: str = "efron"

    separated_: list[str] = fitted()
    duplicates_: dict[str, str] = fitted()
    lam_: float = fitted()
    _path_: dict[str, np.ndarray] = fitted()
    coef_: np.ndarray = fitted("*equations, columns")
    intercept_: float | np.ndarray = fitted("*equations")
    selected_: list[str] = fitted()
    solutions_: Path = fitted()
    std_: np.ndarray = fitted("columns")
    lam_min_: float | None = fitted()
    lam_1se_: float | None = fitted()
    family_parameters_: dict[str, float] = fitted(optional=True)
    _rss_per_mean_: float = fitted(optional=True)
    _useful_lam_: float = fitted(optional=True)
    """The largest useful penalty, if a given grid lies almost wholly above it."""

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(
            has_coefficients=True,
            selects_terms=True,
            has_penalty_path=True,
            takes_strata=self._is_survival(),
        )

    @property
    def _family_object(self) -> Family:
        family = super()._family_object
        return BreslowHazards() if family.task == "survival" and self.ties == "breslow" else family

    @property
    def _answers_new_levels(self) -> bool:
        return True

    @property
    def _has_intercept(self) -> bool:
        return self.design_.intercept and not self._is_survival()

    @property
    def _l1_ratio(self) -> float:
        raise NotImplementedError

    @property
    def _mean_l1_ratio(self) -> float:
        return mean_l1_ratio(self._l1_ratio, self.lam_scale)

    @property
    def _lam_unit(self) -> float:
        """The user's penalties over the solvers'."""
        return self._rss_per_mean_ if self.lam_scale == "rss" else 1.0

    def _keep(self, cv_path: CVPath, best: int, problem: CVProblem, scale: UserScale) -> None:
        full, penalty, names = problem.full, problem.penalty, self.design_.names
        per_class = self._family_object.per_class
        first, sign = aliasing.first_copies(full, penalty)
        path = aliasing.without_copies(full, cv_path.path, first, sign)
        if per_class:
            path = aliasing.sparsest_across_classes(path, penalty)
        solved = path[best : best + 1]
        if (fit := aliasing.without_aliased_remainders(full, penalty, solved)) is not solved:
            path = Path.join([path[:best], fit, path[best + 1 :]])
        cv_path = replace(cv_path, path=path)
        if per_class:
            path = _centred_across_classes(path, penalty)
        if self._is_survival():  # the baseline hazard absorbs the centring
            path = replace(path, intercepts=np.zeros_like(path.intercepts))
        self.solutions_, self.std_ = path, full.std
        shown = scale.shown(cv_path.lams)
        self.lam_ = float(shown[best])
        is_tuned = not np.isnan(cv_path.mean).any()
        self.lam_min_, self.lam_1se_ = (
            float(shown[choose(cv_path.mean, cv_path.se, rule)]) if is_tuned else None
            for rule in ("min", "1se")
        )
        in_use = np.asarray(path.slopes.any(axis=1))
        columns = {
            "n_nonzero": in_use.sum(axis=1),
            "cv_mean": -cv_path.mean if self.scoring == "auc" else cv_path.mean,
            "cv_se": cv_path.se,
            "norm": penalty.size(path, self.std_),
        }
        extra = self._path_columns(cv_path, problem)
        self._path_ = {"lam": shown, "df": extra.pop("df")} | columns | extra

        coef = np.zeros((path.intercepts.shape[1], len(self.std_)))
        coef[:, path.columns] = path.slopes[best]
        self.coef_ = coef if per_class else coef[0]
        self.intercept_ = path.intercepts[best] if per_class else float(path.intercepts[best, 0])
        self.selected_ = [names[j] for j in fit.columns.tolist()]
        copies = (first != np.arange(len(first))).nonzero()[0].tolist()
        self.duplicates_ = {names[j]: names[first[j]] for j in copies if coef[:, first[j]].any()}
        separating = separating_columns(full, penalty, float(cv_path.lams[best]), fit).tolist()
        separating.sort(key=lambda j: -np.abs(coef[:, j]).max() * self.std_[j])
        self.separated_ = [names[j] for j in separating]

    @property
    def path_(self) -> pd.DataFrame:
        """By decreasing `lam`: `df`, `n_nonzero`, `cv_mean`, `cv_se` and `norm`."""
        # Made on request: the table takes longer than a small fit, and resampling never reads it.
        self._check_fitted()
        return pd.DataFrame(self._path_).set_index("lam")

    def _path_columns(self, cv_path: CVPath, problem: CVProblem) -> dict[str, np.ndarray]:
        """`df`, and any other columns of `path_` that depend on the penalty."""
        return {"df": (cv_path.path.slopes != 0).sum(axis=(1, 2), dtype=np.float64)}

    def _predict_sample(self, sample: Sample) -> np.ndarray:
        return super()._predict_sample(with_unknown_coded(sample))

    def _over_levels(self, sample: Sample, answer: Callable[[Sample], np.ndarray]) -> np.ndarray:
        return super()._over_levels(with_unknown_coded(sample), answer)

    def _linear_predictor(self, sample: Sample) -> np.ndarray:
        sample, slopes = with_mean_level(sample, self.coef_)
        eta = sample.matrix() @ slopes.T
        eta += self.intercept_
        if sample.offset is not None:
            eta += sample.offset
        return eta

    def _as_sum(self) -> Sum | None:
        parts = {"terms": self._linear_predictor, "coefficients": self.coef_}
        return linear_sum(self, self._family_object, averages_unknown=False, **parts)

    def _predict(self, sample: Sample) -> np.ndarray:
        family = self._family_object
        predicted = family.predictions(self._linear_predictor(sample))
        is_reversed = family.two_classes and self.positive_class_ == self.classes_[0]
        return predicted[:, ::-1] if is_reversed else predicted

    def _check_state(self) -> None:
        p, path = len(self.design_.names), self.solutions_
        shape = (len(self.classes_),) if self._family_object.per_class else ()
        if (
            np.shape(self.intercept_) != shape
            or any(column.shape != (len(path),) for column in self._path_.values())
            or path.intercepts.shape[1:] != (shape or (1,))
            or not np.isin(path.columns, np.arange(p)).all()
        ):
            raise ShrinkwoodError("The coefficients do not match the design's columns.")

    def _terms(self) -> pd.Index:
        terms = pd.Index(["Intercept"] * self._has_intercept + self.design_.names, name="term")
        if not self._family_object.per_class:
            return terms
        return pd.MultiIndex.from_product([self.classes_, terms], names=["class", "term"])

    def _by_term(self, intercepts: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Rows of coefficients in the order of `_terms`."""
        parts = [intercepts[..., None]] * self._has_intercept + [slopes]
        return np.concatenate(parts, axis=-1).reshape(len(slopes), -1)

    def coef_table(self) -> pd.DataFrame:
        """By term: `estimate` in the original units, and `standardized`, per standard deviation.

        There are no standard errors or p-values: the usual ones ignore shrinkage and selection.

        >>> import shrinkwood as sw
        >>> model = sw.Lasso("lpsa ~ lcavol + age", lam=0.3).fit(sw.datasets.load("prostate"))
        >>> float(model.coef_table().loc["age", "estimate"])
        0.0
        """
        self._check_fitted()
        intercepts, slopes = np.atleast_1d(self.intercept_)[None], np.atleast_2d(self.coef_)[None]
        columns = {
            "estimate": self._by_term(intercepts, slopes)[0],
            "standardized": self._by_term(intercepts * np.nan, slopes * self.std_)[0],
        }
        return self._oriented(pd.DataFrame(columns, self._terms()))

    def _oriented(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._family_object.two_classes:
            table.attrs["positive_class"] = str(self.positive_class_)
        return table

    def coef_path(self, *, standardized: bool = False) -> pd.DataFrame:
        """The coefficients at every penalty of `path_`: lam by term, `Intercept` included.

        With `standardized`, slopes are per standard deviation of their column.

        >>> import shrinkwood as sw
        >>> model = sw.Lasso("lpsa ~ lcavol + age", lam=[1, 0.3]).fit(sw.datasets.load("prostate"))
        >>> list(model.coef_path().columns)
        ['Intercept', 'lcavol', 'age']
        """
        self._check_fitted()
        slopes = self.solutions_.on(np.arange(len(self.std_)))
        slopes = slopes * self.std_ if standardized else slopes
        values = self._by_term(self.solutions_.intercepts, slopes)
        return self._oriented(pd.DataFrame(values, self.path_.index, self._terms(), copy=False))

    def summary(self) -> Summary:
        """The penalty, how it was chosen, and the nonzero coefficients.

        >>> import shrinkwood as sw
        >>> sw.Lasso("lpsa ~ .").fit(sw.datasets.load("prostate")).summary().title
        'Lasso (gaussian) of lpsa'
        """
        table = self.coef_table()
        chosen, count = self.path_.loc[self.lam_], len(self.solutions_)
        lines = [rows_line(self.n_rows_, self.n_dropped_)]
        how = (
            _("(given)")
            if count == 1
            else _("(rule {rule!r}, among {count})", rule=self.rule, count=count)
        )
        lines.append(
            _(
                "lam = {lam:.4g} {how}: {used:,} of {count:,} columns in use, df = {df:.4g}.",
                lam=self.lam_,
                how=how,
                used=len(self.selected_),
                count=len(self.std_),
                df=chosen["df"],
            )
        )
        if "_rss_per_mean_" in vars(self):
            lines.append(self._scales_line())
        parameters = self._family_parameters().items()
        lines += [
            _("{name}: {value:.4g}.", name=name.capitalize(), value=value)
            for name, value in parameters
        ]
        if self.lam_min_ is not None:
            lines.append(
                _(
                    "Cross-validated {score_name}: {mean:.4g} (standard error {error:.2g}).",
                    score_name=self._score_name,
                    mean=chosen["cv_mean"],
                    error=chosen["cv_se"],
                )
            )
        table = table[table["estimate"] != 0]
        size = table["standardized"].abs().fillna(np.inf)
        shown = table[size.rank(ascending=False, method="first") <= _MOST_SHOWN]
        notes = [
            *filter(None, [self._grid_note()]),
            *wording.notes(cast("Penalized", self)),
            _("Estimates are shrunk and have no p-values; compare() gives an honest error."),
        ]
        if len(shown) < len(table):
            notes.insert(
                0,
                _(
                    "{count:,} smaller coefficients are in coef_table().",
                    count=len(table) - len(shown),
                ),
            )
        title = _(
            "{model} ({family}) of {response}",
            model=type(self).__name__,
            family=self.family,
            response=self.design_.response_name,
        )
        return Summary(title, ["\n".join(lines), shown, "\n".join(notes)])

    def _scales_line(self) -> str:
        mean, ratio = self.lam_ / self._lam_unit, self._mean_l1_ratio
        loss = _("RSS") if self._family_object.is_least_squares else _("deviance")
        line = _(
            "That is {mean:.4g} beside {loss}/2n (lam_scale='mean'), and {total:.4g} in"
            " {loss} + lam * penalty (lam_scale='rss').",
            mean=mean,
            loss=loss,
            total=mean * self._rss_per_mean_,
        )
        if 0 < ratio < 1:
            line += _(
                " Their l1_ratio is {ratio:.4g} and {rss_l1_ratio:.4g}.",
                ratio=ratio,
                rss_l1_ratio=rss_l1_ratio(ratio),
            )
        return line

    def _grid_note(self) -> str | None:
        if "_useful_lam_" not in vars(self):
            return None
        effect = _("leaves no slope") if self._l1_ratio else _("already halves the slopes")
        remedy = _("Give smaller values, or leave lam out.")
        if self.lam_scale == "mean":
            remedy += _(" If they are a textbook's, for RSS + lam * penalty, add lam_scale='rss'.")
        return _(
            "Nearly all of the grid of lam lies above {useful_lam:.3g}, the largest useful"
            " penalty, which {effect}. {remedy}",
            useful_lam=self._useful_lam_,
            effect=effect,
            remedy=remedy,
        )

    @property
    def _score_name(self) -> str:
        """What `cv_mean` measures."""
        if self.scoring == "deviance":
            return _(self._family_object.deviance_name)
        return "AUC" if self.scoring == "auc" else _("error rate")


def _centred_across_classes(path: Path, penalty: Penalty) -> Path:
    """Unpenalised coefficients are only known up to a shift, so they are made to sum to zero."""
    free = np.isin(path.columns, penalty.free)
    slopes = path.slopes - path.slopes.mean(axis=1, keepdims=True) * free
    return Path(path.columns, path.intercepts - path.intercepts.mean(axis=1, keepdims=True), slopes)

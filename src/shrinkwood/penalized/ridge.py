"""Ridge regression, with what one decomposition gives in the gaussian family."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number
from shrinkwood.estimator.conformal import some_rows
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import _
from shrinkwood.penalized.base import Penalized
from shrinkwood.penalized.problems.cv_problem import CVProblem
from shrinkwood.penalized.problems.row_problem import RowProblem
from shrinkwood.penalized.solvers.spectrum import (
    MOST_DECOMPOSED,
    Dual,
    LeftOut,
    Spectrum,
    can_decompose,
)
from shrinkwood.penalized.tuning.cv_path import CVPath, Predictions
from shrinkwood.penalized.tuning.lam_scale import UserScale
from shrinkwood.penalized.tuning.search import lam_where
from shrinkwood.resampling.folds import CV
from shrinkwood.runtime.parallel.threads import single_blas

_LONG_DECOMPOSITION = 1e9  # operations


class Ridge(Penalized):
    """Minimise deviance/(2n) + lam·|b|₂²/2 on standardised columns, with a free intercept.

    The settings and results are those of `Lasso`, except these.

    Args:
        lam_scale: with "rss", the objective is the textbooks' RSS + lam·|b|₂².
        radius: instead of `lam`, a bound on |b|₂.
        df: instead of `lam`, the effective degrees of freedom Σ d²/(d² + n·lam); gaussian only.
        cv: None is exact leave-one-out ("loo") in the gaussian family, and 10 folds where that
            formula does not hold. "gcv" is generalised cross-validation.

    Attributes:
        path_: also has `gcv` in the gaussian family.

    >>> import shrinkwood as sw
    >>> model = sw.Ridge("lpsa ~ .", df=5).fit(sw.datasets.load("prostate"))
    >>> round(float(model.shrinkage()["factor"].sum()), 6)
    5.0
    """

    df: float | None = None
    cv: CV = None

    singular_values_: np.ndarray | None = fitted()
    n_lam_: float = fitted(optional=True)
    sigma_: float = fitted(optional=True)
    unit_variances_: np.ndarray = fitted(optional=True)

    def _fitted_state(self) -> dict[str, Any]:
        self._compute_pending_variances()
        return super()._fitted_state()

    def __getstate__(self) -> dict[str, Any]:
        self._compute_pending_variances()
        return super().__getstate__()

    def _compute_pending_variances(self) -> None:
        """On a wide table they take as long as the fit, so they wait until they are wanted."""
        if (pending := vars(self).get("_pending_variances_")) is not None:
            with single_blas, np.errstate(divide="ignore", invalid="ignore"):
                self.unit_variances_ = pending()
            self.__dict__.pop("_pending_variances_", None)

    @property
    def _l1_ratio(self) -> float:
        return 0.0

    def _fixed_by(self) -> dict[str, Any]:
        return super()._fixed_by() | {"df": self.df}

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("df", self.df, strict=True, optional=True)
        if isinstance(self.cv, str):
            check_choice("cv", self.cv, ("loo", "gcv"))
        if self.df is not None and not self._family_object.is_least_squares:
            raise ShrinkwoodError(
                "df needs the gaussian family, not {family!r}. Use lam.", family=self.family
            )

    def _folds_wanted(self, sample: Sample) -> CV | None:
        if not self._is_tuned or not (self.cv is None or isinstance(self.cv, str)):
            return super()._folds_wanted(sample)
        design = sample.design
        if not self._family_object.is_least_squares:
            obstacle = _("the {family} family", family=self.family)
        elif sample.groups is not None:
            obstacle = "groups"
        elif design.indicators or design.schema.texts:
            obstacle = _("imputation or text()")
        elif not can_decompose(sample.matrix()):
            obstacle = _("a sparse table of over {most:,} rows and columns", most=MOST_DECOMPOSED)
        elif self.n_rows_ < 2:
            raise ShrinkwoodError("Cross-validation needs more than one row (1 sample).")
        else:
            return None
        if self.cv is not None:
            raise ShrinkwoodError(
                "cv={cv!r} does not work with {obstacle}. Use cv=10.", cv=self.cv, obstacle=obstacle
            )
        return 10

    def _validator(self, problem: CVProblem) -> Callable[[np.ndarray], CVPath]:
        if problem.ready or problem.deferred:
            return super()._validator(problem)
        return partial(self._path_by_formula, problem, self._needed_spectrum(problem))

    def _path_by_formula(self, problem: CVProblem, spectrum: Spectrum, lams: np.ndarray) -> CVPath:
        path = spectrum.path(lams)
        kept = None
        held_out: list[Predictions | None] = [None] * len(lams)
        if (arrays := problem.arrays) is not None:
            rows = some_rows(len(arrays.y))
            kept = LeftOut(rows, np.empty((len(rows), len(lams))))
            held_out = [partial(kept.predictions, arrays.y, k) for k in range(len(lams))]
        mean, square = spectrum.left_out(lams, problem.weight, problem.over_rows, kept)
        std_error = np.sqrt(np.maximum(square - mean**2, 0) / max(problem.full.n - 1, 1))
        if isinstance(self.cv, str) and self.cv == "gcv":
            mean = self._gcv(problem, spectrum, lams)
        return CVPath(lams, path, path, np.where(np.isnan(mean), np.inf, mean), std_error, held_out)

    def _path_at(self, problem: CVProblem, lam: float) -> CVPath:
        spectrum = self._exact_spectrum(problem)
        design = self.design_
        if spectrum is None or self.groups is not None or design.indicators or design.schema.texts:
            return super()._path_at(problem, lam)
        return self._path_by_formula(problem, spectrum, np.array([lam]))

    def _bound_lam(self, problem: CVProblem, grid: Callable[[], np.ndarray]) -> float:
        if self.df is None:
            return super()._bound_lam(problem, grid)
        spectrum = self._needed_spectrum(problem)
        least, most = spectrum.n_free, spectrum.n_free + np.count_nonzero(spectrum.values)
        if not least < self.df <= most:
            raise ShrinkwoodError(
                "df={df:g} must be above {least}, the number of unpenalised columns, and at most"
                " {most}, the rank of all the columns.",
                df=self.df,
                least=least,
                most=most,
            )
        if self.df == most:
            return 0.0
        guess = float(spectrum.values[0])
        lam = lam_where(lambda lam: spectrum.df(np.array([lam]))[0], self.df, guess, 1e-13 * guess)
        return lam or 0.0

    def _exact_spectrum(self, problem: CVProblem) -> Spectrum | None:
        """The decomposition, where it gives the fit itself and not only its degrees of freedom."""
        return problem.spectrum() if self._family_object.is_least_squares else None

    def _reported_spectrum(self, problem: CVProblem) -> Spectrum | None:
        """A fit inside a fold or a resample makes no long decomposition only to describe itself."""
        full = problem.full
        if isinstance(full, RowProblem) and not (self._is_final or full.is_decomposed):
            m, n = full.columns.values.shape
            if m * n * min(m, n) > _LONG_DECOMPOSITION:
                return None
        return problem.spectrum()

    def _needed_spectrum(self, problem: CVProblem) -> Spectrum:
        if (spectrum := problem.spectrum()) is None:
            raise ShrinkwoodError(
                "df is not computed for a sparse table of over {most_decomposed:,} rows and"
                " columns. Use lam.",
                most_decomposed=MOST_DECOMPOSED,
            )
        return spectrum

    def _df_resid(self, problem: CVProblem, spectrum: Spectrum, lams: np.ndarray) -> np.ndarray:
        return problem.full.n - self.design_.intercept - spectrum.df(lams)

    def _gcv(self, problem: CVProblem, spectrum: Spectrum, lams: np.ndarray) -> np.ndarray:
        share = self._df_resid(problem, spectrum, lams) / problem.full.n
        infinite = np.full(len(lams), np.inf)
        return np.divide(spectrum.mean_square(lams), share**2, out=infinite, where=share > 1e-12)

    def _path_columns(self, cv_path: CVPath, problem: CVProblem) -> dict[str, np.ndarray]:
        spectrum, lams = self._reported_spectrum(problem), cv_path.lams
        if spectrum is None:
            return {"df": np.full(len(lams), np.nan)}
        if self._family_object.is_least_squares:
            return {"df": spectrum.df(lams), "gcv": self._gcv(problem, spectrum, lams)}
        contrasts = max(1, cv_path.path.intercepts.shape[1] - 1)
        return {"df": contrasts * spectrum.df(lams / problem.full.curvatures(cv_path.path))}

    def _keep(self, cv_path: CVPath, best: int, problem: CVProblem, scale: UserScale) -> None:
        super()._keep(cv_path, best, problem, scale)
        is_exact = self._family_object.is_least_squares
        spectrum = self._reported_spectrum(problem) if is_exact else None
        self.singular_values_ = None
        if spectrum is None:
            return
        n, lam = problem.full.n, cv_path.lams[best : best + 1]
        self.n_lam_ = n * float(lam[0])
        self.singular_values_ = np.sqrt(n * spectrum.values[spectrum.values > 0])
        df_resid = float(self._df_resid(problem, spectrum, lam)[0])
        rss = n * float(spectrum.mean_square(lam)[0])
        self.sigma_ = float(np.sqrt(rss / df_resid)) if df_resid > 1e-9 else np.nan
        self._pending_variances_ = lambda: spectrum.variances(float(lam[0])) / n
        if not isinstance(spectrum, Dual):
            self._compute_pending_variances()

    def _singular_values(self, wanted: str) -> np.ndarray:
        self._check_fitted()
        if self.singular_values_ is None:
            raise ShrinkwoodError(
                "{wanted} needs the gaussian family, and if the table is sparse, at most"
                " {most_decomposed:,} rows or columns.",
                wanted=wanted,
                most_decomposed=MOST_DECOMPOSED,
            )
        return self.singular_values_

    def shrinkage(self) -> pd.DataFrame:
        """By principal direction: its `singular_value` d, and the `factor` d²/(d² + n·lam).

        The fit along each direction is that of least squares times its factor.

        >>> import shrinkwood as sw
        >>> model = sw.Ridge("lpsa ~ lcavol", lam=1).fit(sw.datasets.load("prostate"))
        >>> model.shrinkage()["factor"].round(6).tolist()
        [0.5]
        """
        d = self._singular_values("shrinkage()")
        columns = {"singular_value": d, "factor": d**2 / (d**2 + self.n_lam_)}
        return pd.DataFrame(columns, pd.RangeIndex(1, len(d) + 1, name="direction"))

    def posterior(self, level: float = 0.95, sigma: float | None = None) -> pd.DataFrame:
        """The Bayesian reading, by term: `mean`, `sd`, and the credible interval `low`, `high`.

        Each standardised slope has the prior N(0, η²), with σ²/η² = n·lam; unpenalised terms have
        a flat one. σ is `sigma`, or else estimated as √(RSS/(n − 1 − df)) and treated as known.
        The table's `attrs` hold `sigma` and `prior_sd`, which is η.

        >>> import shrinkwood as sw
        >>> table = sw.Ridge("lpsa ~ .").fit(sw.datasets.load("prostate")).posterior()
        >>> bool(table.loc["lcavol", "low"] > 0)
        True
        """
        self._singular_values("posterior()")
        self.protocol.refuse_filled_gaps()
        self._compute_pending_variances()
        check_number("level", level, 0, 1, strict=True)
        check_number("sigma", sigma, strict=True, optional=True)
        sigma = self.sigma_ if sigma is None else sigma
        mean = self.coef_table()["estimate"]
        sd = sigma * np.sqrt(self.unit_variances_[1 - self.design_.intercept :])
        margin = ndtri((1 + level) / 2) * sd
        table = pd.DataFrame({"mean": mean, "sd": sd, "low": mean - margin, "high": mean + margin})
        prior_sd = sigma / self.n_lam_**0.5 if self.n_lam_ else np.inf
        table.attrs = {"sigma": sigma, "prior_sd": prior_sd}
        return table

"""What ridge, the lasso and the elastic net share: settings in, a chosen solution out."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, astuple, replace
from functools import cache, partial
from numbers import Real
from typing import Any, Self, TypeVar

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.new_levels import user_level
from shrinkwood.design.partitioned.partitions import Partitions
from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import check_squares
from shrinkwood.design.training_rows.domain import Domain, PendingDomain
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number, listed
from shrinkwood.estimator.supervised import SupervisedProtocol
from shrinkwood.families import FAMILIES, Family
from shrinkwood.families.family import ByRow
from shrinkwood.language import _, deferred
from shrinkwood.numerics.products import weighted
from shrinkwood.numerics.seeds import RandomState
from shrinkwood.penalized.grouped.terms import by_term
from shrinkwood.penalized.partitioned.partition_problem import (
    problem_of_partitions,
    suits_partitions,
)
from shrinkwood.penalized.problems.cv_problem import CVProblem, problem_of_sample
from shrinkwood.penalized.problems.interface import TrainingSet
from shrinkwood.penalized.problems.row_problem import RowProblem
from shrinkwood.penalized.results import PathResults
from shrinkwood.penalized.settings import given_lams, penalty_factors
from shrinkwood.penalized.solvers.choice import SolverKind
from shrinkwood.penalized.solvers.newton import TUNING_ONLY
from shrinkwood.penalized.solvers.path import Path, Penalty
from shrinkwood.penalized.tuning.cv_path import (
    CrossValidation,
    CVPath,
    Predictions,
    adapted,
    relaxed,
)
from shrinkwood.penalized.tuning.lam_scale import LAM_SCALES, UserScale, rss_per_mean
from shrinkwood.penalized.tuning.search import (
    EXTENSION,
    EarlyStop,
    automatic_grid,
    by_batches,
    extended,
    is_overfit,
    is_past_best,
    lam_where,
    overshot_limit,
)
from shrinkwood.penalized.tuning.separation import separating_columns, supported_length
from shrinkwood.resampling.folds import CV, make_folds
from shrinkwood.resampling.tuning import RULES, choose
from shrinkwood.runtime.parallel.threads import single_blas

_MANY_COEFFICIENTS = 200
# A family's own parameters are refitted until they move by less than a share, or so many times.
_SETTLED_AT_ONE_PENALTY, _SETTLED_WHEN_TUNED = (1e-7, 50), (0.02, 4)


class Penalized(PathResults):
    """A linear model fitted along a path of penalties."""

    lam: Any = None
    radius: float | None = None
    penalty_factor: Any = None
    keep: Any = None
    standardize: bool = True
    cv: CV = 10
    weights: str | None = None
    groups: str | None = None
    missing: str = "drop"
    random_state: RandomState = 0
    n_jobs: int | None = -1

    _holding_out = deferred(
        "Fit it in memory, and leave the penalty to cross-validation or give lam a grid."
    )

    _is_final = False

    @property
    def protocol(self) -> "PenalizedProtocol[Self]":
        return PenalizedProtocol(self)

    @property
    def _relax(self) -> bool:
        """This, `adaptive` and `grouped` are settings only where the penalty has an L1 part."""
        return vars(self).get("relax", False)

    @property
    def _adaptive(self) -> bool:
        return vars(self).get("adaptive", False)

    @property
    def _grouped(self) -> bool:
        return vars(self).get("grouped", False)

    @property
    def _unused_settings(self) -> tuple[str, ...]:
        return () if self._is_tuned else ("cv", "rule", "scoring")

    def _fit_final(self, sample: Sample) -> Self:
        self._is_final = True
        try:
            return super()._fit_final(sample)
        finally:
            del self._is_final

    def _fit(self, sample: Sample) -> None:
        self._check_settings()
        self._family_object.check_response(sample.y, sample.design.response_name)
        cv = self._folds_wanted(sample)
        folds = [] if cv is None else make_folds(cv, sample, self._seed())

        def fit_under(family: Family) -> Predictions | None:
            with np.errstate(over="ignore", invalid="ignore"):  # `_fit_problem` names the column
                problem = problem_of_sample(
                    sample, family, self._penalty, folds, self.scoring, self.n_jobs, self._is_final
                )
            return self._fit_problem(problem)

        with single_blas:
            family = self._family_object
            predict_held_out = (
                self._fit_jointly(sample, fit_under) if family.parameters else fit_under(family)
            )
            if predict_held_out is not None:
                self._hold_out(sample, *predict_held_out())
            if self._is_survival():
                eta = self._linear_predictor(sample)
                self._learn_baseline(sample, eta, efron=self.ties == "efron")

    def _fit_jointly(
        self, sample: Sample, fit_under: Callable[[Family], Predictions | None]
    ) -> Predictions | None:
        """In turn over the path and the family's own parameters, at the chosen penalty."""
        family, weights = self._family_object, sample.weights
        tolerance, rounds = _SETTLED_WHEN_TUNED if self._is_tuned else _SETTLED_AT_ONE_PENALTY

        def total(eta: np.ndarray, by_row: ByRow) -> float:
            return float(weighted(weights, by_row(sample.y, eta)).sum())

        for _round in range(rounds):
            self.__dict__.pop("_useful_lam_", None)
            predict_held_out = fit_under(family)
            refitted = family.refitted(partial(total, self._linear_predictor(sample)))
            if np.allclose(astuple(refitted), astuple(family), tolerance, 0):
                break
            family = refitted
        self.family_parameters_ = asdict(refitted)
        return predict_held_out

    def _remember(self, domain: Domain | PendingDomain, digest: tuple[int, int, int]) -> Self:
        if note := self._grid_note():  # here, so that folds and resamples do not repeat it
            warnings.warn(note, stacklevel=user_level())
        return super()._remember(domain, digest)

    def _fits_partitions(self) -> bool:
        """AUC ranks all rows at once, and a refit for each penalty and fold is as many passes."""
        family = self._family_object
        is_costly = self._relax and self._is_tuned and not family.is_least_squares
        is_costly |= self._grouped and not family.is_least_squares
        return suits_partitions(family) and self.scoring != "auc" and not is_costly

    def _fit_partitions(self, parts: Partitions) -> None:
        self._check_settings()
        family, cv = self._family_object, self._folds_wanted(parts.head)
        settings = cv, self.scoring, self._seed(), self.n_jobs
        problem = problem_of_partitions(
            parts, family, self._penalty, *settings, may_end_early=self._lam is None
        )
        with single_blas:
            self._fit_problem(problem)

    def _fixed_by(self) -> dict[str, Any]:
        """The settings that each set the penalty."""
        return {"lam": self.lam, "radius": self.radius}

    @property
    def _lam(self) -> Any:
        return self.lam

    @property
    def _is_tuned(self) -> bool:
        if self.lam is not None:
            return not isinstance(self.lam, Real)
        return all(value is None for value in self._fixed_by().values())

    def _folds_wanted(self, sample: Sample) -> CV | None:
        """The `cv` setting to make folds from, or None if the fit needs none."""
        if not self._is_tuned:
            return None
        return 10 if self.cv is None else self.cv

    def _check_settings(self) -> None:
        family = self._family_object
        check_choice("rule", self.rule, RULES)
        check_choice("lam_scale", self.lam_scale, LAM_SCALES)
        check_choice("ties", self.ties, ("efron", "breslow"))
        if self.ties != "efron" and not self._is_survival():
            raise ShrinkwoodError("ties applies only to family='cox'. Leave it out.")
        check_choice("scoring", self.scoring, ("deviance", "auc", "error"))
        for name in ("standardize", "relax", "adaptive", "grouped"):
            check_choice(name, getattr(self, name, False), (True, False, np.True_, np.False_))
        check_number("radius", self.radius, strict=True, optional=True)
        if not _can_score(type(family), self.scoring):
            needs = [name for name, kind in FAMILIES.items() if _can_score(kind, self.scoring)]
            raise ShrinkwoodError(
                "scoring={scoring!r} needs a family among {needs}, not {name!r}. Use"
                " scoring='deviance'.",
                scoring=self.scoring,
                needs=listed(needs),
                name=family.name,
            )
        given = [name for name, value in self._fixed_by().items() if value is not None]
        if len(given) > 1:
            raise ShrinkwoodError(
                "{given} each set the penalty. Give only one of them.", given=listed(given)
            )
        if self.design_.has_offset and not family.takes_offset:
            raise ShrinkwoodError(
                "A {name} model cannot use an offset. Leave offset() out.", name=family.name
            )
        if self._relax and self.radius is not None:
            raise ShrinkwoodError(
                "The refit of relax=True would break the bound of radius. Use lam."
            )
        if self.radius is not None and self._mean_l1_ratio != self._l1_ratio:
            raise ShrinkwoodError(
                "An elastic net's radius bounds the penalty as lam_scale='mean' writes it. Leave"
                " lam_scale out, or use lam."
            )
        if (self._relax or self._adaptive or self._grouped) and self._l1_ratio == 0:
            raise ShrinkwoodError(
                "relax, adaptive and grouped refine an L1 penalty. Set l1_ratio above 0."
            )
        if self._grouped and not self.standardize:
            raise ShrinkwoodError(
                "grouped=True penalises the standard deviation of each term's effect. Leave out"
                " standardize=False."
            )

    def _fitted_penalty(self) -> Penalty:
        """What `lam_` multiplies on the "mean" scale, before any adaptive weights."""
        return self._penalty(self.design_)

    def _penalty(self, design: Design) -> Penalty:
        factors = penalty_factors(self.penalty_factor, self.keep, design, self.design_)
        barred = factors == np.inf
        factors[barred] = 0
        l1 = np.where(barred, np.inf, factors * self._mean_l1_ratio)
        penalty = Penalty(l1, factors * (1 - self._mean_l1_ratio), bool(self.standardize))
        return by_term(penalty, design) if self._grouped and len(l1) else penalty

    def _fit_problem(self, problem: CVProblem) -> Predictions | None:
        """Set the results, and return the chosen penalty's held-out predictions, if any."""
        full, penalty = problem.full, problem.penalty
        self._rss_per_mean_ = rss_per_mean(problem.weight, self._mean_l1_ratio)
        scale = UserScale(self._lam_unit, given_lams(self._lam))
        check_squares(full.std, self.design_)
        null = self._unpenalised(full, penalty.free) if len(penalty.free) else None
        penalty = problem.penalty = penalty.fitted_to(full)
        if self._adaptive:
            penalty = problem.penalty = adapted(full, penalty)

        @cache
        def grid() -> np.ndarray:
            return automatic_grid(full, penalty, null or self._unpenalised(full, penalty.free))

        lams = scale.solved()
        if lams is not None and lams[-1] == 0:
            self._unpenalised(full, np.flatnonzero(penalty.l1 < np.inf))
            spectrum = problem.spectrum() if penalty.is_ridge else None
            if spectrum is not None and not spectrum.values.all():
                raise ShrinkwoodError(
                    "With lam=0, linearly dependent columns have no separate estimates. Use a"
                    " penalty above 0, or OLS or GLM, which name them."
                )
        if not self._is_tuned:
            lam = self._bound_lam(problem, grid) if lams is None else float(lams[0])
            cv_path = self._path_at(problem, lam)
            self._keep(cv_path, 0, problem, scale)
            return cv_path.held_out[0]

        validate = self._validator(problem)
        asked = grid() if lams is None else lams
        if lams is None and (stop := self._early_stop(problem)):
            validate, asked = partial(by_batches, validate, stop), asked[stop.skipped :]
        cv_path = extended(validate, asked, penalty.is_ridge) if lams is None else validate(lams)
        count = len(cv_path.lams)
        if (
            lams is None
            and self._may_separate
            and (length := supported_length(full, penalty, cv_path))
        ):
            cv_path = cv_path.head(length)
        # An automatic grid may stop short, once it is past the best loss or a refit is impossible.
        elif count < len(asked) and not (
            count and lams is None and (self._relax or np.argmin(cv_path.mean) < count - 1)
        ):
            raise self._unsolved(asked[count])
        best = choose(cv_path.mean, cv_path.se, self.rule)
        if full.is_approximate:
            exact = self._solve_one(problem, cv_path.lams[best], cv_path.penalised[best : best + 1])
            path = Path.join([cv_path.path[:best], exact, cv_path.path[best + 1 :]])
            cv_path = replace(cv_path, path=path)
        self._keep(cv_path, best, problem, scale)
        if lams is not None and (limit := overshot_limit(lams, best, grid()[0], penalty)):
            self._useful_lam_ = limit * scale.unit
        if self._relax and best + 1 == count < len(asked):  # the next refit did not exist
            beyond = full.solve(penalty, asked[count : count + 1], cv_path.penalised[-1:])
            columns = separating_columns(full, penalty, asked[count], beyond)
            self.separated_ = [self.design_.names[j] for j in columns.tolist()]
        return cv_path.held_out[best]

    def _early_stop(self, problem: CVProblem) -> EarlyStop | None:
        """How the automatic grid may end early. A fit inside a fold or a resample shows no path."""
        full, penalty = problem.full, problem.penalty
        if problem.solve_together is not None:  # each batch would take all its passes again
            return None
        if self._nears_separation():
            return EarlyStop(is_overfit, first=20, batch=8)
        if self._has_rare_levels(problem):
            return EarlyStop(is_overfit, first=50, batch=8)
        if (
            isinstance(full, RowProblem)
            and full.path_tolerance == TUNING_ONLY
            and self.scoring == "deviance"
            and not self._relax
            and full.solver(penalty) is SolverKind.NEWTON
        ):
            skipped = EXTENSION * penalty.is_ridge
            return EarlyStop(partial(is_past_best, full), first=35, batch=15, skipped=skipped)
        return None

    @property
    def _may_separate(self) -> bool:
        """Whether separation could lower the held-out loss for ever as the penalty vanishes."""
        return self._family_object.can_separate and self.scoring == "deviance"

    def _nears_separation(self) -> bool:
        """Whether rare levels or words will make the weakest penalties both slow and useless."""
        design = self.design_
        coefficients = len(design.names) * (len(self.classes_) - 1 if self._is_classifier() else 1)
        return (
            self._may_separate
            and bool(design.schema.levels or design.schema.texts)
            and coefficients > _MANY_COEFFICIENTS
        )

    def _has_rare_levels(self, problem: CVProblem) -> bool:
        """The same for least squares, where sweeps solve it and rows are few for each column."""
        full, schema = problem.full, self.design_.schema
        return (
            self._family_object.is_least_squares
            and bool(schema.levels or schema.texts)
            and bool(problem.ready or problem.deferred)
            and isinstance(full, RowProblem)
            and not full.shape.is_quickly_decomposed
            and len(full.std) > full.n / 5
        )

    def _validator(self, problem: CVProblem) -> Callable[[np.ndarray], CVPath]:
        return CrossValidation(problem, self._adaptive, self._relax)

    def _path_at(self, problem: CVProblem, lam: float) -> CVPath:
        path, no_loss = self._solve_one(problem, lam, None), np.full(1, np.nan)
        return CVPath(np.array([lam]), path, path, no_loss, no_loss, [None])

    def _solve_one(self, problem: CVProblem, lam: float, start: Path | None) -> Path:
        full, penalty = problem.full, problem.penalty
        solution = full.solve(penalty, np.array([lam]), start, exact=True)
        if self._relax:
            solution = relaxed(full, penalty, solution)
        if not len(solution):
            raise self._unsolved(lam)
        return solution

    def _bound_lam(self, problem: CVProblem, grid: Callable[[], np.ndarray]) -> float:
        """The penalty whose solution has the size `radius`; 0 if the bound does not bind."""
        full, penalty, radius = problem.full, problem.penalty, float(self.radius or 0)
        free_fit = full.refit(np.flatnonzero(penalty.l1 < np.inf))
        solution: Path | None = None

        def size(lam: float) -> float:
            nonlocal solution
            solution = self._solve_one(problem, lam, solution)
            return float(penalty.size(solution, full.std)[0])

        if len(free_fit) and penalty.size(free_fit, full.std)[0] <= radius:
            return 0.0
        largest = grid()[0]
        # With no unpenalised fit, round-off would choose the columns long before lam vanishes.
        least = 1e-13 * largest if len(free_fit) or penalty.is_ridge else 1e-7 * grid()[-1]
        lam = lam_where(size, radius, largest, least)
        return least if lam is None else lam

    def _unpenalised(self, full: TrainingSet, columns: np.ndarray) -> Path:
        """The fit on `columns` with no penalty, which must exist."""
        fit = full.refit(columns)
        if len(fit):
            return fit
        names = listed(self.design_.names[j] for j in columns)
        if len(columns) >= full.n:
            cause = _("there are {count:,} of them for {n:,.0f} rows", count=len(columns), n=full.n)
        else:
            cause = _("they separate the response, so their estimates would be infinite")
        raise ShrinkwoodError(
            "The columns {names} cannot be left unpenalised: {cause}. Give them a penalty above"
            " 0, through lam, keep or penalty_factor.",
            names=names,
            cause=cause,
        )

    def _unsolved(self, lam: float) -> ShrinkwoodError:
        lam *= self._lam_unit
        if self._relax:
            return ShrinkwoodError(
                "At lam={lam:g}, the selected terms have no unpenalised fit: they are too many,"
                " or they separate the response. Use a larger lam, or relax=False.",
                lam=lam,
            )
        return ShrinkwoodError(
            "The fit did not converge at lam={lam:g}. Use a larger penalty.", lam=lam
        )


M = TypeVar("M", bound=Penalized, covariant=True)


class PenalizedProtocol(SupervisedProtocol[M]):
    def fitted_penalty(self) -> Penalty:
        return self._model._fitted_penalty()

    @property
    def is_relaxed(self) -> bool:
        return self._model._relax

    @property
    def is_adaptive(self) -> bool:
        return self._model._adaptive


def _can_score(family: type[Family], scoring: str) -> bool:
    has_classes = family.per_class and not family.is_ordered
    return scoring == "deviance" or family.two_classes or (has_classes and scoring == "error")

"""The base of every estimator: `fit(data)` with a formula, `fit(X, y)` without."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import is_dask
from shrinkwood.design.intake import training_sample
from shrinkwood.design.new_levels import MissingResultWarning, user_level
from shrinkwood.design.new_rows import new_sample
from shrinkwood.design.partitioned.folders import opened
from shrinkwood.design.partitioned.partition_schema import AllRowsError
from shrinkwood.design.partitioned.partitions import Partitions
from shrinkwood.design.response.kinds import Task
from shrinkwood.design.roles import ROLES, Roles
from shrinkwood.design.sample import Sample
from shrinkwood.design.training_rows.domain import Domain, PendingDomain, learn_domain
from shrinkwood.design.training_rows.fingerprint import fingerprint
from shrinkwood.design.training_rows.row_hashes import RowHashes, rows_digest
from shrinkwood.errors import ShrinkwoodError, check_choice, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.declared import Declared, DeclaredProtocol, fitted
from shrinkwood.families import Family
from shrinkwood.language import _, deferred
from shrinkwood.numerics.seeds import as_seed
from shrinkwood.results.lines import rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import single_blas
from shrinkwood.runtime.progress import with_progress

_FEW_CELLS = 10_000
_NO_CAPABILITIES = Capabilities()


class UnfittedError(ShrinkwoodError, NotFittedError):
    """A result was asked of a model before `fit`."""


class Model(Declared):
    """Settings named `missing`, `random_state` or after a role are understood here."""

    formula: str | None = field(default=None, kw_only=False)
    design_: Design = fitted()
    domain_: Domain | PendingDomain = fitted(optional=True)
    classes_: np.ndarray = fitted(optional=True)
    n_features_in_: int = fitted(optional=True)
    _unweighted_fingerprint_: tuple[int, int, int] = fitted(optional=True)
    fingerprint_: tuple[int, int, int] = fitted(optional=True)
    _row_hashes_: RowHashes = fitted(optional=True)
    """Lacking after a fit on partitions, and in files of formats 1 and 2."""
    _rows_digest_: int = fitted(optional=True)
    """What stands for them after a fit on partitions."""
    feature_names_in_: np.ndarray = fitted(optional=True)
    n_rows_: int = fitted()
    n_dropped_: int = fitted()
    missing_values_: list[str | float] = fitted(optional=True)
    """The codes for a gap that the command line read the training file with."""

    _expected_failed_checks: ClassVar[dict[str, str]] = {}
    """scikit-learn's checks that do not apply, each with its reason."""

    @property
    def protocol(self) -> "ModelProtocol[Self]":
        return ModelProtocol(self)

    def _settings_for(self, family: Family) -> dict[str, Any]:
        """The settings that suit the model to a response of this family, where it has them."""
        return {"task": family.task, "family": family.name}

    @property
    def _response_task(self) -> Task:
        return "unsupervised"

    @property
    def _capabilities(self) -> Capabilities:
        """A subclass turns on its own, with `super()._capabilities._replace(...)`."""
        return _NO_CAPABILITIES

    @property
    def _unused_settings(self) -> tuple[str, ...]:
        """Those that its other settings leave without effect, as a fixed penalty does `cv`."""
        return ()

    @property
    def _answers_new_levels(self) -> bool:
        """Whether a level that the fit never saw gets an answer, and not a missing value."""
        return False

    def _fit(self, sample: Sample) -> None:
        """Check the settings and set the fitted attributes. Every class has a row."""
        raise NotImplementedError

    def _check_task(self) -> None:
        """Raise if the settings that decide how the response is read are wrong."""

    @with_progress(deferred("Fitting"))
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table (with a formula) or to `X` and `y`.

        `sample_weight` counts repeated rows: a weight of 2 is that row twice.
        """
        if is_dask(X := opened(X)):
            return self._fit_dask(X, y, sample_weight)
        sample = self._read_training(X, y, sample_weight)
        self._fit_final(sample)
        has_zeros = sample.n < sample.n_complete
        if sample.counts is not None and (has_zeros or np.ptp(sample.counts)):
            # So that a tool knows this table when it comes again without its sample_weight.
            self._unweighted_fingerprint_ = self.fingerprint_
            if has_zeros:
                with suppress(ShrinkwoodError):  # a row of weight zero may hold anything
                    self._unweighted_fingerprint_ = fingerprint(self._read_training(X, y))
        return self

    def _fit_dask(self, frame: Any, y: Any, sample_weight: Any) -> Self:
        self._check_fits_partitions()
        formula = (
            "~ ."
            if self.formula is None and self._response_task == "unsupervised"
            else self.formula
        )
        if formula is None or y is not None or sample_weight is not None:
            raise ShrinkwoodError(
                "With a Dask table, name the response in a formula and any weights in weights=;"
                " pass neither y nor sample_weight."
            )
        parts = Partitions.of_dask(
            formula, frame, self._response_task, self._missing_policy(), self._named_roles()
        )
        return self._fit_final_partitions(parts)

    def _check_fits_partitions(self) -> None:
        self._check_task()
        if not self._fits_partitions():
            raise AllRowsError(
                _(
                    "{model!r} needs all rows at once, and a Dask table is never gathered silently."
                    " Fit it on data.compute() or on a sample. OLS, GLM, BestSubset and PCA work"
                    " partition by partition. So do Ridge, Lasso and ElasticNet, but for several"
                    " classes, negbin, cox, scoring='auc' and, outside the gaussian family, a tuned"
                    " relax=True or grouped=True.",
                    model=self,
                )
            )

    def _fit_final_partitions(self, parts: Partitions) -> Self:
        """`fit_final`, for rows that are read in pieces."""
        self._check_fits_partitions()
        with self._fitting(parts.head, parts.n_rows, parts.n_dropped):
            self._fit_partitions(parts)
        self._rows_digest_ = parts.rows_digest()
        return self._remember(*parts.domain_and_fingerprint())

    def _fits_partitions(self) -> bool:
        """Whether `_fit_partitions` serves these settings."""
        return False

    def _fit_partitions(self, parts: Partitions) -> None:
        """`_fit`, from summaries that each partition of a Dask table sends."""
        raise NotImplementedError

    def _missing_policy(self) -> str:
        """What becomes of a gap in a predictor: "drop", "impute", or "keep" for the model."""
        missing = getattr(self, "missing", "drop")
        check_choice("missing", missing, ("drop", "impute"))
        return "keep" if self._capabilities.routes_missing else missing

    def _named_roles(self) -> Roles:
        """The roles that the settings give."""
        settings = self.protocol.setting_names()
        return Roles(**{role: getattr(self, role) for role in ROLES if role in settings})

    @property
    def _honoured_roles(self) -> set[str]:
        """Those that the model has a setting for, and those that only say which rows go together.

        The latter are honoured by whatever draws the folds or resamples.
        """
        return {*ROLES} & {*self.protocol.setting_names(), "groups", "cluster", "time"}

    def _read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        self._check_task()
        return training_sample(
            self.formula,
            X,
            y,
            task=self._response_task,
            missing=self._missing_policy(),
            roles=self._named_roles().overridden(**roles),
            sample_weight=sample_weight,
        )

    def _fit_final(self, sample: Sample) -> Self:
        """`fit_sample`, and what only a model in a user's hands needs."""
        if sample.design.formula.response is not None:
            sample.check_response_varies()
        return self._fit_sample(sample)._remember_rows(sample)

    def _remember_rows(self, sample: Sample) -> Self:
        self._row_hashes_ = RowHashes.of(sample)
        numbers = sample.columns.numbers
        if isinstance(numbers, np.ndarray) and numbers.size <= _FEW_CELLS:
            return self._remember(PendingDomain(numbers), fingerprint(sample))
        # Once woken, BLAS's threads spin for a while on the cores that the next fit needs.
        with single_blas:
            return self._remember(learn_domain(numbers), fingerprint(sample))

    def _fitted_state(self) -> dict[str, Any]:
        state = super()._fitted_state()
        domain = state.get("domain_")
        return state | {"domain_": domain.learned} if isinstance(domain, PendingDomain) else state

    def _remember(self, domain: Domain | PendingDomain, digest: tuple[int, int, int]) -> Self:
        self.domain_, self.fingerprint_ = domain, digest
        sources = self.design_.schema.sources()
        self.n_features_in_ = len(sources)
        if self.design_.by_name:
            self.feature_names_in_ = np.array(sources, dtype=object)
        return self

    def _fit_sample(self, sample: Sample) -> Self:
        self._forget()
        sample = sample.with_classes_present()
        with self._fitting(sample, sample.n, sample.n_dropped):
            self._fit(sample)
        return self

    @contextmanager
    def _fitting(self, sample: Sample, n_rows: int, n_dropped: int) -> Iterator[None]:
        """Set what every fit has. Half of a fit must not pass for a whole one."""
        self._forget()
        for role in sample.roles.given():
            if role not in self._honoured_roles:
                raise ShrinkwoodError(
                    "{name} cannot use {role}. Leave {role} out, or choose a model that has this"
                    " setting.",
                    name=type(self).__name__,
                    role=role,
                )
        sample.design.formula.check_taken_by(
            type(self).__name__,
            smooths=self._capabilities.smooths,
            absorbs=self._capabilities.absorbs,
            takes_instruments=self._capabilities.takes_instruments,
            takes_strata=self._capabilities.takes_strata,
            takes_random_terms=self._capabilities.takes_random_terms,
        )
        if self._capabilities.has_coefficients:
            sample.design.check_coefficients()
        if sample.design.has_offset and not self._capabilities.takes_offset:
            raise ShrinkwoodError(
                "This model cannot use an offset. Leave offset() out of the formula."
            )
        if sample.classes is not None:
            if self._capabilities.two_classes_only and sample.n_classes > 2:
                raise ShrinkwoodError(
                    "Only binary classification is supported by this family, but {response_name}"
                    " has {n_classes} classes ({classes}). Use family='multinomial'.",
                    response_name=sample.design.response_name,
                    n_classes=sample.n_classes,
                    classes=listed(sample.classes),
                )
            self.classes_ = sample.classes
        self.design_, self.n_rows_, self.n_dropped_ = sample.design, n_rows, n_dropped
        try:
            if sample.response.n_operands > 1 and sample.task != self._response_task:
                name = sample.design.response_name
                raise ShrinkwoodError(sample.response.mismatch, name=name)
            yield
        except BaseException:
            self._forget()
            raise

    def _seed(self) -> int:
        return as_seed(getattr(self, "random_state", 0))

    def _check_fitted(self) -> None:
        if "design_" not in vars(self):
            raise UnfittedError(
                _("This {name} is not fitted yet. Call fit first.", name=type(self).__name__)
            )

    def _announced(self, sample: Sample) -> Sample:
        """Warn of the new rows that the fit cannot answer for as usual."""
        sample.new_levels.announce(self.design_, self.n_rows_, self._answers_new_levels)
        return sample

    def summary(self) -> Summary:
        """The settings and the rows used, for a model that has nothing more to say."""
        self._check_fitted()
        return Summary(repr(self._without_pending()), [rows_line(self.n_rows_, self.n_dropped_)])

    @partitionwise
    def outside_domain(self, X: Any) -> np.ndarray:
        """For each row, whether it lies where the model has seen no data.

        That is at a level that the fit never saw, well beyond a numeric column's training range,
        or off the joint cloud of those columns, even inside every range. About 5% of fresh rows
        from the training distribution are flagged on the smallest tables, and far fewer on large
        ones.
        """
        return self._outside(self.protocol.read_quietly(X))

    def _outside(self, sample: Sample) -> np.ndarray:
        """One flag per row of the user's table."""
        flags = np.zeros(sample.n_table, bool)
        flags[sample.rows] = self.domain_.outside(sample.columns.numbers)
        return flags if sample.has_new_level is None else flags | sample.has_new_level

    def __sklearn_is_fitted__(self) -> bool:
        return "design_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = (
            self._capabilities.routes_missing or getattr(self, "missing", "") == "impute"
        )
        return tags

    def _axis_sizes(self) -> dict[str, int]:
        n_outputs = len(self.classes_) if "classes_" in vars(self) else 1
        return {"columns": len(self.design_.names), "outputs": n_outputs}


M = TypeVar("M", bound=Model, covariant=True)


class ModelProtocol(DeclaredProtocol[M]):
    """`model.protocol`: what tools call on any model.

    A member that a subclass may change calls the model's hook of that name, which documents it.
    """

    @property
    def capabilities(self) -> Capabilities:
        return self._model._capabilities

    def settings_for(self, family: Family) -> dict[str, Any]:
        return self._model._settings_for(family)

    @property
    def unused_settings(self) -> tuple[str, ...]:
        return self._model._unused_settings

    @property
    def expected_failed_checks(self) -> dict[str, str]:
        return self._model._expected_failed_checks

    @property
    def response_task(self) -> Task:
        return self._model._response_task

    def named_roles(self) -> Roles:
        return self._model._named_roles()

    @property
    def honoured_roles(self) -> set[str]:
        return self._model._honoured_roles

    def read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        return self._model._read_training(X, y, sample_weight, **roles)

    def fit_sample(self, sample: Sample) -> M:
        return self._model._fit_sample(sample)

    def fit_final(self, sample: Sample) -> M:
        return self._model._fit_final(sample)

    def check_fits_partitions(self) -> None:
        self._model._check_fits_partitions()

    def fit_partitions(self, parts: Partitions) -> M:
        return self._model._fit_final_partitions(parts)

    def check_fitted(self) -> None:
        self._model._check_fitted()

    @property
    def answers_new_levels(self) -> bool:
        return self._model._answers_new_levels

    def refuse_filled_gaps(self) -> None:
        """For whatever bounds a coefficient: every refit would share the bias of the fill."""
        if self._model.design_.indicators:
            raise ShrinkwoodError(
                "Gaps in {columns} were filled in. That serves prediction but biases the"
                " coefficients, so they get no interval. Use missing='drop'.",
                columns=listed(self._model.design_.indicators),
            )

    def read_quietly(self, X: Any, y: Any = None, **options: Any) -> Sample:
        """New rows under the fitted design, without a word on those that are left out."""
        self.check_fitted()
        name, keeps = type(self._model).__name__, self.answers_new_levels
        return new_sample(
            self._model.design_, X, y, model_name=name, keeps_unknown=keeps, **options
        )

    def read_new(self, X: Any, **roles: Any) -> Sample:
        """The rows of `X` that can be predicted; see `Sample.expand_to_table` for their results."""
        sample = self._model._announced(self.read_quietly(X, roles=Roles(**roles)))
        if sample.n_dropped:
            warnings.warn(
                _(
                    "{n_dropped:,} of {n_table:,} rows get a missing result, for lack of"
                    " {dropped}.",
                    n_dropped=sample.n_dropped,
                    n_table=sample.n_table,
                    dropped=listed(sample.dropped),
                ),
                MissingResultWarning,
                stacklevel=user_level(),
            )
        return sample

    def read_unscored(self, X: Any, roles: Roles, sample_weight: Any = None) -> Sample:
        """The usable rows of `X` with these roles, for a tool that averages over them."""
        return self._model._announced(
            self.read_quietly(X, roles=roles, sample_weight=sample_weight)
        )

    def read_scored(self, X: Any, y: Any = None, sample_weight: Any = None) -> Sample:
        """The usable rows of `X` with their response, and the weights or groups that it has."""
        self.check_fitted()
        sample = self.read_quietly(
            X,
            y,
            task=self.response_task,
            classes=getattr(self._model, "classes_", None),
            roles=self.named_roles().within(X),
            sample_weight=sample_weight,
        )
        if not self._model._announced(sample).n:
            where = sample.new_levels.describe(self._model.design_, is_answered=False)
            raise ShrinkwoodError("No row can be scored. {where}", where=where)
        return sample

    def matches_training_data(self, sample: Sample) -> str | None:
        """ "same" for the training rows, "reordered" for them in another order, else None."""
        given, training = fingerprint(sample), tuple(self._model.fingerprint_)
        digest = vars(self._model).get("_rows_digest_")
        if given[:2] != training[:2] or (digest is not None and digest != rows_digest(sample)):
            return None
        match = (
            self._model._row_hashes_.match(sample)
            if "_row_hashes_" in vars(self._model)
            else "same"
        )
        return "reordered" if match and given != training else match

    def seen_rows(self, sample: Sample, *, in_doubt: bool = True) -> np.ndarray:
        """Which of these rows the fit may have had; `in_doubt` is the answer if it cannot tell."""
        if self.matches_training_data(sample):
            return np.ones(sample.n, bool)
        if "_row_hashes_" not in vars(self._model):
            return np.zeros(sample.n, bool)
        return self._model._row_hashes_.seen(sample, in_doubt=in_doubt)

    @property
    def had_uneven_counts(self) -> bool:
        """Whether the fit had a `sample_weight` that a tool must be given again."""
        return "_unweighted_fingerprint_" in vars(self._model)

    def is_training_table(self, X: Any, y: Any = None) -> bool:
        """Whether the fit had these rows, in any order, with or without a `sample_weight`."""
        training = vars(self._model).get("_unweighted_fingerprint_", self._model.fingerprint_)
        with suppress(ShrinkwoodError):  # other rows need not fit the model's roles
            return fingerprint(self.read_training(X, y))[:2] == tuple(training)[:2]
        return False

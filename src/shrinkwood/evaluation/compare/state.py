"""What a comparison learned, and the further fits that findings and reports draw on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.audit.findings import findings_table
from shrinkwood.audit.inputs import Classical, Disparity, Results
from shrinkwood.audit.screening import SetAside
from shrinkwood.design.groups import By, by_columns
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.narrowing import has_coefficients, has_penalty_path
from shrinkwood.estimator.registry import model_label
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.compare.classical import classical_fit
from shrinkwood.evaluation.compare.curvature import linear_shortfall
from shrinkwood.evaluation.cross_validation.absorbing import FactorAbsorber
from shrinkwood.evaluation.cross_validation.candidates import ComparisonProblem, named_candidate
from shrinkwood.evaluation.cross_validation.cv_results import CVResults, Refitted
from shrinkwood.evaluation.cross_validation.limits import (
    is_python_bound,
    n_predictors,
    why_skip_plain,
)
from shrinkwood.evaluation.cross_validation.sizes import SIZES
from shrinkwood.evaluation.cross_validation.subsample import Subsample
from shrinkwood.evaluation.decisions.disparities import disparities
from shrinkwood.evaluation.decisions.subgroups import subgroups
from shrinkwood.evaluation.metrics.measures import MEASURES
from shrinkwood.interpretation.importance import permutation_importance
from shrinkwood.interpretation.permutation import Importances
from shrinkwood.language import _, percent, quote, quote_all
from shrinkwood.numerics.seeds import random_rows

_FEWEST_PERIODS = 20
_ONE_THREAD_UP_TO = 500


@dataclass(frozen=True, eq=False)
class ComparisonState(ComparisonProblem):
    cv_results: CVResults
    models: Refitted
    recommended: str
    most_accurate: str
    beats_baseline: bool
    only_ranks: bool
    set_aside: list[SetAside]
    is_task_given: bool
    unit: str | None = None
    se: str | None = None
    cluster: str | None = None
    _importances: dict[tuple[str, tuple[str, ...]], Importances] = field(
        default_factory=dict, init=False
    )

    @property
    def shows_first_fold(self) -> bool:
        return self.sample.n > SIZES.refit_to_show_up_to or isinstance(self.table, Subsample)

    def shown(self, name: str) -> Supervised:
        """The fit to draw: on all rows, unless that would take long and show nothing new."""
        return self.models[name] if self._is_refitted(name) else self.cv_results.fitted[name][0]

    def _is_refitted(self, name: str) -> bool:
        model = self.cv_results.candidates[name].model
        return not (self.shows_first_fold or isinstance(model, FactorAbsorber))

    def prepare_to_show(self, names: list[str]) -> None:
        """Make at once the fits that `shown` would make in turn."""
        if self.sample.n > _ONE_THREAD_UP_TO:
            self.models.fit_side_by_side(filter(self._is_refitted, names), self.n_jobs)

    @property
    def skips_examples(self) -> bool:
        """Shapley values cost the square of the predictors, unless coefficients give them."""
        model = self.cv_results.fitted[self.recommended][0]
        is_linear = has_coefficients(model) and self.sample.task == "regression"
        return n_predictors(self.sample) > SIZES.wide_columns and not is_linear

    def _skipped(self) -> list[str]:
        """Sentences on what was left out because of the table's shape."""
        by_reason: dict[str | None, list[str]] = {}
        for name, candidate in self.cv_results.candidates.items():
            if candidate.is_skipped:
                by_reason.setdefault(candidate.obstacle, []).append(model_label(name))
        sentences = [
            _("Skipped: {models}. {reason}", models=quote_all(labels), reason=reason)
            for reason, labels in by_reason.items()
        ]
        if sentences:
            sentences.append(_("A model that you name with the option models is never skipped."))
        if self.classical.is_skipped and self.classical.failure in by_reason:
            sentences.append(_("The classical table is skipped for the same reason."))
        elif self.classical.is_skipped:
            why = self.classical.failure
            sentences.append(_("The classical table is skipped. {reason}", reason=why))
        if self.skips_examples and self.beats_baseline:
            sentences.append(
                _("The report explains no single row: that is too slow with so many predictors.")
            )
        return sentences

    def importance(self, name: str) -> Importances:
        """Correlated numbers are shuffled as one."""
        return self._permutation_importance(name)

    def _permutation_importance(self, name: str, *alone: str) -> Importances:
        """Of all the predictors, or of these ones, each by itself."""
        if (name, alone) not in self._importances:
            self._importances[name, alone] = permutation_importance(
                self.cv_results.unseen(name),
                self.cv_results.candidates[name].sample,
                among=list(alone) or self._selected(name),
                together=not alone,
                seed=self.seed,
                max_rows=SIZES.explanations,
                max_variables=30,
                n_jobs=self._jobs_for(name),
            )
        return self._importances[name, alone]

    def _jobs_for(self, name: str) -> int | None:
        """The threads for many predictions or refits of a model."""
        is_quick = (
            self.sample.n <= _ONE_THREAD_UP_TO and n_predictors(self.sample) <= SIZES.wide_columns
        )
        return 1 if is_quick or is_python_bound(name, self.sample) else self.n_jobs

    def _selected(self, name: str) -> list[str] | None:
        """On a wide table, the few columns that a selecting model reads, which spares a search."""
        fits: list[Any] = self.cv_results.fitted[name]
        if n_predictors(self.sample) <= SIZES.wide_columns or not (
            fits[0].protocol.capabilities.selects_terms
            and fits[0].protocol.capabilities.has_coefficients
        ):
            return None
        terms = [fit.design_.term_of[np.atleast_2d(fit.coef_).any(axis=0)] for fit in fits]
        sources = fits[0].design_.term_sources()
        return list(dict.fromkeys(c for t in np.unique(np.concatenate(terms)) for c in sources[t]))

    def by_importance(self, name: str, members: list[str]) -> list[str]:
        """The members of a correlated set, the most important by itself first."""
        if len(members) == 1:
            return members
        alone = (
            self._permutation_importance(name, *members).by_variable["importance"].reindex(members)
        )
        return alone.sort_values(ascending=False, kind="stable").index.tolist()

    def _plain_on_all_rows(self) -> Any:
        """The classical model, or its twin with gaps filled in: complete rows can show a
        separation or a constant column that the rows of the comparison do not have."""
        model, complete = self.classical.model, self.classical.sample
        if model is None or not (model.separated_ or model.aliased_):
            return model
        if max(complete.n, model.n_rows_) >= self.sample.n:
            return model
        twin, sample, *_rest = named_candidate(self.plain_name, self)
        try:
            return None if why_skip_plain(sample) else twin.protocol.fit_sample(sample)
        except ShrinkwoodError:  # more columns than rows
            return None

    def _additive(self) -> Supervised:
        if "gam" in self.models:
            return self.shown("gam")
        model, sample, *_rest = named_candidate("gam", self)
        rows = random_rows(sample.n, SIZES.refit_to_show_up_to, self.seed)
        return model.protocol.fit_sample(sample.take(rows))

    def _disparities(self, by: By | None, threshold: float) -> list[Disparity]:
        response, name = self.sample.design.formula.response, self.recommended
        columns = set(by_columns(by))
        if by is None or (response is not None and columns & set(response.columns())):
            return []
        is_predictor = columns <= {*self.cv_results.candidates[name].sample.design.schema.sources()}
        groups = subgroups(self.table, by)
        return disparities(self.cv_results, name, groups, threshold, is_predictor)

    def findings(
        self, new: Any = None, *, by: By | None = None, threshold: float = 0.5
    ) -> pd.DataFrame:
        """With `new` rows, also whether the models have seen anything like them; with `by`, whether
        its groups suffer unequal errors at this `threshold`."""
        fitted, name, scorer = self.cv_results.fitted, self.recommended, self.cv_results.scorer
        measure = scorer.family.measures[0]
        is_penalized = (
            self.sample.classes is not None
            and fitted[name][0].protocol.capabilities.has_penalty_path
        )
        results = Results(
            self.table,
            self.sample.without_smooths(),
            self.set_aside,
            new,
            classical=self.classical,
            scores=self.cv_results.table,
            measure=measure,
            power=MEASURES[measure].power,
            beats_baseline=self.beats_baseline,
            only_ranks=self.only_ranks,
            losses=pd.Series(
                scorer.weights * scorer.loss(self.cv_results.predicted(name)), scorer.rows
            ),
            plain=self._plain_on_all_rows(),
            featured=[key for key in (name, self.plain_name) if key in self.models],
            penalized=self.shown(name) if is_penalized else None,
            lasso=next((fit for fit in fitted.get("lasso", []) if has_penalty_path(fit)), None),
            shortfall=linear_shortfall(self.cv_results, self.plain_name, self._additive),
            skipped=self._skipped(),
            by=by_columns(by),
            disparities=self._disparities(by, threshold),
            is_task_given=self.is_task_given,
            seed=self.seed,
            n_jobs=self._jobs_for("lasso"),
        )
        return findings_table(results)

    @property
    def _is_series(self) -> bool:
        """A time that was given may only mark a few waves of unrelated rows."""
        if self.sample.time is None or self.sample.task == "survival":
            return False
        was_recognised = any(column.reason == "series" for column in self.set_aside)
        return was_recognised or len(np.unique(self.sample.time)) >= _FEWEST_PERIODS

    @cached_property
    def share_between_groups(self) -> float | None:
        """The intraclass correlation of the response, before any predictor."""
        if not self.has_random_intercept:
            return None
        model, sample, *_rest = named_candidate("mixed", self)
        formula = replace(sample.design.formula, terms=[], intercept=True)
        design = replace(sample.design, formula=formula, indicators=[]).laid_out()
        try:
            fit: Any = model.protocol.fit_sample(sample.with_design(design))
        except ShrinkwoodError:  # the response never varies within a group
            return None
        return float(fit.statistics_["icc"])

    def about_groups(self) -> str:
        """A sentence on `share_between_groups`, if there is one."""
        if (share := self.share_between_groups) is None:
            return ""
        sentence = _(
            "{share} of the variance of {response} lies between the groups of {column} (the"
            " intraclass correlation).",
            share=percent(share),
            response=quote(self.sample.design.response_name),
            column=quote(self.roles.groups),
        )
        if self.sample.task == "regression":
            return sentence
        return (
            f"{sentence} {_('That is on the scale of the link: log-odds, or the log of a count.')}"
        )

    @cached_property
    def classical(self) -> Classical:
        """Unless `se` or `cluster` is given, its errors are a survey's, clustered by the groups,
        HAC for a series, or else left to the fit."""
        se, cluster = self.se, self.cluster
        if se is None and cluster is None and self.roles.survey is None:
            cluster = self.unit or self.roles.groups
            se = "hac" if cluster is None and self._is_series else None
        return classical_fit(self, se, cluster)

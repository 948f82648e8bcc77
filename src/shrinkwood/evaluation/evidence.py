"""What a comparison learned, and the further fits that findings and reports draw on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from shrinkwood.audit.findings import findings_table
from shrinkwood.audit.inputs import Classical, Results
from shrinkwood.audit.screening import SetAside
from shrinkwood.design.intake import NoRowsError, training_sample
from shrinkwood.design.roles import Roles
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.candidates import Problem
from shrinkwood.evaluation.cv_results import ROWS_EXPLAINED, CVResults
from shrinkwood.evaluation.measures import MEASURES
from shrinkwood.evaluation.plan import plain_fit_obstacle
from shrinkwood.interpretation.importance import permutation_importance
from shrinkwood.interpretation.partial_dependence import dependence
from shrinkwood.language import _, number

_HC3_UP_TO = 250  # Long and Ervin (2000): on fewer rows, HC1 rejects too often
_REFIT_TO_SHOW_UP_TO = 20_000


@dataclass(frozen=True, eq=False)
class Evidence(Problem):
    cv_results: CVResults
    models: Mapping[str, Supervised]
    recommended: str
    most_accurate: str
    beats_baseline: bool
    set_aside: list[SetAside]
    se: str | None = None
    cluster: str | None = None
    _importances: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def shows_first_fold(self) -> bool:
        return self.sample.n > _REFIT_TO_SHOW_UP_TO

    def shown(self, name: str) -> Supervised:
        """The fit to draw: on all rows, unless that would take long and show nothing new."""
        return self.cv_results.fitted[name][0] if self.shows_first_fold else self.models[name]

    def importance(self, name: str) -> pd.DataFrame:
        if name not in self._importances:
            self._importances[name] = permutation_importance(
                self.cv_results.unseen(name),
                self.cv_results.candidates[name].sample,
                seed=self.seed,
                max_rows=ROWS_EXPLAINED,
                max_variables=30,
                n_jobs=self.n_jobs,
            )
        return self._importances[name]

    def dependence(self, name: str, count: int = 3) -> list[pd.DataFrame]:
        """Partial dependence on the most important numbers and factors."""
        sample, model = self.cv_results.candidates[name].sample, self.shown(name)
        texts = {c for text in sample.design.schema.texts.values() for c in text.columns()}
        importance = self.importance(name)["importance"]
        useful = importance.index[importance > 0]
        leading = [variable for variable in useful if variable not in texts][:count]
        return [dependence(model, sample, [variable], seed=self.seed) for variable in leading]

    def findings(self, new: Any = None) -> pd.DataFrame:
        """With `new` rows, also whether the models have seen anything like them."""
        fitted, name = self.cv_results.fitted, self.recommended
        measure = self.cv_results.scorer.family.measures[0]
        is_penalized = self.sample.classes is not None and fitted[name][0].has_penalty_path
        results = Results(
            self.table,
            self.sample,
            self.set_aside,
            new,
            classical=self.classical,
            scores=self.cv_results.table,
            measure=measure,
            power=MEASURES[measure].power,
            beats_baseline=self.beats_baseline,
            featured=[own for own in (name, self.plain_name) if own in self.models],
            penalized=self.shown(name) if is_penalized else None,
            lasso=next((fit for fit in fitted.get("lasso", []) if fit.has_penalty_path), None),
            seed=self.seed,
            n_jobs=self.n_jobs,
        )
        return findings_table(results)

    @cached_property
    def classical(self) -> Classical:
        """Unless `se` or `cluster` says otherwise, its errors are clustered by the groups, or else
        robust where classical ones would be wrong."""
        weights, task = self.roles.weights, self.sample.task
        cluster = self.roles.groups if self.se is None and self.cluster is None else self.cluster
        model = self.make_model(self.plain_name, cluster=cluster, se=self.se)
        if obstacle := plain_fit_obstacle(self.sample, is_asked_for=False):
            return Classical(failure=obstacle)
        try:
            roles = Roles(weights=weights, cluster=cluster)
            sample = training_sample(model.formula, self.table.frame, task=task, roles=roles)
            if len(sample.design.names) + sample.design.intercept > sample.n:
                few = _("Too few rows are complete: {count}.", count=number(sample.n))
                return Classical(failure=few)
            if self.se != "classical":  # weights of mean 1, so that their unit shows nowhere
                sample = sample.with_roles(weights=sample.weights)
            model.fit_final(sample)
            may_switch = (
                model.family_object.is_least_squares and self.se is None and cluster is None
            )
            if may_switch and (weights is not None or model.unequal_variances(sample) < 0.05):
                model.set_params(se="hc3" if sample.n <= _HC3_UP_TO else "hc1").fit_final(sample)
        except NoRowsError:
            return Classical(failure=_("No row is complete."))
        except ShrinkwoodError as error:
            return Classical(failure=str(error))
        return Classical(model, sample)

"""What a comparison learned, and the further fits that findings and reports draw on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.audit.screening import SetAside
from shrinkwood.design.intake import NoRowsError, Roles, training_sample
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Supervised
from shrinkwood.evaluation import lineup
from shrinkwood.evaluation.cv_results import ROWS_EXPLAINED, CVResults
from shrinkwood.evaluation.plan import at_most, plain_fit_obstacle
from shrinkwood.interpretation.importance import permutation_importance
from shrinkwood.interpretation.partial_dependence import dependence
from shrinkwood.language import _, number
from shrinkwood.linear.robust import unequal_variances

_HC3_UP_TO = 250  # Long and Ervin (2000): on fewer rows, HC1 rejects too often
_REFIT_TO_SHOW_UP_TO = 20_000


class Classical(NamedTuple):
    """The plain linear model on the complete rows, or the reason why there is none."""

    model: Any = None
    sample: Any = None
    failure: str = ""


@dataclass(frozen=True, eq=False)
class Evidence:
    formula: str
    table: Table
    roles: Roles
    sample: Sample
    contest: CVResults
    models: Mapping[str, Supervised]
    recommended: str
    beats_baseline: bool
    set_aside: list[SetAside]
    seed: int
    n_jobs: int | None
    se: str | None = None
    cluster: str | None = None
    _importances: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)

    @property
    def plain_name(self) -> str:
        return lineup.plain_model(self.sample.task, self.sample.n_classes)

    def some_rows(self, most: int) -> Sample:
        sample = self.sample
        return (
            sample
            if sample.n <= most
            else sample.take(at_most(np.arange(sample.n), most, self.seed))
        )

    @property
    def shows_first_fold(self) -> bool:
        return self.sample.n > _REFIT_TO_SHOW_UP_TO

    def shown(self, name: str) -> Supervised:
        """The fit to draw: on all rows, unless that would take long and show nothing new."""
        return self.contest.fitted[name][0] if self.shows_first_fold else self.models[name]

    def importance(self, name: str) -> pd.DataFrame:
        if name not in self._importances:
            self._importances[name] = permutation_importance(
                self.contest.unseen(name),
                self.contest.entrants[name].sample,
                seed=self.seed,
                max_rows=ROWS_EXPLAINED,
                max_variables=30,
                n_jobs=self.n_jobs,
            )
        return self._importances[name]

    def dependence(self, name: str, count: int = 3) -> list[pd.DataFrame]:
        """Partial dependence on the most important numbers and factors."""
        sample, importance = self.contest.entrants[name].sample, self.importance(name)["importance"]
        texts = {c for text in sample.design.schema.texts.values() for c in text.columns()}
        leading = [
            variable for variable in importance.index[importance > 0] if variable not in texts
        ]
        model = self.shown(name)
        return [
            dependence(model, sample, [variable], seed=self.seed) for variable in leading[:count]
        ]

    @cached_property
    def classical(self) -> Classical:
        """Unless `se` or `cluster` says otherwise, its errors are clustered by the groups, or else
        robust where classical ones would be wrong."""
        weights, task = self.roles["weights"], self.sample.task
        cluster = self.roles["groups"] if self.se is None and self.cluster is None else self.cluster
        settings = {"formula": self.formula, "weights": weights, "cluster": cluster, "se": self.se}
        model: Any = lineup.make_model(
            self.plain_name, task, self.sample.n_classes, **settings, n_jobs=self.n_jobs
        )
        if obstacle := plain_fit_obstacle(self.sample, is_asked_for=False):
            return Classical(failure=obstacle)
        try:
            roles = {"weights": weights, "cluster": cluster}
            sample = training_sample(self.formula, self.table.frame, task=task, roles=roles)
            if len(sample.design.names) + sample.design.intercept > sample.n:
                few = _("Too few rows are complete: {count}.", count=number(sample.n))
                return Classical(failure=few)
            if self.se != "classical":  # weights of mean 1, so that their unit shows nowhere
                sample = replace(sample, prior_weights=sample.weights)
            model.fit_final(sample)
            is_ours = task == "regression" and self.se is None and cluster is None
            if is_ours and (
                weights is not None or unequal_variances(model.estimate_, sample) < 0.05
            ):
                model.set_params(se="hc3" if sample.n <= _HC3_UP_TO else "hc1").fit_final(sample)
        except NoRowsError:
            return Classical(failure=_("No row is complete."))
        except ShrinkwoodError as error:
            return Classical(failure=str(error))
        return Classical(model, sample)

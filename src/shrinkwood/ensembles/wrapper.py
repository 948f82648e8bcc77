"""What the models that are made of other models share."""

from dataclasses import field
from typing import Any, ClassVar, Self

from sklearn.base import clone

from shrinkwood.design.response.kinds import Task
from shrinkwood.design.roles import Roles
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.language import _
from shrinkwood.numerics.seeds import RandomState
from shrinkwood.results.lines import rows_line


class Wrapper(Supervised):
    """Its members share their rows, so a role that one of them names holds for all."""

    formula: Any = field(default=None, kw_only=False)
    missing: str = "drop"
    weights: str | None = None
    groups: str | None = None
    random_state: RandomState = 0
    n_jobs: int | None = -1

    estimators_: list[Supervised] = fitted("members")

    _expected_failed_checks: ClassVar[dict[str, str]] = {
        f"check_sample_weight_equivalence_on_{kind}_data": "A row's copies are drawn together."
        for kind in ("dense", "sparse")
    }

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(
            uses_scheduler=True,
            takes_offset=all(
                member.protocol.capabilities.takes_offset for member in self._given_members()
            ),
            two_classes_only=any(
                member.protocol.capabilities.two_classes_only for member in self._given_members()
            ),
        )

    @property
    def _honoured_roles(self) -> set[str]:
        by_member = [member.protocol.honoured_roles for member in self._given_members()]
        return set.intersection(*by_member) if by_member else super()._honoured_roles

    @property
    def _answers_new_levels(self) -> bool:
        return all(member.protocol.answers_new_levels for member in self.estimators_)

    def _given_members(self) -> list[Supervised]:
        """The members that were given as estimators and not by name, unfitted."""
        raise NotImplementedError

    def _combined_formula(self) -> str | None:
        """One formula that reads every column that any member does."""
        raise NotImplementedError

    def _adopt(self, task: Task, formula: str | None) -> Self:
        """Take this task and formula, where the settings leave them open."""
        raise NotImplementedError

    def _named_roles(self) -> Roles:
        members = (member.protocol.named_roles() for member in self._given_members())
        return super()._named_roles().merged(*members)

    def _summary_lines(self, *details: str) -> list[str]:
        lines = [rows_line(self.n_rows_, self.n_dropped_), *details]
        if self._is_classifier() and len(self.classes_) == 2:
            lines.append(_("The positive class is {value}.", value=listed([self.positive_class_])))
        return lines

    def _check_state(self) -> None:
        members = self.estimators_
        if not (members and all(isinstance(member, Supervised) for member in members)):
            raise ShrinkwoodError("The members are damaged. Fit and save the model again.")


def formula_of(model: Supervised) -> str | None:
    return model._combined_formula() if isinstance(model, Wrapper) else model.formula


def adapted(model: Supervised, task: Task, formula: str | None = None) -> Any:
    """An unfitted copy that has this task and formula, unless it has its own."""
    model = clone(model)
    if isinstance(model, Wrapper):
        return model._adopt(task, formula)
    model.formula = model.formula or formula
    return model

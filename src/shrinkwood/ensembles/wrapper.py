"""What the models that are made of other models share."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from shrinkwood.design.intake import Roles
from shrinkwood.design.response import Task
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Supervised
from shrinkwood.estimator.declared import fitted


class Wrapper(Supervised):
    """Its members share their rows, so a role that one of them names holds for all."""

    takes_offset = True  # each member accepts or refuses it
    estimators_: list[Supervised] = fitted()

    @property
    def answers_new_levels(self) -> bool:
        return all(member.answers_new_levels for member in self.estimators_)

    def _built(self) -> list[Supervised]:
        """The members that are estimators already, unfitted."""
        raise NotImplementedError

    def _whole_formula(self) -> str | None:
        """One formula that reads every column that any member does."""
        raise NotImplementedError

    def _adopt(self, task: Task, formula: str | None) -> Self:
        """Take this task and formula, where the settings leave them open."""
        raise NotImplementedError

    def named_roles(self) -> Roles:
        return merged_roles(
            [super().named_roles(), *(member.named_roles() for member in self._built())]
        )


def merged_roles(declared: Iterable[Roles]) -> Roles:
    merged: Roles = {}
    for roles in declared:
        for role, value in roles.items():
            if merged.get(role) is None:
                merged[role] = value
            elif value is not None and not is_same_role(value, merged[role]):
                raise ShrinkwoodError(
                    f"The models name different {role}: {merged[role]!r:.40} and {value!r:.40}."
                    " As they share their rows, give only one."
                )
    return merged


def is_same_role(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)


def formula_of(model: Supervised) -> str | None:
    return model._whole_formula() if isinstance(model, Wrapper) else model.formula


def adapted(model: Supervised, task: Task, formula: str | None = None) -> Any:
    """An unfitted copy that has this task and formula, unless it has its own."""
    model = clone(model)
    if isinstance(model, Wrapper):
        return model._adopt(task, formula)
    model.formula = model.formula or formula
    return model


def given_roles(roles: Roles) -> Roles:
    return {role: value for role, value in roles.items() if value is not None}

"""One object per family. No other package tests a family's name: it asks the object."""

from typing import Any

from shrinkwood.design.response import Task
from shrinkwood.errors import check_choice
from shrinkwood.families.classes import Logit, Multinomial, Probit
from shrinkwood.families.family import Family
from shrinkwood.families.gaussian import Gaussian
from shrinkwood.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Gaussian, Logit, Probit, Poisson, Multinomial)
}


def family_named(name: Any) -> Family:
    """The family of a `family` setting."""
    check_choice("family", name, FAMILIES)
    return FAMILIES[name]()


def default_family(task: Task, n_classes: int = 0) -> Family:
    """The family of a response's plain linear model, whose loss also ranks the other models."""
    if task == "classification":
        return Logit() if n_classes <= 2 else Multinomial()
    return Poisson() if task == "count" else Gaussian()

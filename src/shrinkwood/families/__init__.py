"""One object per family. No other package tests a family's name: it asks the object."""

from difflib import get_close_matches
from typing import Any

from shrinkwood.design.response import Task
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.classes import Logit, Multinomial, Probit
from shrinkwood.families.family import Family
from shrinkwood.families.gaussian import Gaussian
from shrinkwood.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Gaussian, Logit, Probit, Poisson, Multinomial)
}


def family_named(name: Any) -> Family:
    """The family of a `family` setting."""
    if isinstance(name, str) and name in FAMILIES:
        return FAMILIES[name]()
    nearest = get_close_matches(str(name).casefold(), FAMILIES, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    options = ", ".join(map(repr, FAMILIES))
    raise ShrinkwoodError(f"family={name!r} is not known.{hint} Choose from {options}.")


def default_family(task: Task, n_classes: int = 0) -> Family:
    """The family of a response's plain linear model, whose loss also ranks the other models."""
    if task == "classification":
        return Logit() if n_classes <= 2 else Multinomial()
    return Poisson() if task == "count" else Gaussian()

"""One object per family. No other package tests a family's name: it asks the object."""

import re
from difflib import get_close_matches
from typing import Any

from shrinkwood.design.response.kinds import Task
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.classes import GroupedLogit, GroupedProbit, Logit, Multinomial, Probit
from shrinkwood.families.cox import ProportionalHazards
from shrinkwood.families.family import Family
from shrinkwood.families.gamma import Gamma
from shrinkwood.families.gaussian import Gaussian
from shrinkwood.families.negbin import NegativeBinomial
from shrinkwood.families.ordinal import Ordinal
from shrinkwood.families.poisson import Poisson
from shrinkwood.language import _, deferred

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        *(Gaussian, Logit, Probit, Poisson, NegativeBinomial, Gamma, Ordinal, Multinomial),
        *(GroupedLogit, GroupedProbit, ProportionalHazards),
    )
}
# What R, Stata and statsmodels call them, in lower case and without punctuation.
_ADVICE_BY_ALIAS = {
    "quasipoisson": deferred(
        "family='poisson', whose errors allow for overdispersion when there is any"
    ),
    "quasibinomial": deferred(
        "family='binomial', whose errors allow for overdispersion when there is any"
    ),
    "negativebinomial|negbinomial|negbinom|nb|nb2|nbinom|nbinom2|glmnb|nbreg|negbin": deferred(
        "family='negbin', which estimates theta"
    ),
    "gamma(linklog|log)?": deferred("family='gamma', which has the log link"),
    "polr|clm|ologit|ocat|ordered|orderedlogit|cumulative|propodds": "family='ordinal'",
    "(quasi)?binomial(link)?probit": "family='probit'",
    "binomial(link)?(logit)?|logistic|bernoulli": deferred("family='binomial', or 'logit'"),
    "poisson(linklog|log)?": "family='poisson'",
    "multinom|mlogit": "family='multinomial'",
    "gaussian|normal|lm|ols": deferred(
        "OLS, or family='gaussian' in a penalised or additive model"
    ),
}


def known_family(name: Any) -> Family | None:
    """The family of a `family` setting, if it names one."""
    kind = FAMILIES.get("logit" if name == "binomial" else name) if isinstance(name, str) else None
    return kind() if kind else None


def family_named(name: Any) -> Family:
    """The family of a `family` setting."""
    if family := known_family(name):
        return family
    letters = re.sub(r"\([\d.\s]*\)$|[\W_]", "", str(name).casefold())
    for aliases, advice in _ADVICE_BY_ALIAS.items():
        if re.fullmatch(aliases, letters):
            raise ShrinkwoodError(
                "family={name!r} is not known by that name. Use {ours}.", name=name, ours=_(advice)
            )
    nearest = get_close_matches(str(name).casefold(), FAMILIES, n=1)
    hint = _(" Did you mean {nearest!r}?", nearest=nearest[0]) if nearest else ""
    options = ", ".join(repr(key) for key, kind in FAMILIES.items() if kind.task != "proportion")
    raise ShrinkwoodError(
        "family={name!r} is not known.{hint} Choose from {options}.",
        name=name,
        hint=hint,
        options=options,
    )


def default_family(task: Task, n_classes: int = 0) -> Family:
    """The family of a response's plain linear model, whose loss also ranks the other models."""
    if task == "classification":
        return Logit() if n_classes <= 2 else Multinomial()
    if task == "survival":
        return ProportionalHazards()
    if task == "proportion":
        return GroupedLogit()
    return Poisson() if task == "count" else Gaussian()

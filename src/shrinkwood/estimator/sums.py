"""How a model says that its output is a sum, from which Shapley values are worked out exactly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.families.links import IDENTITY, Link

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised


class Member(NamedTuple):
    """A model whose predictions count for `share`. `level_counts` are those of its resample."""

    share: float
    model: Any
    level_counts: dict[str, np.ndarray] | None = None


class Product(NamedTuple):
    """Σ_r a_r(x)·b_r(z) for two `columns`. `factors` gives a, rows by r, and b, by outputs too."""

    columns: tuple[str, str]
    factors: Callable[[Sample], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, kw_only=True)
class Sum:
    """On the scale of `link`, a model's output is `terms` plus `trees`, or a mean of `members`.

    There is one output, or one per class; probabilities that are not sums are then their softmax.

    Attributes:
        terms: the value for each row of all but the trees, with the constant and any offset.
        reads: for each function that `terms` adds up, offsets apart, the table's columns in it.
            None stands for the design's terms.
        products: functions that `terms` adds up too, and that `reads` leaves out.
        coefficients: of `sample.matrix()`, where `terms` has that product in it.
        trees: `Trees` on `sample.features()`. Tree t adds `tree_share` of its value to output
            t % `cycle`, unless its leaves hold every output.
        about: of two classes, the position in `classes_` of the one that a lone output is for.
        averages_unknown: whether the model answers for a level that it never saw with its mean
            answer for the known ones. If not, `terms` or `members` get such rows as they are.
    """

    link: Link = IDENTITY
    terms: Callable[[Sample], np.ndarray] | None = None
    reads: Sequence[Sequence[str]] | None = None
    products: Sequence[Product] = ()
    coefficients: np.ndarray | None = None
    trees: Any = None
    tree_share: float = 1.0
    cycle: int = 1
    members: Sequence[Member] = ()
    about: int = 1
    averages_unknown: bool = True


def linear_sum(model: "Supervised", family: Family, **parts: Any) -> Sum | None:
    """The `Sum` of a model whose `terms` give the linear predictor of `family`."""
    if family.two_classes:
        parts["about"] = list(model.classes_).index(model.positive_class_)
    elif family.is_ordered:
        return None  # one predictor for several classes is the score of none of them
    return Sum(link=family.link, **parts)

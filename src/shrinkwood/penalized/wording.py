"""What must be said beside penalised coefficients, in a summary or a report."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from shrinkwood.language import _, quote, quote_all

if TYPE_CHECKING:
    from shrinkwood.penalized.base import Penalized


def notes(model: "Penalized") -> Iterator[str]:
    """The class that the signs point to, then any separation and duplicates."""
    if model.protocol.family_object.two_classes:
        yield _(
            "The positive class is {positive}: a positive coefficient makes it more likely.",
            positive=model.positive_class_,
        )
    if model.separated_ and model.protocol.is_relaxed:
        yield _(
            "There is separation: with {names}, the refit would be infinite, so the path stopped"
            " while the fit was still improving. Use relax=False.",
            names=quote_all(model.separated_),
        )
    elif model.separated_:
        yield _(
            "There is separation: for some rows, {response} follows with certainty from {names}."
            " Only the penalty keeps such a coefficient finite, so read its sign and not its size.",
            response=quote(model.design_.response_name),
            names=quote_all(model.separated_),
        )
    if model.duplicates_:
        yield _(
            "Left at 0 as duplicates: {copies}. The data cannot tell them from {originals}.",
            copies=quote_all(model.duplicates_),
            originals=quote_all(dict.fromkeys(model.duplicates_.values())),
        )

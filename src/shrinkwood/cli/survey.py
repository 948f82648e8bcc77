"""The options that state a survey's design."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from shrinkwood.cli.options import shared_option, with_signature

if TYPE_CHECKING:
    from shrinkwood.design.survey import Survey

_option = partial(shared_option, panel="A survey, whose weights are --weights")
_SURVEY = [
    _option("strata", str, "--strata", "COLUMN", "The strata."),
    _option("psu", str, "--psu", "COLUMN", "The primary sampling units."),
    _option("fpc", str, "--fpc", "COLUMN", "The number of units in each stratum's population."),
    _option("domain", str, "--domain", "CONDITION", 'The rows to study, such as "age >= 18".'),
    _option("replicates", str, "--replicates", "PATTERN", 'Replicate weights, such as "wt*".'),
    _option(
        "scale", str, "--replicate-scale", "SCALE", "jackknife, brr, bootstrap, sdr or a number."
    ),
]


@dataclass(frozen=True)
class SurveyOptions:
    """Those that are `given`, under the names of `Survey`'s settings."""

    given: dict[str, Any]

    def survey(self, weights: str | None) -> "Survey | None":
        """None if no option is given: weights alone make no survey."""
        from shrinkwood.design.survey import Survey

        settings = dict(self.given)
        with suppress(KeyError, ValueError):
            settings["scale"] = float(settings["scale"])
        return Survey(weights=weights, **settings) if settings else None


def with_survey_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options, which it receives together as `sampling`."""

    @wraps(command)
    def gathered(**arguments: Any) -> None:
        given = {p.name: text for p in _SURVEY if (text := arguments.pop(p.name)) is not None}
        command(**arguments, sampling=SurveyOptions(given))

    return with_signature(gathered, command, "sampling", _SURVEY)

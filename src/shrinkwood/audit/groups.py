"""Whom a model fails more than others."""

from collections.abc import Iterator

from shrinkwood.audit.inputs import Disparity, Finding, Results
from shrinkwood.design.groups import joined
from shrinkwood.language import _, deferred, number, percent, quote

_RATES = {
    "false_positive_rate": deferred(
        "Negative cases are wrongly flagged {high} of the time in {above}, against {low} in"
        " {below}."
    ),
    "false_negative_rate": deferred(
        "Positive cases are missed {high} of the time in {above}, against {low} in {below}."
    ),
    "error_rate": deferred(
        "The predicted class is wrong {high} of the time in {above}, against {low} in {below}."
    ),
}
_CALIBRATIONS = {
    "calibration": deferred(
        "For the same observed risk, the predicted one is {points} points higher in {above} than"
        " in {below}."
    ),
    "calibration_high": deferred(
        "Among the higher risks, predictions exceed outcomes by {points} points more in {above}"
        " than in {below}."
    ),
    "calibration_low": deferred(
        "Among the lower risks, predictions exceed outcomes by {points} points more in {above}"
        " than in {below}."
    ),
}


def unequal_errors(results: Results) -> Iterator[Finding]:
    if not results.disparities:
        return
    sentences = [
        _("Errors differ by {column} more than chance explains.", column=quote(joined(results.by))),
        *map(_described, results.disparities),
    ]
    if results.sample.n_classes == 2:
        sentences.append(
            _(
                "When base rates differ between groups, no imperfect model can have both equal"
                " calibration and equal error rates: which to favour is a choice of policy."
            )
        )
    yield Finding(results.by, " ".join(sentences))


def _described(gap: Disparity) -> str:
    names = {"above": quote(gap.above), "below": quote(gap.below)}
    if gap.measure in _RATES:
        return _(_RATES[gap.measure], high=percent(gap.high), low=percent(gap.low), **names)
    points = number(round(100 * (gap.high - gap.low)))
    return _(_CALIBRATIONS[gap.measure], points=points, **names)

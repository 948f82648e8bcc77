"""How much resampling a comparison does: less per row as the table grows."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from shrinkwood.design.roles import NO_ROLES, Roles, columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.evaluation.cross_validation.limits import n_coefficients, n_predictors
from shrinkwood.evaluation.cross_validation.sizes import SIZES
from shrinkwood.language import _, number, quote
from shrinkwood.numerics.seeds import child_seeds
from shrinkwood.resampling.folds import CV, Fold, at_most, make_folds
from shrinkwood.resampling.split import forward_folds, one_split


@dataclass(frozen=True)
class Plan:
    """`kind` is "shuffled", "stratified", "time" or "given". `groups` and `time` name columns."""

    folds: list[Fold]
    kind: str
    grouped: bool
    repeats: int = 1
    groups: str | None = None
    time: str | None = None

    @property
    def overlap(self) -> float:
        """Held-out rows per training row: the term that Nadeau and Bengio (2003) add to 1/K."""
        return sum(len(test) for _, test in self.folds) / sum(len(train) for train, _ in self.folds)

    @property
    def n_training_rows(self) -> int:
        """Over the folds of one repeat."""
        return sum(len(train) for train, _ in self.folds) // self.repeats

    def describe(self) -> str:
        count = len(self.folds) // self.repeats
        train, test = (number(len(side)) for side in self.folds[0])
        if count == 1:
            sentences = [
                _(
                    "One split: {train} training rows and {test} held-out rows.",
                    train=train,
                    test=test,
                )
            ]
        else:
            sentences = [_("Cross-validation in {count} folds.", count=count)]
        if self.repeats > 1:
            sentences.append(_("It is repeated {count} times.", count=self.repeats))
        if self.kind == "stratified":
            sentences.append(_("Each class keeps its share."))
        if self.time:
            sentences.append(
                _("Models learn from earlier rows only, by {column}.", column=quote(self.time))
            )
        elif self.kind == "time":
            sentences.append(_("Models learn from earlier rows only."))
        if self.grouped and self.groups:
            sentences.append(_("No group of {column} is on both sides.", column=quote(self.groups)))
        elif self.grouped:
            sentences.append(_("No group is on both sides."))
        return " ".join(sentences)


def make_plan(
    sample: Sample,
    cv: CV,
    repeats: int,
    test_size: float | None,
    seed: int,
    roles: Roles = NO_ROLES,
) -> Plan:
    check_integer("repeats", repeats)
    if sample.n < SIZES.fewest_to_compare:
        raise ShrinkwoodError(
            "A comparison on unseen rows needs at least {fewest_rows} rows with a response; the"
            " table has {n}.",
            fewest_rows=SIZES.fewest_to_compare,
            n=sample.n,
        )
    if cv is not None and test_size is not None:
        raise ShrinkwoodError("Give cv (folds) or test_size (one split), not both.")
    is_given = cv is not None and not isinstance(cv, Integral)
    if is_given and sample.time is not None:
        raise ShrinkwoodError("With time, cv must be a number of periods.")
    groups, time = (next(iter(columns_named(role)), None) for role in (roles.groups, roles.time))
    groups = groups or (roles.survey and roles.survey.psu)
    if repeats > 1 and time:
        raise ShrinkwoodError(
            "Only shuffled folds can be repeated, and these follow {time!r}. Leave repeats out; or,"
            " if the rows are unrelated, give no time and use the option independent.",
            time=time,
        )
    if repeats > 1 and (is_given or sample.time is not None):
        raise ShrinkwoodError("Only shuffled folds can be repeated: these would not change.")
    width = n_predictors(sample)
    cells = sample.n * width if width > SIZES.wide_columns else 0
    is_large = sample.n > SIZES.five_folds_up_to or (
        cells > SIZES.five_folds_up_to_cells and sample.n >= SIZES.fewest_for_one_split
    )
    is_capped = cv is None and test_size is None and is_large
    if is_capped:
        test_size = 0.3
    elif cv is None:
        is_small = sample.n <= SIZES.ten_folds_up_to and cells <= SIZES.ten_folds_up_to_cells
        cv = 10 if is_small and sample.time is None else 5
        if sample.classes is not None and sample.time is None and sample.n <= cv:
            cv = sample.n // 2  # folds of one row would give the baseline an AUC of 0

    folds = []
    for draw in [seed, *child_seeds(seed, repeats - 1).tolist()]:
        if test_size is not None:
            folds.append(
                one_split(sample.n, test_size, draw, sample.stratify_by, sample.groups, sample.time)
            )
        elif sample.time is not None:
            check_integer("cv", cv, 2)
            folds += forward_folds(sample.time, _period_starts(sample, cv), sample.groups)
        else:
            folds += make_folds(cv, sample, draw)
    if is_capped:
        most = SIZES.most_on_each_side
        folds = [(at_most(train, most, seed), at_most(test, most, seed)) for train, test in folds]
    shuffled = "shuffled" if sample.classes is None else "stratified"
    kind = "given" if is_given else shuffled if sample.time is None else "time"
    return Plan(folds, kind, sample.groups is not None and not is_given, repeats, groups, time)


def _period_starts(sample: Sample, count: int) -> np.ndarray:
    """As shares of the rows. A short series keeps up to half of them for its first fit, which would
    otherwise have too few rows to say anything of the last."""
    needed = SIZES.first_period_per_coefficient * (1 + n_coefficients(sample)) / sample.n
    first = max(1 / (count + 1), min(needed, 0.5))
    return np.linspace(first, 1, count + 1)[:-1]

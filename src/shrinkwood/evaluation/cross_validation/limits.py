"""What a comparison skips, or fits another way, on a wide table or with factors of many levels.

Over 500 predictors, it skips the forest from 10 million cells in all the training folds. Boosting
goes too if there are under 4 rows per predictor, and so does the tree from 30 million cells.

The plain linear model is skipped past 500 coefficients on a long table. For classes, it is also
skipped when a tenth of the levels of a factor of 100 or more lack a class (for the ordered logit,
lie wholly in an extreme one).
"""

from collections import Counter
from itertools import chain

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.estimator.registry import MODELS
from shrinkwood.evaluation.cross_validation.sizes import SIZES
from shrinkwood.families import known_family
from shrinkwood.language import _, number, quote
from shrinkwood.linear.ordered import order_of

_SHARE_LACKING_A_CLASS = 0.1
_MOST_MIXED_COEFFICIENTS, _MOST_MIXED_WORK = 150, 2e7
_MOST_PYTHON_BOUND_CELLS = 250_000


def n_predictors(sample: Sample) -> int:
    """Numbers and factors. A text's words are sparse, and cost far less than as many columns."""
    schema = sample.design.schema
    return len(schema.numbers) + len(schema.levels)


def n_coefficients(sample: Sample) -> int:
    """Of the plain linear model, without its intercepts."""
    return len(sample.design.names) * max(1, sample.n_classes - 1)


def is_python_bound(name: str, sample: Sample) -> bool:
    """Whether this model's fit is mostly Python's work, which a second thread only slows down."""
    entry, cells = MODELS.get(name), sample.n * n_coefficients(sample)
    if entry is None or entry.interpolates or cells > _MOST_PYTHON_BOUND_CELLS:
        return False
    return entry.is_default or entry.rank == 1


def _plain_work(sample: Sample) -> float:
    """The cost of the plain model's fit; a likelihood takes several steps."""
    return sample.n * n_coefficients(sample) ** 2 * (1 if sample.task == "regression" else 5)


def _many_levels(sample: Sample) -> list[str]:
    """The factors of many levels that are terms by themselves, and part of no other term."""
    design = sample.design
    uses = Counter(chain(*design.formula.terms))
    return [
        name
        for name, levels in design.schema.levels.items()
        if len(levels) >= SIZES.many_levels and uses[name] == 1 and (name,) in design.formula.terms
    ]


def factors_to_absorb(sample: Sample) -> list[str]:
    """Those that least squares or Poisson's likelihood had better take as fixed effects."""
    is_worth_it = _plain_work(sample) > SIZES.work_worth_absorbing
    return _many_levels(sample) if is_worth_it and sample.task in ("regression", "count") else []


def plain_fit_obstacle(sample: Sample) -> str | None:
    """Why the plain linear model cannot be fitted, in the current language."""
    if len(sample.design.names) + sample.design.intercept > sample.n:
        return _("The model has more columns than rows, which takes a penalty, as in the lasso.")
    return None


def _too_slow(sample: Sample) -> str:
    return _(
        "With {coefficients} coefficients and {rows} rows, the fit would be too slow.",
        coefficients=number(n_coefficients(sample)),
        rows=number(sample.n),
    )


def why_skip_plain(sample: Sample, *, is_ordered: bool = False) -> str | None:
    """Why the plain linear model is not worth fitting unasked, in the current language."""
    coefficients = n_coefficients(sample)
    if _plain_work(sample) > SIZES.most_plain_work and coefficients > SIZES.wide_columns:
        return _too_slow(sample)
    for name in _many_levels(sample) if sample.classes is not None else []:
        codes, count = sample.columns.codes[name], len(sample.design.schema.levels[name])
        seen = np.zeros((count + 1, sample.n_classes), bool)  # the last row takes the gaps
        seen[codes, sample.y] = True
        is_separated = seen.sum(axis=1) < sample.n_classes
        if is_ordered:  # only if all the level's rows lie at one end
            is_separated = (seen.sum(axis=1) == 1) & seen[:, order_of(sample)[[0, -1]]].any(axis=1)
        lacking = int(is_separated[:-1].sum())
        if lacking > _SHARE_LACKING_A_CLASS * count:
            return _(
                "Of the {count} levels of {name}, {lacking} lack a class, so their coefficients"
                " would be infinite (separation).",
                count=number(count),
                name=quote(name),
                lacking=number(lacking),
            )
    return None


def why_skip(name: str, sample: Sample, n_training_rows: int) -> str | None:
    """Why a model of the default line-up is left out, given the rows of all training folds."""
    if (family := known_family(name)) and family.is_ordered:
        return why_skip_plain(sample, is_ordered=True)
    width, cost = n_predictors(sample), MODELS[name].cost
    if sample.design.formula.random:
        return _why_skip_mixed(sample)
    if width <= SIZES.wide_columns or cost.is_worth_it(sample.n, width, n_training_rows):
        return None
    return _(
        "With {columns} predictors and {rows} rows, the fit would be too slow.",
        columns=number(width),
        rows=number(sample.n),
    )


def _why_skip_mixed(sample: Sample) -> str | None:
    """Laplace's Hessian takes several passes over the rows for each coefficient."""
    coefficients = n_coefficients(sample)
    work = sample.n * coefficients * (1 if sample.task == "regression" else 20)
    if coefficients <= _MOST_MIXED_COEFFICIENTS and work <= _MOST_MIXED_WORK:
        return None
    return _too_slow(sample)

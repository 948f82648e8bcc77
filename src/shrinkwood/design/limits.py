"""Limits on formulas, on what they expand to and on values, all well above real use."""

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _

MAX_FORMULA_LENGTH = 100_000
MAX_NESTING = 50
MAX_OPERATIONS = 200
MAX_DEGREE = 30
MAX_EXPANDED_COLUMNS = 50_000
MAX_DENSE_CELLS = 1_000_000_000

# Squares of predictors are summed, and so are fourth powers of the response.
MAX_PREDICTOR_SIZE = 1e140
MAX_RESPONSE_SIZE = 1e70

# Past so many classes, they need so many rows each on average.
ROWS_PER_CLASS = {100: 2, 1_000: 10}
MAX_CLASS_CELLS = 250_000_000


def check_size(name: str, size: float, limit: float) -> None:
    """Refuse a column whose largest absolute value is `size`, if arithmetic would lose it."""
    if size > limit or 0 < size < 1 / limit:
        raise ShrinkwoodError(
            "{name!r} is of the order of {size:.0e}, {fault} to square and sum. Rescale it,"
            " or take its logarithm.",
            name=name,
            size=size,
            fault=_("too large") if size > 1 else _("too small"),
        )


def check_class_count(name: str, n_classes: int, n_rows: int, n_repeated: float) -> None:
    """Refuse a measurement or an identifier that was taken for classes."""
    for most, least in ROWS_PER_CLASS.items():
        if n_classes > most and max(n_rows, n_repeated) < least * n_classes:
            limit = _(
                "past {most:,} classes, they need {least} rows each on average",
                most=most,
                least=least,
            )
            break
    else:
        if n_classes <= max(ROWS_PER_CLASS) or n_rows * n_classes <= MAX_CLASS_CELLS:
            return
        limit = _(
            "their probabilities would pass the limit of {limit:,} cells", limit=MAX_CLASS_CELLS
        )
    raise ShrinkwoodError(
        "{name} has {n_classes:,} classes in {n_rows:,} rows; {limit}. Merge rare classes or, if"
        " it is a number, use a regressor.",
        name=name,
        n_classes=n_classes,
        n_rows=n_rows,
        limit=limit,
    )

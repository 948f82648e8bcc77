"""The lines that every summary repeats."""

from shrinkwood.language import _, number


def rows_line(n_rows: float, n_dropped: int) -> str:
    return _(
        "{n_rows} rows used, {n_dropped} left out.",
        n_rows=number(n_rows),
        n_dropped=number(n_dropped),
    )


def positive_class_line(positive: object) -> str:
    return _("Positive class: {positive}.", positive=positive)

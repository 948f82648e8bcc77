"""The lines that every summary repeats."""

from shrinkwood.language import number


def rows_line(n_rows: float, n_dropped: int) -> str:
    return f"{number(n_rows)} rows used, {number(n_dropped)} left out."


def positive_class_line(positive: object) -> str:
    return f"Positive class: {positive}."

"""The lines that every summary repeats."""


def rows_line(n_rows: int, n_dropped: int) -> str:
    return f"{n_rows:,} rows used, {n_dropped:,} left out."


def positive_class_line(positive: object) -> str:
    return f"Positive class: {positive}."

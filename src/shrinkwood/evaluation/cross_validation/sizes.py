"""The sizes of table at which a comparison changes its method, and so its results.

What depends on the model is the `Cost` in its registry entry. Every rule reads the table and never
the clock, so a report is the same on any machine.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    """Each is a number of rows, unless its name says otherwise. Cells are rows times columns."""

    wide_columns: int = 500
    """Predictors, or coefficients, beyond which a table is wide."""

    # Sampling a large table.
    unsampled_up_to: int = 1_000_000  # of a table that is already in memory
    sample_cells: int = 25_000_000
    sample_between: tuple[int, int] = (20_000, 400_000)
    sought_per_rare_level: int = 10
    coefficients_on_all_rows: int = 1_000  # a model with more is fitted to the sample alone

    # Folds. A wide table is as costly as a long one, so its cells count too.
    fewest_to_compare: int = 6
    ten_folds_up_to: int = 2_000
    ten_folds_up_to_cells: int = 1_000_000
    five_folds_up_to: int = 100_000
    five_folds_up_to_cells: int = 5_000_000
    fewest_for_one_split: int = 5_000
    most_on_each_side: int = 200_000  # of that one split
    first_period_per_coefficient: int = 3

    # The plain linear model, whose work is rows times squared coefficients.
    many_levels: int = 100
    work_worth_absorbing: float = 1e9
    most_plain_work: float = 5e10

    # The most that each use of a fitted model reads.
    training_scores: int = 5_000
    explanations: int = 2_000
    held_out_errors: int = 20_000
    diagnostics: int = 100_000
    refit_to_show_up_to: int = 20_000  # beyond, figures show the first fold's fit


SIZES = Sizes()

"""The response: numbers, counts or classes."""

import warnings
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.containers import as_column
from shrinkwood.design.expressions import Expression, without_factor
from shrinkwood.design.formula import response_of
from shrinkwood.design.limits import MAX_RESPONSE_SIZE, check_size
from shrinkwood.design.syntax import quoted, with_response
from shrinkwood.design.table import (
    Table,
    as_factor,
    as_frame,
    as_numbers,
    is_dask,
    kind_of,
    label,
    recoded,
    refuse_dask,
)
from shrinkwood.design.transforms import Values, evaluate, learn_state
from shrinkwood.errors import ShrinkwoodError, listed, suggestion

Task: TypeAlias = Literal["regression", "count", "classification", "unsupervised"]

_NEGATIVE_OF = {"yes": "no", "oui": "non", "true": "false", "vrai": "faux"}
_TRUTH_VALUES = {"true": "1", "false": "0", "1": "true", "0": "false"}


def as_vector(values: Any, name: str, n: int) -> np.ndarray | pd.Series:
    """One value per row, from anything that holds them; plain numbers stay an array."""
    refuse_dask(values)
    if sparse.issparse(values):
        raise ShrinkwoodError(f"{name} must be one dense value per row, not a sparse matrix.")
    frame = None if isinstance(values, np.ndarray | list | pd.Series) else as_frame(values)
    values = as_column(values) if frame is None else frame
    if values.ndim == 2 and values.shape[1] == 1 and name == "y":
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        values = as_column(values[:, 0] if frame is None else frame.iloc[:, 0])
    if values.shape != (n,):
        raise ShrinkwoodError(
            f"{name} must have one value for each of the {n:,} rows, but its shape is"
            f" {values.shape}."
        )
    if values.dtype.kind == "c":
        raise ShrinkwoodError(f"Complex data not supported in {name}.")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return np.asarray(values)
    return values


def as_floats(values: np.ndarray | pd.Series, name: str) -> np.ndarray:
    numbers = values if isinstance(values, np.ndarray) else as_numbers(values, name)
    numbers = np.ascontiguousarray(numbers, dtype=np.float64)
    if np.isinf(numbers).any():
        raise ShrinkwoodError(f"{name!r} holds an infinity. Correct it or make it missing.")
    return numbers


def infer_task(values: np.ndarray | pd.Series, name: str) -> Task:
    """Text, categories and two values are classes; other numbers are regression."""
    is_text = isinstance(values, pd.Series) and kind_of(values, name) == "factor"
    return "classification" if is_text or len(pd.unique(values)) == 2 else "regression"


def code_numbers(values: np.ndarray | pd.Series, name: str, task: Task) -> np.ndarray:
    if isinstance(values, pd.Series) and kind_of(values, name) == "factor":
        raise ShrinkwoodError(
            f"The response {name!r} holds categories such as {values.iloc[0]!r}, but this model"
            " predicts numbers. Use a classifier, or family='logit'."
        )
    y = as_floats(values, name)
    check_size(name, max(y.max(), -y.min()), MAX_RESPONSE_SIZE)
    if task == "count" and y.min() < 0:
        raise ShrinkwoodError(f"The response {name!r} must be a count, but holds {y.min():g}.")
    return y


def code_classes(
    values: np.ndarray | pd.Series, name: str, classes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in the sorted classes, which are found here unless a model already has them."""
    if classes is not None:
        factor = as_factor(values)
        known = as_factor(classes)
        codes = recoded(factor, [known.levels[code] for code in known.codes]).codes
        if (codes < 0).any():
            unseen = listed(factor.levels[code] for code in np.unique(factor.codes[codes < 0]))
            raise ShrinkwoodError(f"{name!r} has {unseen}, a class that the model never saw.")
        return codes.astype(np.intp), classes
    if isinstance(values, pd.Series):
        categories = getattr(values.dtype, "categories", None)
        if categories is None and kind_of(values, name) == "number":
            values = np.array(values.tolist())
        elif categories is not None and categories.dtype.kind in "biuf":
            values = np.asarray(values, categories.dtype)
        else:
            factor = as_factor(values.astype(object))
            return factor.codes.astype(np.intp), np.array(factor.levels, dtype=object)
    codes, classes = pd.factorize(values, sort=True)
    if classes.dtype.kind == "f":
        as_floats(classes, name)
        if len(classes) > 2 and (classes != np.round(classes)).any():
            raise ShrinkwoodError(
                f"Unknown label type: the response {name!r} is continuous, with values such as"
                f" {classes[classes != np.round(classes)][0]:g}, but this model predicts classes."
            )
    return codes, classes


def levels_present(column: Any) -> list[str]:
    """The labels that some row has: in a categorical's own order, otherwise sorted."""
    factor = as_factor(column)
    counts = np.bincount(factor.codes + 1, minlength=len(factor.levels) + 1)[1:]
    return [factor.levels[code] for code in np.flatnonzero(counts)]


def find_level(wanted: object, levels: list[str], name: str) -> str:
    """The level that a user means, who may type 1.0 for 1, or TRUE for True or for 1."""
    text = label(wanted)
    if text in levels:
        return text
    spellings = {text.casefold(), _TRUTH_VALUES.get(text.casefold())}
    spellings.add(label(pd.to_numeric(text, errors="coerce")))
    matches = [level for level in levels if level.casefold() in spellings - {"nan"}]
    if len(matches) != 1:
        raise ShrinkwoodError(f"In {name}, no row has {text!r}. {suggestion(text, levels)}")
    return matches[0]


def baseline_among(levels: list[str], response: Expression | None = None) -> str:
    """The `ref` of C(y, ref=), else the negative of a yes/no pair, else the first level."""
    if response is not None and "ref" in dict(response.settings):
        return find_level(dict(response.settings)["ref"], levels, response.name)
    if len(levels) == 2:
        first, second = (level.strip().casefold() for level in levels)
        if _NEGATIVE_OF.get(first) == second:
            return levels[1]
    return levels[0]


def baseline_of(column: Any) -> str:
    """The label of a raw column's baseline, by the rule that responses and treatments share."""
    return baseline_among(levels_present(as_vector(column, "The column", len(column))))


def baseline_index(classes: np.ndarray, baseline: str | None) -> int:
    """Where the baseline stands in `classes`. The first serves if a fold or a resample lacks it."""
    return next((k for k, value in enumerate(classes) if label(value) == baseline), 0)


def with_positive(formula: str, data: Any, level: object) -> str:
    """The formula whose response, which has two classes, has `level` as its positive class."""
    response = response_of(formula)
    if response is None:
        raise ShrinkwoodError("A positive class needs a response on the left of ~, as in 'y ~ x'.")
    source = without_factor(response)
    levels = levels_present(_distinct_responses(source, data))
    if len(levels) != 2:
        raise ShrinkwoodError(
            f"A positive class needs a response with two values, but {source.name} has"
            f" {len(levels):,} ({listed(levels)}). To choose the baseline of several classes, write"
            f" C({source.name}, ref=...) on the left of ~."
        )
    positive = find_level(level, levels, source.name)
    baseline = levels[1 - levels.index(positive)]
    if "ref" in dict(response.settings) and baseline_among(levels, response) == positive:
        raise ShrinkwoodError(
            f"{response.name} makes {positive!r} the baseline, so it cannot be the positive class"
            " too. Keep one of the two."
        )
    if "'" in baseline and '"' in baseline:
        raise ShrinkwoodError(f"A formula cannot quote the level {baseline!r}. Rename it.")
    quote = '"' if "'" in baseline else "'"
    spelled = quoted(source.value) if source.operation == "column" else source.name
    return with_response(formula, f"C({spelled}, ref={quote}{baseline}{quote})")


def _distinct_responses(source: Expression, data: Any) -> np.ndarray | pd.Series:
    if is_dask(data):
        known = Table(data._meta)
        used = [data.columns[known.position(name)] for name in source.columns()]
        data = data[used].drop_duplicates().compute()
    frame = as_frame(data)
    if frame is None:
        raise ShrinkwoodError("A formula needs a table with named columns.")
    table = Table(frame)
    if source.operation == "column":
        table.kind(source.value)  # refuses a column of mixed types
        return table.series(source.value)
    state = learn_state([source], lambda e, known: Values(evaluate(e, table.values, known), None))
    return evaluate(source, table.values, state)

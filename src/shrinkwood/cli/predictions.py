"""What `shrinkwood predict` needs from a model: the types of its columns, and its results."""

import re
import warnings
from inspect import signature
from typing import Any

import pandas as pd

from shrinkwood.design.columns import Schema
from shrinkwood.design.table import label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.tables.columns import Wanted

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def column_types(schema: Schema) -> dict[str, Wanted]:
    """How each column was read at fit; None where only an expression of it is known."""
    types: dict[str, Wanted] = dict.fromkeys(schema.sources())
    for name, expression in schema.factors.items():
        source = expression.arguments[0] if expression.operation == "C" else expression
        if source.operation == "column":
            types[source.value] = _type_of_levels(schema.levels[name])
    types |= {text.columns()[0]: [] for text in schema.texts.values()}
    return types | dict.fromkeys(schema.numbers, "number") | dict.fromkeys(schema.dates, "date")


def _type_of_levels(levels: list[str]) -> Wanted:
    """The levels of C(dose) are numbers, which another file may spell 2,50 rather than 2.5."""
    if all(map(_NUMBER.fullmatch, levels)):
        return "number"
    if all(map(_DATE.fullmatch, levels)):
        return "date"
    return "boolean" if set(levels) <= {"True", "False"} else levels


def results_for(model: Any, table: pd.DataFrame, interval: str, level: float) -> pd.DataFrame:
    """The columns to add to `table`. The first is missing where a row cannot be predicted."""
    rows = table if model.design_.by_name else table[model.design_.schema.sources()]
    with warnings.catch_warnings():
        # The command counts the incomplete rows of all chunks together.
        warnings.filterwarnings("ignore", ".* rows get a missing result")
        bounds = _bounds(model, rows, interval, level)
        if bounds is not None and not hasattr(model, "predict_proba"):
            return bounds.rename(columns={"fit": "prediction"})
        results = pd.DataFrame(_point_results(model, rows), table.index)
    if bounds is not None:
        results = results.join(bounds[["low", "high"]].add_prefix(f"{results.columns[-1]}_"))
    return results.assign(outside_domain=model.outside_domain(rows))


def _bounds(model: Any, rows: pd.DataFrame, interval: str, level: float) -> pd.DataFrame | None:
    method = getattr(model, "predict_interval", None)
    is_linear = method is not None and "kind" in signature(method).parameters
    if interval == "confidence" and not is_linear:
        raise ShrinkwoodError("--interval confidence needs an OLS or GLM model.")
    is_class = interval == "prediction" and hasattr(model, "predict_proba")
    if method is None or interval == "none" or is_class:
        return None
    if not is_linear:
        return method(rows, level=level)
    if interval == "prediction" and isinstance(model.weights, str) and model.weights not in rows:
        message = f"Prediction intervals need each row's weight, in a column {model.weights!r}."
        warnings.warn(message, stacklevel=1)
        return None
    return method(rows, kind=interval, level=level)


def _point_results(model: Any, rows: pd.DataFrame) -> dict[str, Any]:
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(rows)
        classes = pd.array(model.classes_).take(probabilities.argmax(axis=1))
        classes[pd.isna(probabilities[:, 0])] = None
        names = [f"probability_{label(name)}" for name in model.classes_.tolist()]
        return {"prediction": classes, **dict(zip(names, probabilities.T, strict=True))}
    if hasattr(model, "labels_") and hasattr(model, "predict"):
        return {"prediction": pd.array(model.predict(rows), dtype="Int64")}
    if hasattr(model, "predict"):
        return {"prediction": model.predict(rows)}
    if hasattr(model, "loadings_"):
        scores = pd.DataFrame(model.transform(rows)).to_numpy()
        return dict(zip(model.get_feature_names_out(), scores.T, strict=True))
    raise ShrinkwoodError(f"A {type(model).__name__} does not predict new rows.")


def with_results(table: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Side by side. A result whose name the table already has gets a number: prediction_2."""
    names = []
    for name in results.columns:
        candidates = (name if i == 1 else f"{name}_{i}" for i in range(1, table.shape[1] + 2))
        names.append(next(c for c in candidates if c not in table.columns))
    return pd.concat([table, results.set_axis(names, axis=1)], axis=1)

"""What `shrinkwood predict` needs from a model: the types of its columns, and its results."""

import re
import warnings
from typing import Any

import pandas as pd

from shrinkwood.design.table import label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.tables.columns import Wanted

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def column_types(model: Any) -> dict[str, Wanted]:
    """How each column was read at fit; None where only an expression of it is known."""
    schema = model.design_.schema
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


def results_for(model: Any, table: pd.DataFrame, level: float) -> pd.DataFrame:
    """The columns to add to `table`. The first is missing where a row cannot be predicted."""
    rows = table if model.design_.by_name else table[model.design_.schema.sources()]
    with warnings.catch_warnings():
        # The command counts the incomplete rows of all chunks together.
        warnings.filterwarnings("ignore", ".* rows get a missing result")
        if _has_intervals(model, rows):
            return model.predict_interval(rows, level=level).rename(columns={"fit": "prediction"})
        results = pd.DataFrame(_point_results(model, rows), table.index)
    return results.assign(outside_domain=model.outside_domain(rows))


def _has_intervals(model: Any, rows: pd.DataFrame) -> bool:
    if hasattr(model, "predict_proba") or not hasattr(model, "predict_interval"):
        return False
    weights = getattr(model, "weights", None)
    if type(model).__name__ == "OLS" and isinstance(weights, str) and weights not in rows:
        warnings.warn(f"Intervals need the weights, in a column {weights!r}.", stacklevel=1)
        return False
    return True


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

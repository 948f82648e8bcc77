"""What `shrinkwood predict` needs from a model: the types of its columns, and its results."""

import re
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeGuard

import pandas as pd

from shrinkwood.design.columns import Schema
from shrinkwood.design.frames.table import label
from shrinkwood.design.new_levels import MissingResultWarning, NewLevels, part_of_a_batch
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.conformal import too_few_errors
from shrinkwood.estimator.narrowing import (
    finds_clusters,
    has_components,
    has_inference,
    predicts_effects,
)
from shrinkwood.estimator.risk_scores import RiskScored, as_times
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.language import _
from shrinkwood.runtime.parallel.threads import single_blas
from shrinkwood.tables.options import Wanted

if TYPE_CHECKING:
    from shrinkwood.estimator.base import Model

_LEVEL = 0.95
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
    types |= {name: [] for factor in schema.absorbed for name in factor.text_columns()}
    types |= dict.fromkeys(schema.numbers, "number") | dict.fromkeys(schema.dates, "date")
    return {name: types[name] for name in schema.sources()}


def _type_of_levels(levels: list[str]) -> Wanted:
    """The levels of C(dose) are numbers, which another file may spell 2,50 rather than 2.5."""
    if all(map(_NUMBER.fullmatch, levels)):
        return "number"
    if all(map(_DATE.fullmatch, levels)):
        return "date"
    return "boolean" if set(levels) <= {"True", "False"} else levels


def model_columns(model: "Model", table: pd.DataFrame) -> pd.DataFrame:
    """A model fitted on an array reads its columns by position."""
    return table if model.design_.by_name else table[model.design_.schema.sources()]


class Batch:
    """The predictions for a table that comes in chunks, and what to say of it as a whole."""

    def __init__(
        self, model: "Model", interval: str | None, level: float | None, times: str | None = None
    ) -> None:
        self.times = None if times is None else _times(model, times)
        self.model, self.interval, self.level = model, interval, level
        self.n_rows = self.n_outside = self.n_missing = 0
        self.new_levels = NewLevels()

    def results(self, rows: pd.DataFrame) -> pd.DataFrame:
        design = self.model.design_
        # Between two products, BLAS's threads would spin on the cores that read and write.
        with part_of_a_batch(), single_blas, warnings.catch_warnings():
            # The command counts the incomplete rows of all chunks together.
            warnings.filterwarnings("ignore", category=MissingResultWarning)
            results = _results(self.model, rows, self.interval, self.level)
            if self.times is not None and isinstance(self.model, RiskScored):
                name, predict = "survival", self.model.predict_survival
                if design.statuses and design.statuses.others:
                    name, predict = "risk", self.model.predict_risk
                names = [f"{name}_{time:.15g}" for time in self.times]
                results = results.iloc[:, :-1].assign(
                    **dict(zip(names, predict(rows, self.times).to_numpy().T, strict=True)),
                    outside_domain=results["outside_domain"],
                )
            if design.schema.factors:
                new_levels = self.model.protocol.read_quietly(rows).new_levels
                self.new_levels = NewLevels.total([self.new_levels, new_levels])
        self.n_rows += len(results)
        self.n_outside += int(results["outside_domain"].sum())
        self.n_missing += int(results.iloc[:, 0].isna().sum())
        return results

    def refuse_recoded(self) -> None:
        for message in self.new_levels.recoded(self.model.design_, self.model.n_rows_).values():
            raise ShrinkwoodError(message)

    def notes(self) -> Iterator[str]:
        is_answered, n_new = self.model.protocol.answers_new_levels, self.new_levels.n_new
        if n_new:
            yield _(
                "Note: {message}",
                message=self.new_levels.describe(self.model.design_, is_answered),
            )
        if self.model.protocol.response_task == "survival":
            yield (
                _(
                    "Note: The prediction is the log of a relative hazard: higher is riskier."
                    " --times gives probabilities."
                )
            )
        elif (
            self.interval is None
            and _predicts_numbers(self.model)
            and not self.model.protocol.interval_kinds
        ):
            yield _("Note: {message}", message=self.model.protocol.why_no_interval())
        threshold = self.model.protocol.fitted_state().get("threshold_")
        if threshold is not None and isinstance(self.model, Supervised):
            yield (
                _(
                    "Note: The model predicts {positive_class!r} from a probability of"
                    " {threshold:.3g} up.",
                    positive_class=label(self.model.positive_class_),
                    threshold=threshold,
                )
            )
        tally = _(
            "Rows: {n_rows:,}. Outside the training domain: {n_outside:,}.",
            n_rows=self.n_rows,
            n_outside=self.n_outside,
        )
        if self.n_missing:
            cause = (
                _("Incomplete or with a new level")
                if n_new and not is_answered
                else _("Incomplete")
            )
            tally += _(
                " {cause}, so without a prediction: {n_missing:,}.",
                cause=cause,
                n_missing=self.n_missing,
            )
        yield tally


def _times(model: "Model", text: str) -> list[float]:
    if model.protocol.response_task != "survival":
        raise ShrinkwoodError(
            "--times needs a model with Surv(time, event) on the left of ~. Leave it out."
        )
    return list(dict.fromkeys(as_times(re.split(r"[,;\s]+", text.strip())).tolist()))


def _results(
    model: "Model", rows: pd.DataFrame, interval: str | None, level: float | None
) -> pd.DataFrame:
    """The columns to add to `rows`. The first is missing where a row cannot be predicted."""
    options = _interval_options(model, rows, interval, level)
    if _predicts_numbers(model):
        results = _numbers(model, rows, options)
        if (name := model.protocol.original_name) is None:
            return results
        original = _numbers(model, rows, options, scale="original").drop(columns="outside_domain")
        return pd.concat([results, original.add_suffix(f"_{name}")], axis=1)
    results = pd.DataFrame(_point_results(model, rows), rows.index)
    if options is not None and isinstance(model, Supervised):
        bounds = model.predict_interval(rows, **options)
        prefix = f"probability_{label(model.positive_class_)}_"
        results = results.join(bounds[["low", "high"]].add_prefix(prefix))
    return results.assign(outside_domain=model.outside_domain(rows))


def _predicts_numbers(model: "Model") -> TypeGuard[Supervised]:
    return isinstance(model, Supervised) and not model.protocol.is_classifier()


def _numbers(
    model: Supervised, rows: pd.DataFrame, options: dict[str, Any] | None, **scale: str
) -> pd.DataFrame:
    if options is not None:
        return model.predict_interval(rows, **options, **scale).rename(
            columns={"fit": "prediction"}
        )
    results = pd.DataFrame({"prediction": model.predict(rows, **scale)}, rows.index)
    return results.assign(outside_domain=model.outside_domain(rows))


def _interval_options(
    model: "Model", rows: pd.DataFrame, interval: str | None, level: float | None
) -> dict[str, Any] | None:
    """Intervals that were asked for are given or refused; the default gives what it can."""
    if interval == "none":
        if level is not None:
            raise ShrinkwoodError("--level does not apply with --interval none. Keep one.")
        return None
    is_asked = interval is not None or level is not None
    kinds = model.protocol.interval_kinds if isinstance(model, Supervised) else ()
    # An effect is never observed, so its usual interval is one of confidence.
    kind = interval or ("confidence" if predicts_effects(model) else "prediction")
    if kind not in kinds or not isinstance(model, Supervised):
        if not is_asked:
            return None
        remedy = (
            _("Give --interval {kind}.", kind=kinds[0])
            if kinds
            else _("Leave out --interval and --level.")
        )
        if not kinds and _predicts_numbers(model):
            remedy = model.protocol.why_no_interval()
        raise ShrinkwoodError(
            "This {name} has no {kind} interval. {remedy}",
            name=type(model).__name__,
            kind=kind,
            remedy=remedy,
        )
    if not is_asked and model.protocol.highest_level < _LEVEL:
        warnings.warn(too_few_errors(_LEVEL, model.protocol.highest_level), stacklevel=1)
        return None
    uses_formula = kind == "prediction" and not model.protocol.has_held_out_errors
    weights = model.weights if uses_formula and has_inference(model) else None
    if isinstance(weights, str) and weights not in rows:
        message = _(
            "Prediction intervals need each row's weight, in a column {weights!r}.",
            weights=weights,
        )
        if is_asked:
            raise ShrinkwoodError(message)
        warnings.warn(message, stacklevel=1)
        return None
    return {"kind": kind, "level": level or _LEVEL}


def _point_results(model: "Model", rows: pd.DataFrame) -> dict[str, Any]:
    if isinstance(model, Supervised):
        probabilities = model.predict_proba(rows)
        classes = pd.array(model.classes_).take(model.protocol.class_codes(probabilities))
        classes[pd.isna(probabilities[:, 0])] = None
        names = [f"probability_{label(name)}" for name in model.classes_.tolist()]
        return {"prediction": classes, **dict(zip(names, probabilities.T, strict=True))}
    if finds_clusters(model):
        return {"prediction": pd.array(model.predict(rows), dtype="Int64")}
    if has_components(model):
        scores = pd.DataFrame(model.transform(rows)).to_numpy()
        return dict(zip(model.get_feature_names_out(), scores.T, strict=True))
    raise ShrinkwoodError("A {name} does not predict new rows.", name=type(model).__name__)


def with_results(table: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Side by side. A result whose name the table already has gets a number: prediction_2."""
    names = []
    for name in results.columns:
        candidates = (name if i == 1 else f"{name}_{i}" for i in range(1, table.shape[1] + 2))
        names.append(next(c for c in candidates if c not in table.columns))
    return pd.concat([table, results.set_axis(names, axis=1)], axis=1)

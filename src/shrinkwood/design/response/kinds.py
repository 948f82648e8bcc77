"""The response: numbers, counts, or classes with their baseline."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from shrinkwood.design.formula.expressions import FUNCTIONS, RESPONSE_FUNCTIONS, Expression
from shrinkwood.design.formula.settings import as_tuple
from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.frames.table import as_factor, kind_of, label, recoded
from shrinkwood.design.frames.vectors import Vector, as_floats, as_vector
from shrinkwood.design.levels.bands import order_by_amount
from shrinkwood.design.levels.labels import control_among
from shrinkwood.design.levels.statuses import Statuses
from shrinkwood.design.limits import MAX_RESPONSE_SIZE, check_size
from shrinkwood.errors import ShrinkwoodError, listed, suggestion
from shrinkwood.language import _, deferred

Kind = TypeVar("Kind", bound="Response")
Task: TypeAlias = Literal[
    "regression", "count", "classification", "proportion", "survival", "unsupervised"
]

_NEGATIVE_OF = {"yes": "no", "oui": "non", "true": "false", "vrai": "faux"}
_NEGATIVE_OF |= {"checked": "unchecked", "coché": "non coché"}
_TRUTH_VALUES = {"true": "1", "false": "0", "1": "true", "0": "false"}


class ResponseContext(NamedTuple):
    """What a response is read with. From `classes` to `statuses`, they are a fitted model's.

    `row_number` gives the user's number for a position among the rows that are read.
    """

    name: str
    expression: Expression | None = None
    classes: np.ndarray | None = None
    baseline: str | None = None
    event: str | None = None
    statuses: Statuses | None = None
    row_number: Callable[[int], int] = lambda position: position + 1


@dataclass(frozen=True, eq=False)
class Response:
    """The outcome of each row; this base class stands for having none.

    A new kind, such as successes out of trials, is a subclass under `@response_kind` that gives
    its `task`, its `function` and `read`. Every other member follows from `per_row`.
    """

    y: np.ndarray = field(default_factory=lambda: np.empty(0))
    classes: np.ndarray | None = None
    baseline: str | None = None
    """The label of the class that the others are measured against."""
    order: tuple[str, ...] | None = field(default=None, kw_only=True)
    """The labels of the classes from lowest to highest, if the column or the formula ranks them."""

    task: ClassVar[Task] = "unsupervised"
    function: ClassVar[str | None] = None
    """What asks for this kind on the left of ~. It takes `n_operands` columns."""
    n_operands: ClassVar[int] = 1
    per_row: ClassVar[tuple[str, ...]] = ("y",)
    """The fields that hold one entry per row, or None."""
    mismatch: ClassVar[str] = deferred(
        "This model cannot take a response such as {name}. Use another."
    )

    @classmethod
    def operands_of(cls, written: Expression) -> tuple[Expression, ...]:
        """What `read` is given the values of."""
        return written.arguments

    @classmethod
    def read(cls, context: ResponseContext, *operands: Vector) -> Self:
        """Check and code the values of the complete rows."""
        raise NotImplementedError

    @classmethod
    def empty_rows(cls, *operands: Callable[[], Vector]) -> np.ndarray | None:
        """The rows that say nothing though no value is missing, from all of the table's."""
        return None

    @property
    def intrinsic_weights(self) -> np.ndarray | None:
        """What each row weighs by the nature of its response, as its number of trials."""
        return None

    def learned(self) -> dict[str, Any]:
        """The fields of the design that reading this response settles."""
        return {"baseline": self.baseline}

    @property
    def stratify_by(self) -> np.ndarray | None:
        """Codes whose shares each fold should keep."""
        return None

    def vectors(self) -> dict[str, np.ndarray]:
        """What differs from row to row, and so enters a fingerprint."""
        given = {name: getattr(self, name) for name in self.per_row if len(self.y)}
        return {name: values for name, values in given.items() if values is not None}

    def take(self, rows: np.ndarray | slice) -> Self:
        taken: dict[str, Any] = {name: values[rows] for name, values in self.vectors().items()}
        return replace(self, **taken) if taken else self

    def distinct(self) -> np.ndarray:
        """Enough of the values to tell, over several partitions, whether they vary."""
        return np.array([self.y.min(), self.y.max()]) if len(self.y) else self.y

    def check_varies(self, name: str) -> None:
        if len(self.y) and all(vector.min() == vector.max() for vector in self.vectors().values()):
            raise ShrinkwoodError(
                "The response {name!r} is constant ({y:g} in all {count:,} rows used), so there"
                " is nothing to predict.",
                name=name,
                y=self.y[0],
                count=len(self.y),
            )

    def as_fitted(self, name: str) -> Self:
        """As a model is fitted to it, once a fold or a resample has taken its rows."""
        return self

    def agrees_with(self, passed: Vector) -> bool:
        """Whether a `y` passed beside the formula holds the same values."""
        return np.allclose(as_floats(passed, "y"), self.y, rtol=1e-6, atol=1e-9 * np.ptp(self.y))


KINDS: dict[str, type[Response]] = {}
"""By the function that asks for each, or the task for which it reads a plain column."""


def response_kind(kind: type[Kind]) -> type[Kind]:
    """Let formulas use this kind of response."""
    KINDS.setdefault(kind.task, kind)
    if kind.function:
        KINDS[kind.function] = kind
        if kind.function not in FUNCTIONS:
            operands = tuple(f"column{k + 1}" for k in range(kind.n_operands))
            RESPONSE_FUNCTIONS.setdefault(kind.function, operands)
    return kind


@response_kind
class Numbers(Response):
    task: ClassVar[Task] = "regression"

    @classmethod
    def read(cls, context: ResponseContext, *operands: Vector) -> Self:
        (values,), name = operands, context.name
        if isinstance(values, pd.Series) and kind_of(values, name) == "factor":
            raise ShrinkwoodError(
                "The response {name!r} holds categories such as {value!r}, but this model predicts"
                " numbers. Use a classifier, or family='logit'.",
                name=name,
                value=values.iloc[0],
            )
        y = as_floats(values, name)
        check_size(name, max(y.max(), -y.min()), MAX_RESPONSE_SIZE)
        return cls(y)


@response_kind
class Counts(Numbers):
    task = "count"

    @classmethod
    def read(cls, context: ResponseContext, *operands: Vector) -> Self:
        counts = super().read(context, *operands)
        if (least := counts.y.min()) < 0:
            raise ShrinkwoodError(
                "The response {name!r} must be a count, but holds {least:g}.",
                name=context.name,
                least=least,
            )
        return counts


@response_kind
class Classes(Response):
    """`y` holds positions in `classes`, which are sorted unless a solver has reordered them."""

    classes: np.ndarray

    task = "classification"
    function = "C"
    mismatch = deferred(
        "C() makes classes of the response {name!r}, but this model predicts numbers. Leave C()"
        " out, or use a classifier or family='logit'."
    )

    @classmethod
    def read(cls, context: ResponseContext, *operands: Vector) -> Self:
        (values,), baseline = operands, context.baseline
        y, classes = code_classes(values, context.name, context.classes)
        is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
        levels = levels_present(values) if is_categorical else [*map(label, classes)]
        if context.classes is None:
            baseline = baseline_among(levels, context.expression)
        settings = dict(context.expression.settings) if context.expression else {}
        is_ranked = "levels" in settings or getattr(values.dtype, "ordered", False)
        order = tuple(as_listed(levels, context.expression))
        is_alphabetical = classes.dtype == object and levels == sorted(levels)
        if settings.get("ordered") and not is_ranked and is_alphabetical:
            is_fit = context.classes is None and len(levels) > 2  # two only differ by a sign
            order = tuple(
                ranked(levels, context.name) if is_fit else order_by_amount(levels) or levels
            )
        if context.expression and classes.dtype.kind == "f" and (classes % 1 == 0).all():
            classes = classes.astype(np.int64)  # a gap in the column made its 0 and 1 floats
        return cls(
            y, classes, baseline, order=order if settings.get("ordered", is_ranked) else None
        )

    @property
    def stratify_by(self) -> np.ndarray:
        return self.y

    def distinct(self) -> np.ndarray:
        return self.classes

    def check_varies(self, name: str) -> None:
        self.as_fitted(name)

    def as_fitted(self, name: str) -> Self:
        """Without the classes that no row has."""
        present = np.bincount(self.y, minlength=len(self.classes)) > 0
        if present.sum() < 2:
            raise ShrinkwoodError(
                "{name} has a single class, {label!s}. A classifier needs more than one class.",
                name=name,
                label=self.classes[present][0],
            )
        if present.all():
            return self
        return replace(self, y=(np.cumsum(present) - 1)[self.y], classes=self.classes[present])

    def agrees_with(self, passed: Vector) -> bool:
        passed = passed.astype(int) if self.classes.dtype.kind == "i" else passed
        return np.array_equal(code_classes(passed, "y", self.classes)[0], self.y)


def infer_task(values: Vector, name: str) -> Task:
    """Text, categories and two values are classes; other numbers are regression."""
    is_text = isinstance(values, pd.Series) and kind_of(values, name) == "factor"
    if is_text:
        return "classification"
    has_many = len(pd.unique(np.asarray(values)[:100])) > 2  # which spares hashing them all
    return "regression" if has_many or len(pd.unique(values)) != 2 else "classification"


def code_classes(
    values: Vector, name: str, classes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions in the sorted classes, which are found here unless a model already has them."""
    if classes is not None:
        factor = as_factor(values)
        fitted = as_factor(classes)
        codes = recoded(factor, [fitted.levels[code] for code in fitted.codes]).codes
        if (codes < 0).any():
            unseen = listed(factor.levels[code] for code in np.unique(factor.codes[codes < 0]))
            raise ShrinkwoodError(
                "{name!r} has {unseen}, a class that the model never saw.", name=name, unseen=unseen
            )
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
                "Unknown label type: the response {name!r} is continuous, with values such as"
                " {value:g}, but this model predicts classes.",
                name=name,
                value=classes[classes != np.round(classes)][0],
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
        raise ShrinkwoodError(
            "In {name}, no row has {text!r}. {hint}",
            name=name,
            text=text,
            hint=suggestion(text, levels),
        )
    return matches[0]


def as_listed(levels: list[str], factor: Expression | None) -> list[str]:
    """These levels in the order that C(g, levels=) gives, if it gives one."""
    if factor is None or "levels" not in dict(factor.settings):
        return levels
    wanted = [*map(label, as_tuple(dict(factor.settings)["levels"]))]
    if unlisted := [level for level in levels if level not in wanted]:
        raise ShrinkwoodError(
            "In {name}, levels lacks {unlisted}. List them all.",
            name=factor.name,
            unlisted=listed(unlisted),
        )
    return sorted(levels, key=wanted.index)


def ranked(labels: list[str], name: str) -> list[str]:
    """From lowest to highest, by the amounts or codes that they state."""
    if (order := order_by_amount(labels)) is None:
        raise ShrinkwoodError(
            "The labels of {name} ({labels}) do not give the order of the classes. Write"
            " ordered({name}, levels=c('lowest', ..., 'highest')) on the left of ~, or make the"
            " column an ordered categorical.",
            name=quoted(name),
            labels=listed(labels),
        )
    return order


def baseline_among(levels: list[str], response: Expression | None = None) -> str:
    """The `ref` of C(y, ref=), else the negative of a yes/no pair, else the first level."""
    if response is not None and "ref" in dict(response.settings):
        return find_level(dict(response.settings)["ref"], levels, response.name)
    levels = as_listed(levels, response)
    if len(levels) == 2:
        first, second = (level.strip().casefold() for level in levels)
        if _NEGATIVE_OF.get(first) == second:
            return levels[1]
    return levels[0]


def baseline_of(column: Any) -> str:
    """The label of a treatment's baseline: the one that says so, or else as for a response."""
    levels = levels_present(as_vector(column, _("The column"), len(column)))
    is_declared = isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)
    control = None if is_declared and levels != sorted(levels) else control_among(levels)
    return control or baseline_among(levels)


def class_order(n_classes: int, baseline: int) -> np.ndarray:
    """The positions of classes or arms: the baseline, then the others as they come."""
    return np.r_[baseline, np.delete(np.arange(n_classes), baseline)]


def baseline_index(classes: np.ndarray, baseline: str | None) -> int:
    """Where the baseline stands in `classes`. The first serves if a fold or a resample lacks it."""
    return next((k for k, value in enumerate(classes) if label(value) == baseline), 0)

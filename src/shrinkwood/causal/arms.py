"""Read a treatment and an outcome: the arms, which is the baseline, and the outcome's class."""

from dataclasses import replace

import numpy as np

from shrinkwood.design.formula.algebra import response_of
from shrinkwood.design.formula.expressions import Expression, column, without_factor
from shrinkwood.design.frames.table import label
from shrinkwood.design.response.kinds import Numbers, baseline_among, class_order
from shrinkwood.design.sample import Sample
from shrinkwood.design.wording import Coefficient, Part
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _

_MOST_ARMS = 20
LEAST_UNITS = 5  # rows or clusters in each arm, for an effect


def treatment_factor(treatment: object) -> Expression | None:
    """The `treatment` setting, if it is written C(column, ref=...)."""
    if not (isinstance(treatment, str) and treatment.startswith("C(")):
        return None
    factor = response_of(f"{treatment} ~ 1")
    if factor is None or without_factor(factor).operation != "column":
        raise ShrinkwoodError(
            "treatment={treatment!r} must be a column, or C(column, ref=baseline).",
            treatment=treatment,
        )
    return factor


def as_coefficients(name: str, labels: list[str] | None, is_factor: bool) -> dict[str, Coefficient]:
    """For each arm, or for the dose, the coefficient that a regression has in its place."""
    slope = Coefficient(name, name, (Part(column(name)),))
    if not labels:
        return {name: slope}
    baseline, *others = labels
    is_unit_step = baseline.isdecimal() and others == [str(int(baseline) + 1)]
    if not is_factor and (is_unit_step or labels == ["False", "True"]):
        return {others[0]: slope}
    return {
        arm: Coefficient(f"{name}[T.{arm}]", name, (Part(column(name), arm, baseline),))
        for arm in others
    }


def with_baseline_arm(sample: Sample, factor: Expression | None) -> Sample:
    """The sample whose untreated arm is the `ref` of a treatment written C(column, ref=...)."""
    if factor is None or sample.treatment is None:
        return sample
    if (labels := sample.treatment_labels) is None:
        values, codes = np.unique(sample.treatment, return_inverse=True)
        labels = [label(int(value) if value.is_integer() else value) for value in values.tolist()]
        sample = replace(sample.with_roles(treatment=codes), treatment_labels=labels)
    order = class_order(len(labels), labels.index(baseline_among(labels, factor)))
    return with_arms(sample, [labels[k] for k in order])


def with_arms(sample: Sample, labels: list[str] | None) -> Sample:
    """With its arms numbered in this order, if they are the same arms."""
    if sample.treatment is None or not labels or set(labels) != set(sample.treatment_labels or ()):
        return sample
    numbers = np.array([*map(labels.index, sample.treatment_labels or ())], np.float64)
    renumbered = sample.with_roles(treatment=numbers[sample.treatment.astype(np.intp)])
    return replace(renumbered, treatment_labels=labels)


def with_numbers_kept(sample: Sample) -> Sample:
    """A response of two plain numbers keeps its unit, though a classifier would see classes."""
    response, classes = sample.design.formula.response, sample.classes
    is_factor = response is not None and response.operation == "C"
    if classes is None or classes.dtype.kind not in "iuf" or is_factor or sample.baseline:
        return sample
    design = replace(sample.design, baseline=None)
    y = classes[sample.y].astype(np.float64)
    return sample.with_design(design).with_response(Numbers(y))


def with_numeric_outcome(sample: Sample) -> Sample:
    """Two classes as 1 for the positive one and 0 for the other."""
    if sample.classes is None:
        return sample
    if sample.n_classes > 2:
        raise ShrinkwoodError(
            "An effect needs a response of numbers or of two classes, but {response_name} has"
            " {n_classes:,} ({classes}). Set one class against the others, in a new column.",
            response_name=sample.design.response_name,
            n_classes=sample.n_classes,
            classes=listed(sample.classes),
        )
    return sample.with_response(Numbers((sample.y == sample.positive).astype(np.float64)))


def checked_treatment(sample: Sample, name: str, *, takes_several: bool = False) -> np.ndarray:
    w = sample.treatment
    if w is None:
        raise ShrinkwoodError(
            "An effect needs a treatment: name its column, as in treatment='treated', or"
            " call fit(X, y, treatment=w)."
        )
    if w.min() == w.max():
        raise ShrinkwoodError(
            "Treated and untreated rows do not overlap: {name!r} is {value:g} in every row.",
            name=name,
            value=w[0],
        )
    labels = sample.treatment_labels or []
    if len(labels) > 2 and not takes_several:
        raise ShrinkwoodError(
            "A causal forest compares two arms, but {name!r} has {count:,} ({labels}). Keep the"
            " rows of two arms at a time, or use DML. Numbers in their place, without C(), would"
            " be read as a dose.",
            name=name,
            count=len(labels),
            labels=listed(labels),
        )
    if len(labels) > _MOST_ARMS:
        raise ShrinkwoodError(
            "{name!r} has {count:,} arms ({labels}). Merge them into {most_arms} or fewer, or"
            " give a dose as numbers, without C().",
            name=name,
            count=len(labels),
            labels=listed(labels),
            most_arms=_MOST_ARMS,
        )
    units = np.arange(sample.n) if sample.cluster is None else sample.cluster
    values, frequencies = np.unique(w, return_counts=True)
    sides = [w == value for value in values] if labels else [w != values[frequencies.argmax()]]
    fewest = min(len(np.unique(units[side])) for side in sides)
    if fewest < LEAST_UNITS:
        unit = _("rows") if sample.cluster is None else _("clusters")
        raise ShrinkwoodError(
            "One arm of {name!r} has too few {unit} ({fewest}): an effect needs {least_units} in"
            " each. Use OLS.",
            name=name,
            unit=unit,
            fewest=fewest,
            least_units=LEAST_UNITS,
        )
    return w

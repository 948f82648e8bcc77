"""Which way round a causal effect is: the treatment's baseline, and the outcome's class."""

from dataclasses import replace

import numpy as np

from shrinkwood.design.expressions import Expression
from shrinkwood.design.response import baseline_among
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed


def with_baseline_arm(sample: Sample, factor: Expression | None) -> Sample:
    """The sample whose untreated arm is the `ref` of a treatment written C(column, ref=...)."""
    if factor is None or sample.treatment is None:
        return sample
    labels = sample.treatment_labels
    if labels is None:
        raise ShrinkwoodError(
            f"A treatment compares two arms, but {factor.name} has"
            f" {len(np.unique(sample.treatment)):,}. Keep the rows of two arms at a time, or leave"
            " C() out for a dose."
        )
    if baseline_among(labels, factor) == labels[0]:
        return sample
    return replace(sample, treatment=1 - sample.treatment, treatment_labels=labels[::-1])


def with_numbers_kept(sample: Sample) -> Sample:
    """A response of two plain numbers keeps its unit, though a classifier would see classes."""
    response, classes = sample.design.formula.response, sample.classes
    is_factor = response is not None and response.operation == "C"
    if classes is None or classes.dtype.kind not in "iuf" or is_factor or sample.baseline:
        return sample
    design = replace(sample.design, baseline=None)
    y = classes[sample.y].astype(np.float64)
    return replace(sample, design=design, y=y, classes=None, task="regression")


def with_numeric_outcome(sample: Sample) -> Sample:
    """Two classes as 1 for the positive one and 0 for the other."""
    if sample.classes is None:
        return sample
    if sample.n_classes > 2:
        raise ShrinkwoodError(
            f"A causal forest needs a response of numbers or of two classes, but"
            f" {sample.design.response_name} has {sample.n_classes:,} ({listed(sample.classes)})."
            " Set one class against the others, in a new column."
        )
    y = (sample.y == sample.positive).astype(np.float64)
    return replace(sample, y=y, classes=None, task="regression")

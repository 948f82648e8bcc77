"""A finished report: its page, its figures as plain data, and its models."""

import html
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.estimator.base import Model
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.reporting.page import Page, Section


@dataclass(frozen=True, repr=False)
class Report:
    """What `report` returns.

    Attributes:
        html: the page.
        result: what `--json` writes, as plain data.
        models: by name, each model fitted on all rows, or on the sample that `result` states.
        comparison: what `compare` returned; None for a one-sided formula.
        threshold: the probability from which `model` answers with the positive class, if asked.
    """

    html: str
    result: dict[str, Any]
    models: Mapping[str, Model]
    comparison: Comparison | None
    page: Page
    threshold: float | None = None

    @property
    def model(self) -> Model:
        """The recommended model, or the k-means of a one-sided formula."""
        model: Any = self.models[self.result["recommended"]]
        return model if self.threshold is None else model.with_threshold(self.threshold)

    def to_json(self) -> str:
        """`result`, as the text that `--json` writes."""
        return json.dumps(self.result, ensure_ascii=False, indent=2, allow_nan=False) + "\n"

    def __repr__(self) -> str:
        cautions = (f"- {caution.title}. {caution.message}" for caution in self.page.findings)
        return "\n".join([*self.page.lead, *cautions])

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook keep their own styles."""
        # Without a base, the page's links to its sections would load the notebook in the frame.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="{html.escape(self.page.headline)}" srcdoc="{html.escape(page)}"'
            ' sandbox style="width: 100%; height: 46rem; border: 0"></iframe>'
        )


Answer = tuple[Report, Callable[[], list[Section]]]
"""A report whose page has only its opening, and what makes the page's sections."""


def plain_result(
    page: Page, sample: Sample, seed: int, recommended: str, models: list[dict[str, Any]]
) -> dict[str, Any]:
    """The entries that every `Report.result` has."""
    result = {
        "formula": page.formula,
        "n": sample.n,
        "n_dropped": sample.n_dropped,
        "task": "regression" if sample.task == "count" else sample.task,
        "recommended": recommended,
        "models": models,
        "findings": [
            {"kind": caution.kind, "terms": list(caution.terms), "message": caution.message}
            for caution in page.findings
        ],
        "seed": seed,
    }
    if sample.n_classes == 2:
        result["positive_class"] = np.asarray(sample.classes).tolist()[sample.positive]
    return result

"""A finished report: its page, its figures as plain data, and its models."""

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shrinkwood.estimator.base import Model
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.reporting.page import Page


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
        cautions = (f"- {title}. {message}" for _kind, title, message in self.page.findings)
        return "\n".join([*self.page.lead, *cautions])

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook keep their own styles."""
        # Without a base, the page's links to its sections would load the notebook in the frame.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="{html.escape(self.page.headline)}" srcdoc="{html.escape(page)}"'
            ' sandbox style="width: 100%; height: 46rem; border: 0"></iframe>'
        )

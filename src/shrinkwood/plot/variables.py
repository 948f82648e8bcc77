"""A model's variables on a figure: their names, and their places along an axis."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from shrinkwood.design.frames.table import label
from shrinkwood.language import _
from shrinkwood.plot.canvas import wrapped

if TYPE_CHECKING:
    from shrinkwood.estimator.base import Model


def label_axis(axis: Any, name: str, values: Any, is_factor: bool) -> np.ndarray:
    """Label a Matplotlib axis, and say where `values` lie along it."""
    axis.set_label_text(wrapped(name, 34))
    if is_factor:
        labels = [wrapped(label(value), 30) for value in values]
        axis.set_ticks(range(len(values)), labels)
        if axis.axis_name == "x" and len(labels) * max(map(len, labels)) > 24:
            axis.set_ticklabels(
                labels, rotation=35, ha="right", rotation_mode="anchor", size="small"
            )
        return np.arange(len(values), dtype=float)
    if values.dtype.kind == "M":
        axis.axis_date()
        axis.set_major_locator(AutoDateLocator(minticks=2, maxticks=6))  # a panel is narrow
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
    elif len(values) == 2:
        axis.set_ticks(coordinates(values))
    return coordinates(values)


def coordinates(values: Any) -> np.ndarray:
    if values.dtype.kind == "M":
        return np.asarray(date2num(values))
    return np.asarray(values.to_numpy(float, na_value=np.nan))


def words_by_column(model: "Model") -> dict[str, str]:
    """The word of each text column; with several texts, the column's whole name."""
    vocabularies = model.design_.vocabularies
    return {
        f"{term}[{word}]": word if len(vocabularies) == 1 else f"{term}[{word}]"
        for term, vocabulary in vocabularies.items()
        for word in vocabulary.words
    }


def prediction_label(response: object, is_effect: bool) -> str:
    text = _("Effect on {response}") if is_effect else _("Predicted {response}")
    return wrapped(text.format(response=response), 30)

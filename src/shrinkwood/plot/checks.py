"""Refusing a model that a figure cannot draw. `kind` tells the user what it can."""

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.narrowing import has_inference
from shrinkwood.estimator.registry import figures_of
from shrinkwood.language import _


def require_figure(model: object, figure: str, kind: str, caller: str | None = None) -> None:
    """`model` must be fitted, and its entry in the registry must list `figure`.

    `caller` is another figure, which suits the same models.
    """
    _require(figure in figures_of(model), model, caller or figure, kind)


def require_inference(model: object, figure: str) -> None:
    _require(has_inference(model), model, figure, _("an OLS or a GLM"))


def _require(is_suited: bool, model: object, figure: str, kind: str) -> None:
    if not (is_suited and isinstance(model, Model)):
        raise ShrinkwoodError(
            "plot.{figure} needs {kind}, not a {name}.",
            figure=figure,
            kind=kind,
            name=type(model).__name__,
        )
    model.protocol.check_fitted()

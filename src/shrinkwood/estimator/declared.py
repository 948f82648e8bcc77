"""How a model declares its settings and its fitted state, once, in the body of its class."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, dataclass_transform

from sklearn.base import BaseEstimator, clone

from shrinkwood.runtime.records import DeclaredShape, check_shapes

# Settings that choose among fixed words; others may name columns, whose case matters.
_WORDS = frozenset(
    {"se", "family", "link", "missing", "task", "rule", "scoring", "criterion", "search"}
    | {"kernel", "linkage", "loss", "cv", "lam_scale", "shares", "learner", "ties"}
)
# These change how long an answer takes, and never the answer.
_IMMEDIATE = frozenset({"n_jobs", "max_hours"})
_FITS = (
    "fit",
    "fit_transform",
    "fit_predict",
    "_fit_final",
    "_fit_sample",
    "_fit_final_partitions",
)


def fitted(
    shape: str | None = None, *, optional: bool = False, init: Literal[False] = False
) -> Any:
    """Marks an attribute that `fit` sets and a model file keeps; `optional` if only some fits do.

    Loading checks its `shape`, written as `runtime.records` says. An axis may be named after a
    fitted integer or one of `_axis_sizes`.

    `init` is there for type checkers, which read it to leave the attribute out of the constructor.
    """
    return field(init=init, repr=False, metadata={"optional": optional, "shape": shape})


def _with_pending_settings(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def refit(self: "Declared", *arguments: Any, **options: Any) -> Any:
        return fit(self._apply_pending(), *arguments, **options)

    return refit


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field, fitted))
class Declared(BaseEstimator):
    """Annotated attributes are keyword settings, which the constructor stores, or `fitted()`.

    A fitted model answers from its fit. So a setting given afterwards is pending: `get_params` and
    `clone` see it, but the attribute, which methods read, changes only when the next fit starts.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _setting_names: ClassVar[tuple[str, ...]]
    _state_schema: ClassVar[dict[str, bool]]
    """For each fitted attribute, whether a fit may lack it."""

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True, eq=False, repr=False, match_args=False)(cls)
        cls._setting_names = tuple(declared.name for declared in fields(cls) if declared.init)
        state = [declared for declared in fields(cls) if not declared.init]
        cls._state_schema = {declared.name: declared.metadata["optional"] for declared in state}
        for name in vars(cls).keys() & _FITS:
            setattr(cls, name, _with_pending_settings(vars(cls)[name]))
        super().__init_subclass__()

    @property
    def protocol(self) -> "DeclaredProtocol[Self]":
        """What the tools call on a model. It serves to extend the library."""
        return DeclaredProtocol(self)

    def __setattr__(self, name: str, value: Any) -> None:
        """A model reads `se="HC1"` as "hc1", and remembers the spelling for `get_params`."""
        if name in self._setting_names and name not in _IMMEDIATE and self._has_state():
            self.__dict__["_pending"] = vars(self).get("_pending", {}) | {name: value}
            return
        if name in _WORDS:
            self.__dict__.pop(f"_given_{name}", None)
            if isinstance(value, str) and value != value.lower():
                self.__dict__[f"_given_{name}"], value = value, value.lower()
        super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        given = vars(self)
        if "_pending" in given:
            return copy(self)._apply_pending().get_params(deep)
        return {k: given.get(f"_given_{k}", v) for k, v in super().get_params(deep).items()}

    def set_params(self, **params: Any) -> Self:
        if self._has_state():  # `estimator__lam` must not alter the estimator that the fit used
            settings = self.get_params(deep=False)
            for name in {key.split("__")[0] for key in params if "__" in key} & settings.keys():
                setattr(self, name, clone(settings[name], safe=False))
        super().set_params(**params)
        return self

    def _without_pending(self) -> Self:
        """A copy that has no pending settings."""
        model = copy(self)
        model.__dict__.pop("_pending", None)
        return model

    def _has_state(self) -> bool:
        return not vars(self).keys().isdisjoint(self._state_schema.keys())

    def _apply_pending(self) -> Self:
        if pending := self.__dict__.pop("_pending", None):
            self._forget()
            for name, value in pending.items():
                setattr(self, name, value)
        return self

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(cls._setting_names)  # scikit-learn would inspect a signature at each clone

    def _fitted_state(self) -> dict[str, Any]:
        """What a model file keeps beside the settings; empty before `fit`."""
        attributes = vars(self)
        return {name: attributes[name] for name in self._state_schema if name in attributes}

    def _restore_state(self, state: dict[str, Any]) -> None:
        """Take the `fitted_state` of a saved model, if it is whole."""
        schema = self._state_schema
        if unknown := [name for name in state if name not in schema]:
            raise ValueError(f"{unknown[0]!r} is not a fitted attribute of {type(self).__name__}")
        if lacking := [
            name for name, optional in schema.items() if not (optional or name in state)
        ]:
            raise ValueError(f"its {type(self).__name__} lacks {lacking[0]!r}")
        self.__dict__.update(state)
        shapes = [
            DeclaredShape(declared.name, declared.type, declared.metadata["shape"])
            for declared in fields(self)
            if declared.name in state and declared.metadata["shape"]
        ]
        check_shapes(self, shapes, state | self._axis_sizes())
        self._check_state()

    def _axis_sizes(self) -> dict[str, int]:
        return {}

    def _check_state(self) -> None:
        """Raise for damage that no declared shape shows, such as an index out of range."""


M = TypeVar("M", bound=Declared, covariant=True)


class DeclaredProtocol(Generic[M]):
    """The settings, and the state that a file keeps."""

    def __init__(self, model: M) -> None:
        self._model = model

    def setting_names(self) -> tuple[str, ...]:
        return self._model._setting_names

    def state_schema(self) -> dict[str, bool]:
        return self._model._state_schema

    def as_fitted(self) -> M:
        return self._model._without_pending()

    def fitted_state(self) -> dict[str, Any]:
        return self._model._fitted_state()

    def restore_state(self, state: dict[str, Any]) -> None:
        self._model._restore_state(state)

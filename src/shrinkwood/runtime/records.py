"""The plain-data classes that a model file may hold, and the shapes that their arrays declare.

A shape lists its axes, as in "rows, columns + 1, 2". A name stands for the same size throughout one
object, and a first axis "*name" for any number of axes. "centre: columns" is the shape of the
value's attribute `centre`.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from inspect import get_annotations
from numbers import Real
from operator import attrgetter
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import numpy as np

from shrinkwood.errors import ShrinkwoodError

T = TypeVar("T", bound=type)

RECORDS: dict[str, type] = {}


def saved(name: str) -> Callable[[T], T]:
    """Let a dataclass or a named tuple be part of a model's state, under `name` in files.

    That name and the fields are the file format; the class itself may be renamed or moved. A field
    may be `Annotated` with its shape, and then its dtype. A method `check` raises for any other
    damage, such as an index out of range. Loading checks both.
    """

    def register(cls: T) -> T:
        if RECORDS.setdefault(name, cls) is not cls:
            raise TypeError(f"Two saved classes are named {name}.")
        return cls

    return register


class DeclaredShape(NamedTuple):
    """What is declared of one field."""

    name: str
    annotation: Any
    shape: str
    dtype: Any = None


def check_record(record: Any) -> None:
    """Raise if the fields of a `saved` record disagree with each other."""
    annotations = ChainMap(*map(get_annotations, type(record).__mro__))
    declared = [
        DeclaredShape(name, *get_args(annotation))
        for name, annotation in annotations.items()
        if get_origin(annotation) is Annotated
    ]
    check_shapes(record, declared, {})
    if hasattr(record, "check"):
        record.check()


def check_shapes(holder: Any, declared: Iterable[DeclaredShape], given: Mapping[str, Any]) -> None:
    """Raise unless each field has its shape. An axis not `given` is sized where first met."""
    sizes = dict(given)
    for name, annotation, shape, dtype in declared:
        value = getattr(holder, name)
        if value is None and type(None) in get_args(annotation):
            continue
        part, _, axes = shape.rpartition(": ")
        value = attrgetter(part)(value) if part else value
        if get_origin(annotation) is list:
            actual: tuple[int, ...] | None = (len(value),)
        else:
            actual = () if isinstance(value, Real) else getattr(value, "shape", None)
        has_dtype = dtype is None or (isinstance(value, np.ndarray) and value.dtype == dtype)
        if actual is None or not (has_dtype and _fits(actual, axes, sizes)):
            raise ShrinkwoodError(
                "{name} has the wrong shape or type", name=f"{type(holder).__name__}.{name}"
            )


def _fits(shape: tuple[int, ...], declared: str, sizes: dict[str, Any]) -> bool:
    """Whether `shape` agrees with `sizes`, to which its new axes are added."""
    axes = declared.split(", ")
    lengths: list[Any] = list(shape)
    if axes[0].startswith("*"):
        n_leading = max(0, len(shape) - len(axes) + 1)
        lengths[:n_leading] = [shape[:n_leading]]
    if len(lengths) != len(axes):
        return False
    for axis, length in zip(axes, lengths, strict=True):
        name, _, excess = axis.partition(" ")
        size = length - int(excess.replace(" ", "")) if excess else length
        if size != (int(name) if name.isdigit() else sizes.setdefault(name, size)):
            return False
    return True

"""The settings of a formula's functions, checked as the formula is read."""

import math
from typing import Any, TypeAlias

from shrinkwood.design.limits import MAX_EXPANDED_COLUMNS
from shrinkwood.errors import ShrinkwoodError, check_integer, check_number
from shrinkwood.language import _

Settings: TypeAlias = tuple[tuple[str, Any], ...]


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def check_settings(name: str, function: str, given: Settings) -> None:
    """Refuse a setting that another would override, or whose value would not be read."""
    keys, settings = [key for key, _ in given], dict(given)
    for key in keys:
        if keys.count(key) > 1:
            raise ShrinkwoodError("In {name}, {key} is given twice. Keep one.", name=name, key=key)
        if key in ("min_documents", "max_words") and "vocabulary" in keys:
            raise ShrinkwoodError(
                "In {name}, vocabulary already says which words to keep. Leave {key} out.",
                name=name,
                key=key,
            )
    for key in ("raw", "right", "include.lowest", "ordered"):
        if settings.get(key, True) not in (True, False):
            raise ShrinkwoodError("In {name}, {key} must be TRUE or FALSE.", name=name, key=key)
    if function == "cut":
        _check_cut(name, settings)
    if function == "tt":
        _check_cuts(name, as_tuple(settings.get("cuts", ())))
    if function == "s":
        check_integer(setting_in(name, "k"), settings.get("k"), 3, optional=True)
    elif type(k := settings.get("k", 1)) is not int or abs(k) > 10**9:
        raise ShrinkwoodError(
            "In {name}, k must be a whole number of periods; a lead is negative.", name=name
        )
    for key in ("center", "scale"):
        if not isinstance(settings.get(key, True), int | float):
            raise ShrinkwoodError(
                "In {name}, {key} must be TRUE, FALSE or one number.", name=name, key=key
            )
    if not isinstance(settings.get("scale", True), bool):
        check_number(setting_in(name, "scale"), settings["scale"], strict=True)
    for key in ("lower_bound", "upper_bound"):
        check_number(setting_in(name, key), settings.get(key), -math.inf, optional=True)
    knots = as_tuple(settings.get("knots", ()))
    for knot in knots:
        check_number(setting_in(name, _("a knot")), knot, -math.inf)
    low, high = settings.get("lower_bound", -math.inf), settings.get("upper_bound", math.inf)
    if low >= high or not all(low <= knot <= high for knot in knots):
        raise ShrinkwoodError(
            "In {name}, lower_bound must lie below upper_bound, with any knots between them.",
            name=name,
        )
    degree = settings.get("degree", 1 if function == "ns" else 3)
    check_integer(setting_in(name, "degree"), degree)
    if {"df", "knots"} <= set(keys) and settings["df"] != len(knots) + degree:
        raise ShrinkwoodError(
            "In {name}, the knots already set df, to their number plus {degree}. Leave df out.",
            name=name,
            degree=degree,
        )


def setting_in(term: str, setting: str) -> str:
    """How a message that refuses a term's setting begins."""
    return _("In {term}, {setting}", term=term, setting=setting)


def _check_cuts(name: str, cuts: tuple[Any, ...]) -> None:
    times = {cut for cut in cuts if type(cut) in (int, float) and 0 < cut < math.inf}
    if not cuts or len(times) < len(cuts):
        raise ShrinkwoodError(
            "In {name}, cuts must list the distinct, positive times at which the hazard ratio may"
            " change: tt(x, cuts=c(90, 180)).",
            name=name,
        )


def _check_cut(name: str, settings: dict[str, Any]) -> None:
    breaks = as_tuple(settings.get("breaks", ()))
    if len(breaks) == 1:
        check_integer(setting_in(name, _("the number of intervals")), breaks[0], 2)
        check_number(
            setting_in(name, _("the number of intervals")), breaks[0], 2, MAX_EXPANDED_COLUMNS
        )
    if not breaks or len({b for b in breaks if type(b) in (int, float)}) < len(breaks):
        raise ShrinkwoodError(
            "In {name}, breaks must be a number of intervals or a list of distinct numbers:"
            " cut(age, c(0, 18, 65, Inf)).",
            name=name,
        )
    count = len(breaks) - 1 or breaks[0]
    labels = as_tuple(settings.get("labels", ()))
    if "labels" in settings and not len(labels) == len(set(labels)) == count:
        raise ShrinkwoodError(
            "In {name}, labels must give {count} distinct names, one per interval.",
            name=name,
            count=count,
        )

"""The only classes that a model file can name. A name is part of the format."""

import dataclasses
from typing import Any

import shrinkwood.design.text.vocabulary  # noqa: F401  (a design imports its vocabularies only when it has any)
from shrinkwood.estimator.registry import MODELS, class_at
from shrinkwood.families import FAMILIES
from shrinkwood.runtime.records import RECORDS

KINDS = ("estimator", "record", "family", "splitter")

# Values of the `cv` setting.
_SPLITTERS = {
    name: f"sklearn.model_selection:{name}"
    for name in (
        "GroupKFold",
        "GroupShuffleSplit",
        "KFold",
        "LeaveOneGroupOut",
        "LeaveOneOut",
        "LeavePGroupsOut",
        "LeavePOut",
        "PredefinedSplit",
        "RepeatedKFold",
        "RepeatedStratifiedKFold",
        "ShuffleSplit",
        "StratifiedGroupKFold",
        "StratifiedKFold",
        "StratifiedShuffleSplit",
        "TimeSeriesSplit",
    )
}


def estimator_places() -> dict[str, str]:
    places = [place for entry in MODELS.values() for place in entry.places]
    places.append(".unsupervised.text_features:TextFeatures")
    return {place.split(":")[1]: place for place in places}


def class_named(kind: str, name: str) -> Any:
    """The listed class, or None. Importing an estimator lists the records of its state."""
    if kind in ("record", "family"):
        return RECORDS.get(name) if kind == "record" else FAMILIES.get(name)
    place = (estimator_places() if kind == "estimator" else _SPLITTERS).get(name)
    return place and class_at(place)


def entry_of(cls: type) -> tuple[str, str] | None:
    """The kind and the name of a listed class. A subclass is not listed."""
    names = [("estimator", cls.__name__), ("splitter", cls.__name__)]
    names += [("record", name) for name in RECORDS] + [("family", name) for name in FAMILIES]
    return next((entry for entry in names if class_named(*entry) is cls), None)


def field_names(record: Any) -> list[str]:
    """What is saved of a dataclass or a named tuple."""
    if dataclasses.is_dataclass(record):
        return [field.name for field in dataclasses.fields(record) if field.init]
    return list(record._fields)

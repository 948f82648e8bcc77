"""A column of text, with one spelling for each label."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.tables import text
from shrinkwood.tables.read.grid import stretches
from shrinkwood.tables.read.reading import Reading

# Beyond this many distinct values a column holds names or sentences, where case may matter.
MOST_LEVELS = 1000


def read_labels(
    cells: pd.Series,
    reading: Reading,
    declared_missing: set[str],
    wanted: str | Collection[str] | None = None,
) -> Any:
    """`wanted` is "text" to keep the labels as written, or the labels that a model knows."""
    if wanted in (None, "text") and not declared_missing and _is_clean(cells):
        return cells.array
    codes, distinct = pd.factorize(cells)
    labels = [text.as_text(value) for value in distinct.tolist()]
    if wanted is None:
        counts: Counter[str] = Counter()
        for label, count in zip(labels, np.bincount(codes + 1)[1:].tolist(), strict=True):
            counts[label] += count
        respelt = respellings(counts, str(cells.name), reading, declared_missing)
    else:
        respelt = {} if isinstance(wanted, str) else _as_levels(labels, wanted)
        respelt |= dict.fromkeys(["", *declared_missing])
    spelt = pd.array([respelt.get(label, label) for label in labels], dtype="str")
    return spelt.take(codes, allow_fill=True)


def _is_clean(cells: pd.Series) -> bool:
    """Whether a column read in bulk needs no change, found without recoding it."""
    if cells.dtype != "str":
        return False
    if len(set(stretches(cells, 3 * MOST_LEVELS // 2))) > MOST_LEVELS:
        if (cells.str.isascii() | cells.isna()).all():
            return not cells.isin(text.MISSING_LABELS).any() and cells.str.strip().equals(cells)
        labels = cells.dropna().tolist()
    else:
        labels = cells.unique().dropna().tolist()
    return (
        text.are_tidy(labels)
        and text.MISSING_LABELS.isdisjoint(labels)
        and (len(labels) > MOST_LEVELS or not text.twins(labels))
    )


def respellings(
    counts: Counter[str], column: str, reading: Reading, declared_missing: set[str]
) -> dict[str, str | None]:
    missing = text.missing_labels(counts) | (declared_missing & set(counts))
    if spelt := sorted(missing - {""}):
        reading.note("missing", column=column, values=spelt)
    if "NA" in counts and "NA" not in missing:
        reading.note("na_label", column=column)
    respelt: dict[str, str | None] = dict.fromkeys(missing)
    present = {label: count for label, count in counts.items() if label not in missing}
    for group in text.twins(present) if len(present) <= MOST_LEVELS else []:
        if text.is_one_label(group, present):
            usual = max(group, key=lambda label: (present[label], not label.isupper()))
            others = [label for label in group if label != usual]
            respelt |= dict.fromkeys(others, usual)
            reading.note("merged", column=column, values=others, into=usual)
        else:
            reading.note("kept_apart", column=column, values=group)
    return respelt


def _as_levels(labels: list[str], levels: Collection[str]) -> dict[str, str | None]:
    """Spell labels as the model does. An unknown one stays, for the model to refuse by name."""
    by_key: dict[str, list[str]] = {}
    for level in levels:
        by_key.setdefault(text.spelling_key(level), []).append(level)
    respelt: dict[str, str | None] = {}
    for label in set(labels).difference(levels):
        matches = by_key.get(text.spelling_key(label), [])
        exact = [level for level in matches if text.tidy(level) == label]
        if len(exact) == 1:
            respelt[label] = exact[0]
        elif label in text.MISSING_LABELS:
            respelt[label] = None
        elif len(matches) == 1 and text.is_one_label([label, *matches], levels):
            respelt[label] = matches[0]
    return respelt

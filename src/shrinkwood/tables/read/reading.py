"""The record of what was decided while reading a file, and its wording."""

from collections.abc import Mapping
from typing import Any, Self

from shrinkwood.errors import listed
from shrinkwood.language import _, deferred


class Record(dict[str, Any]):
    def __deepcopy__(self, memo: object) -> Self:
        # pandas deep-copies `attrs` at every column access, which is quadratic on a wide table.
        return self


class Reading(Record):
    """Plain data: `file`, `format`, `rows`, `types` by column, `notes`, and where they apply
    `sheet`, `encoding`, `separator`, `decimal`, `date_order`, `header_row`, `variable_labels` and,
    for a folder, `files`: the number of rows of each.
    """

    def note(self, kind: str, **details: object) -> None:
        entry = {"kind": kind, **details}
        if entry not in self.setdefault("notes", []):
            self["notes"].append(entry)


_NOTES = {
    "rows_above": deferred("Rows left out above the header: {count}."),
    "joined_rows": deferred("The names of the columns join those of rows {values}."),
    "blank_rows": deferred("Blank rows left out: {count}."),
    "about_columns": deferred("Row {row} describes the columns and was left out: {values}."),
    "encoding": deferred("The text was read as {encoding}, which gives {values}."),
    "other_files": deferred("Files of the archive that were not read: {values}."),
    "files": deferred("Files read, {count} in all: {values}."),
    "passed_over": deferred("Files passed over, {count} in all: {values}."),
    "empty_files": deferred("Files without rows: {values}."),
    "duplicate": deferred("The name {name} is a duplicate; the later column is called {into}."),
    "flags": deferred("In {column}, the flags {values} were left out."),
    "total_row": deferred("Row {row} holds totals and was left out."),
    "footnote": deferred("Row {row} is a footnote and was left out."),
    "other_sheets": deferred("Sheets that were not read: {values}."),
    "row_names": deferred("The first column has no name and only labels the rows."),
    "unnamed": deferred("A column without a name is called {column}."),
    "missing": deferred("In {column}, read as missing: {values}."),
    "merged": deferred("In {column}, {values} was merged into {into}."),
    "kept_apart": deferred("In {column}, {values} differ only by case and were kept apart."),
    "na_label": deferred("In {column}, 'NA' was kept as a code like the others."),
    "codes": deferred("{column} holds codes, such as {values}, and was read as text."),
    "mixed": deferred("{column} mixes numbers with labels such as {values} and was read as text."),
    "unit": deferred("In {column}, the unit {values} was removed."),
    "percent": deferred("In {column}, percentages were divided by 100."),
    "thousands": deferred("In {column}, {values} separates thousands."),
    "dmy": deferred("In {column}, dates give the day first."),
    "mdy": deferred("In {column}, dates give the month first."),
    "ymd": deferred("In {column}, dates give the year first."),
    "local_time": deferred("In {column}, times are local: the name of the zone was left out."),
    "minutes": deferred("In {column}, minutes and seconds were converted to hours."),
    "short_years": deferred("In {column}, two-digit years were placed from 1930 to 2029."),
    "utc": deferred("In {column}, times were converted to UTC."),
    "hours": deferred("In {column}, times were converted to hours."),
    "value_labels": deferred("In {column}, codes were replaced by their labels."),
    "partly_labelled": deferred("{column} stays numeric; it has labels only for {values}."),
}
_TYPES = {
    "number": deferred("Numbers: {columns}."),
    "text": deferred("Text: {columns}."),
    "date": deferred("Dates: {columns}."),
    "boolean": deferred("True or false: {columns}."),
}


def describe_reading(reading: Mapping[str, Any]) -> list[str]:
    """Say how a file was read, from `frame.attrs["reading"]`, in the current language."""
    sentences = []
    if "sheet" in reading:
        sentences.append(_("Sheet: {sheet}.", sheet=repr(reading["sheet"])))
    if "encoding" in reading:
        sentences.append(_("Encoding: {encoding}.", encoding=reading["encoding"]))
    if separator := reading.get("separator"):
        shown = _("tab") if separator == "\t" else repr(separator)
        sentences.append(_("Separator: {separator}.", separator=shown))
    if "decimal" in reading:
        sentences.append(_("Decimal mark: {mark}.", mark=repr(reading["decimal"])))
    for kind, template in _TYPES.items():
        if columns := [
            name for name, column_type in reading["types"].items() if column_type == kind
        ]:
            sentences.append(_(template, columns=listed(columns, 30)))
    return sentences + describe_notes(reading)


def describe_notes(reading: Mapping[str, Any]) -> list[str]:
    """Only the sentences about what was left out, merged or converted."""
    return [_note(**note) for note in reading["notes"]]


def _note(kind: str, **details: Any) -> str:
    file = details.pop("file", None)
    sentence = _(_NOTES[kind], **{key: _shown(value) for key, value in details.items()})
    return _("{name}: {value}", name=file, value=sentence) if file else sentence


def _shown(value: object) -> str:
    return listed(value) if isinstance(value, list) else repr(value)

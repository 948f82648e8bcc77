"""One type for each column of a folder's text files, and one spelling for each label."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.parallel.pieces import Pieces
from shrinkwood.tables.options import Options, Wanted
from shrinkwood.tables.read.files import read_with
from shrinkwood.tables.read.labels import MOST_LEVELS, respellings
from shrinkwood.tables.read.reading import Reading
from shrinkwood.tables.read.sources import EmptyTableError
from shrinkwood.tables.read.typed_files import FORMATS


class FileSummary(NamedTuple):
    """`types` omits empty columns, and `labels` those of text with too many to count."""

    example: pd.DataFrame
    reading: Reading
    types: dict[str, str]
    labels: dict[str, Counter[str]]


@dataclass(frozen=True)
class FileReader:
    """Reads each file with what the others have settled. `example` has the table's columns."""

    options: Options
    wanted: dict[str, Wanted]
    example: pd.DataFrame

    def read(self, file: str) -> pd.DataFrame:
        table = read_with(file, self.options, self.wanted)[[*self.example]]
        table.attrs = {}
        return table.astype(dict.fromkeys(self.example.select_dtypes("str"), "str"))


def settled_reader(
    files: list[str], options: Options
) -> tuple[FileReader, list[FileSummary | None]]:
    """Read every file once. One without rows has no summary."""
    first_try = Pieces(files, is_local=True).map(partial(_tried, options))
    reader = _reader([s for s in first_try if isinstance(s, FileSummary)], options)
    # Another file may settle a doubt such as 01/02/2024, or the letter case of the names.
    summaries = [
        summary
        if summary is None
        or (isinstance(summary, FileSummary) and {*summary.example} == {*reader.example})
        else _summary(file, reader.options, reader.wanted)
        for file, summary in zip(files, first_try, strict=True)
    ]
    return _reader([*filter(None, summaries)], options), summaries


def _tried(options: Options, file: str) -> FileSummary | ShrinkwoodError | None:
    try:
        return _summary(file, options, {})
    except ShrinkwoodError as error:
        return error.with_traceback(None)


def _summary(file: str, options: Options, wanted: dict[str, Wanted]) -> FileSummary | None:
    try:
        table = read_with(file, options, wanted)
    except EmptyTableError:
        return None
    reading = table.attrs.pop("reading")
    types = {name: kind for name, kind in reading["types"].items() if table[name].notna().any()}
    counts = {name: table[name].value_counts() for name in table.select_dtypes("str")}
    labels = {name: Counter(n.to_dict()) for name, n in counts.items() if len(n) <= MOST_LEVELS}
    return FileSummary(table.iloc[:0].copy(), reading, types, labels)


def _reader(summaries: list[FileSummary], options: Options) -> FileReader:
    notes = [note for summary in summaries for note in summary.reading["notes"]]
    codes = {note["column"] for note in notes if note["kind"] in ("codes", "mixed")}
    example = summaries[0].example.copy() if summaries else pd.DataFrame()
    wanted: dict[str, Wanted] = dict.fromkeys(example)
    for name in example:
        filled = [summary for summary in summaries if name in summary.types]
        texts = [summary for summary in filled if summary.types[name] == "text"]
        # The first file with a value gives the type, but codes such as 01 in any file make text.
        for summary in (texts if name in codes else filled)[:1]:
            example[name] = summary.example[name].array
            wanted[name] = summary.types[name]
        if wanted.get(name) == "text" and summaries[0].reading["format"] not in FORMATS:
            wanted[name] = _labels(name, texts, has_numbers=len(texts) < len(filled))
    marks = {summary.reading.get("decimal") for summary in summaries} - {None}
    orders = {summary.reading.get("date_order") for summary in summaries} - {None}
    if len(marks) == 1:
        options = replace(options, decimal=options.decimal or marks.pop())
    if len(orders) == 1:
        options = replace(options, date_order=options.date_order or orders.pop())
    return FileReader(options, wanted, example)


def _labels(name: str, summaries: list[FileSummary], has_numbers: bool) -> Wanted:
    """The commonest spelling of each label, as one file of all these rows would give."""
    if not all(name in summary.labels for summary in summaries):
        return () if has_numbers else None
    counts: Counter[str] = Counter()
    for summary in summaries:
        counts.update(summary.labels[name])
    return sorted(counts.keys() - respellings(counts, name, summaries[0].reading, set()))

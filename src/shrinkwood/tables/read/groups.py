"""Headers of several rows: the names of groups of columns, and the names under them."""

import re
from collections.abc import Mapping
from itertools import dropwhile, pairwise, zip_longest

from shrinkwood.tables.read.grid import Row
from shrinkwood.tables.read.values import is_period, is_value, stands_over_values
from shrinkwood.tables.text import as_text, is_no_answer, means_missing

# By row number, the columns of a sheet that are merged with the one to their left.
Merges = Mapping[int, set[int]]
# What SurveyMonkey writes under a question that has a single column.
_RESPONSE = re.compile(r"(Open-Ended )?Response|Réponse( ouverte)?")
_RESPONDENT = re.compile(r"(?i)respondent[ _]?id")


def joined_names(rows: list[Row], merges: Merges) -> list[str]:
    """Each column's cells from top to bottom, as one name.

    A group covers its merged cells, or where the file shows none, the blanks up to the next name.
    """
    columns = [*map(list, zip_longest(*(_names(row) for row in rows), fillvalue=""))]
    for j, (left, column) in enumerate(pairwise(columns), 1):
        for level, (number, _) in enumerate(rows[:-1]):
            is_covered = j in merges[number] if number in merges else any(column[level:])
            if column[level] not in ("", left[level]) or not is_covered:
                break
            column[level] = left[level]
    if len(rows) > 1:
        columns = [[a, *("" if _RESPONSE.fullmatch(b) else b for b in c)] for a, *c in columns]
    return [" ".join(dict.fromkeys(filter(None, column))) for column in columns]


def has_groups_of(upper: Row, header: list[Row], merges: Merges) -> bool:
    """Whether the row above a header belongs to it, unlike a title or details of the export."""
    groups, names = _names(upper), joined_names(header, merges)
    if _is_survey(groups, _names(header[0])):
        return True
    first, used = _first_column(groups, names), [j for j, group in enumerate(groups) if group]
    if used == [first] or ":" in "".join(groups[: first + 1]) or not _spans(groups, names):
        return False
    if _repeats(joined_names([upper, *header], merges)) < _repeats(names):
        return True
    fills_a_gap = any(any(names[j:]) and not names[j] for j in used)
    are_periods = sum(j > first for j in used) > 1 and all(map(is_period, names[used[-1] :]))
    return len(used) > 1 and (upper[0] in merges or fills_a_gap or are_periods)


def has_names_under(upper: Row, lower: Row, below: list[list], merges: Merges) -> bool:
    """Whether the row under a header completes it. Where it could be data, it does not."""
    groups, names = _names(upper), _names(lower)
    if _is_survey(groups, names) and not any("Response" in row for row in below):
        return True
    first, spans = _first_column(groups, names), _spans(groups, names)
    lacks_its_key = names[first : first + 1] in ([""], groups[first : first + 1])
    others = {j: n for j, n in enumerate(names) if j > first and [n] != groups[j : j + 1]}
    others = {j: n for j, n in others.items() if not (means_missing(n) or is_no_answer(n))}
    if len(others) < 2 or not below or is_value(names[first]):
        return False
    if not (values := {j: name for j, name in others.items() if is_value(name)}):
        n_words = sum(stands_over_values(name, j, below) for j, name in others.items())
        return spans and (n_words > 1 or (lacks_its_key and upper[0] in merges))
    if len(values) < 2 or not all(map(is_period, values.values())):
        return False
    if all(is_period(row[j]) for row in below[:3] for j in values if row[j:] and row[j]):
        return spans and lacks_its_key
    return spans or (lacks_its_key and values == others)


def _first_column(groups: list[str], names: list[str]) -> int:
    return next(j for j, pair in enumerate(zip_longest(groups, names)) if any(pair))


def _names(row: Row) -> list[str]:
    return [" ".join(as_text(cell).splitlines()) for cell in row[1]]


def _repeats(names: list[str]) -> int:
    return len([*filter(None, names)]) - len({*names} - {""})


def _spans(groups: list[str], names: list[str]) -> bool:
    """Whether a group stands over several names, with blanks or, as pandas has it, repeated."""
    pairs = dropwhile(lambda pair: not pair[0], zip(groups, names, strict=False))
    n_repeated = sum(left == group != "" for left, group in pairwise(groups))
    return any(name and not group for group, name in pairs) or 4 * n_repeated >= len(groups)


def _is_survey(questions: list[str], choices: list[str]) -> bool:
    """SurveyMonkey's export, whose first column has a name and nothing under it."""
    has_choices = _RESPONDENT.fullmatch(questions[0]) and _spans(questions, choices)
    is_marked = has_choices or any(map(_RESPONSE.fullmatch, choices))
    return bool(is_marked and any(questions[1:]) and choices[0] in ("", questions[0]))

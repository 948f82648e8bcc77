"""What labels say, in English or French: which is the event, and which the control arm."""

import re

from shrinkwood.design.structure.column_names import words_of


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NEGATIONS = _set("no non not never without sans pas aucun aucune absence jamais")
_EVENTS = _set(
    "yes oui true vrai checked coche cochee event evenement uncensored dead died death deceased"
    " killed fatal mort morte decede decedee deces dcd relapse relapsed rechute recurrence recurred"
    " recidive progression progressed failure failed echec panne defaillance"
)
_NO_EVENTS = _set(
    "no non none aucun aucune false faux unchecked decoche alive living survived survivor surviving"
    " vivant vivante viv vie survivant survivante indemne diseasefree eventfree ongoing"
)
_CENSORED = _set("censored censor censoring censure censuree")
# A study may wait for these as well as for a failure.
_GOALS = _set("success succes reussite passed")
_FILLERS = _set("en de d of is still")
_INITIALS = {("n", "y"): "y", ("n", "o"): "o", ("f", "t"): "t", ("f", "v"): "v"}
_CENSORING_NAME = re.compile(r"cnsr|(?<!un)cens(?!us|e|ion)")
_CONTROLS = _set(
    "control controls controle ctrl ctl placebo temoin temoins untreated unexposed unchecked sham"
    " none comparison usual standard"
)
_TREATED = _set("treated treatment treat traite traitee traites traitement intervention exposed")


def _meaningful_words(label: str) -> list[str]:
    return [word for word in words_of(label) if word not in _FILLERS]


def _without_negation(words: list[str]) -> list[str] | None:
    """The x of "no x" or "x-free"; None if nothing is negated."""
    if len(words) > 1 and words[0] in _NEGATIONS:
        return words[1:]
    return words[:-1] if len(words) > 1 and words[-1] == "free" else None


def _event_sign(words: list[str]) -> int:
    """1 if these words tell of an event, -1 if of none, and 0 if they do not say."""
    if negated := _without_negation(words):
        return -_event_sign(negated)
    if _CENSORED.intersection(words):
        return -1
    return int(words[0] in _EVENTS) - int(words[0] in _NO_EVENTS) if words else 0


def says_no_event(label: str) -> bool:
    return _event_sign(_meaningful_words(label)) < 0


def event_among(labels: list[str]) -> str | None:
    """Of one label or two, the one that marks the event; None unless their words say so."""
    words = [_meaningful_words(label) for label in labels]
    signs = [*map(_event_sign, words)]
    if len(labels) == 1:
        return labels[0] if signs[0] > 0 else None
    initials = ["".join(label_words) for label_words in words]
    for k, other in (0, 1), (1, 0):
        # Against an unknown label, "other death" or "alive with relapse" settles nothing.
        is_plain = [len(_without_negation(words[j]) or words[j]) == 1 for j in (k, other)]
        says_event, denies_event = signs[k] > 0, signs[other] < 0
        if (
            (says_event and denies_event)
            or (says_event and is_plain[0] and not signs[other] and initials[other] not in _GOALS)
            or (denies_event and is_plain[1] and not signs[k])
            or (not signs[k] and _without_negation(words[other]) == words[k])
            or _INITIALS.get((initials[other], initials[k]))
        ):
            return labels[k]
    return None


def is_plain_answer(label: str) -> bool:
    """Whether it only says yes or no, and leaves the meaning to its column's name."""
    answers = "yes no oui non true false vrai faux y n o t f v checked unchecked coche noncoche"
    return "".join(words_of(label)) in {"", *answers.split()}


def names_censoring(name: str) -> bool:
    """Whether a 1 in a column of this name may mean that there was no event: CNSR, is_alive."""
    words = _meaningful_words(name)
    is_denied = bool(words) and (words[0] in _NEGATIONS or "free" in words)
    states = _NO_EVENTS - _NEGATIONS - {"vie"}
    return is_denied or any(word in states or _CENSORING_NAME.search(word) for word in words)


def names_the_treated(labels: list[str]) -> bool:
    """Whether more than the alphabet makes the first of these arms the untreated one."""
    is_sorted = labels == sorted(labels)
    return not is_sorted or all(map(is_plain_answer, labels)) or control_among(labels) is not None


def control_among(labels: list[str]) -> str | None:
    """The one arm whose label says that it is the control: "placebo", "témoin", "no drug".

    Of two arms, the other may say instead that it is treated.
    """
    words = {label: _meaningful_words(label) for label in labels}
    controls = [
        label
        for label, label_words in words.items()
        if label_words and (label_words[0] in _NEGATIONS or not _CONTROLS.isdisjoint(label_words))
    ]
    if not controls and len(labels) == 2:
        controls = [
            label for label, label_words in words.items() if _TREATED.isdisjoint(label_words)
        ]
    return controls[0] if len(controls) == 1 else None

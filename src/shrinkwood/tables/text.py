"""Text cells: padding, accents, spellings of a missing value, and labels typed two ways."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from string import ascii_lowercase

_SPACES = str.maketrans("\xa0\u202f\u2007\u2009", "    ", "\0\ufeff\u200b")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_PLAIN = str.maketrans("’‘“”–—‑", "''\"\"---") | _FULL_WIDTH

_SHEET_ERRORS = "#N/A #NA #DIV/0! #VALUE! #VALEUR! #REF! #NAME? #NOM? #NUM! #NOMBRE! #NULL! #NUL!"
_ANYWHERE = r"NA N/A n/a N.A. n.a. N/D n/d N.D. n.d. NaN nan NULL null <NA> . ? \N"
# "None", "-" and "Na" are real labels, so they mean missing only among numbers or dates.
_AMONG_VALUES = (
    "none nat - -- – — .. ... … nd n.d n.a nc n.c. nr nsp s.o. s/o missing manquant"
    " : /// ns n.s. secret (s) (c) (x) (d) (na) (nd) [c] [x] [z] [u]"
)
MISSING_LABELS = frozenset(["", *_ANYWHERE.split(), *_SHEET_ERRORS.split()])
_MISSING_VALUES = frozenset(
    [
        *(label.casefold() for label in MISSING_LABELS),
        *_AMONG_VALUES.split(),
        "[not completed]",
        *(f".{letter}" for letter in ascii_lowercase),
    ]
)
# Matched against a whole label in lower case, without accents, apostrophes or points.
_WORDING = (
    r"(system |user )?missing( data| values?)?|((valeur|donnee)s? )?manquante?s?|unknown|inconnue?"
    r"|(refus(ed|al|e)?|declined?|prefers? not)( to (answer|say)| de repondre)?"
    r"|(dont|do not|does not|doesnt) (know|remember)|(cant|cannot) (choose|say)"
    r"|no (answer|response)"
    r"|not (applicable|asked|answered|available|ascertained|stated|reported|known|in universe)"
    r"( in (this )?(survey|wave|country))?|inapplicable|does not apply|(item )?non ?response"
    r"|((legitimate|valid) )?skip(ped)?|(je )?ne (sai[st]|se prononce|sapplique) pas|sans objet"
    r"|(prefere ne pas|ne (veut|souhaite) pas) repondre|(sans|pas de|aucune|non) reponse"
    r"|non (concerne|renseigne|declare|disponible|applicable|pose|demande|precise)e?s?"
    r"|dk|rf|na|nr|nsp|nspp|nrp|niu|iap|inap"
)
_NO_ANSWER = re.compile(
    rf"(?:\d+ )?(?:{_WORDING})(?: (?:or |ou )?(?:{_WORDING}))*(?: spontane\w*)?"
)
BOOLEANS = {"true": True, "vrai": True, "false": False, "faux": False}
_SHORT_ANSWERS = [{"m", "f"}, {"h", "f"}, {"y", "n"}, {"o", "n"}, {"t", "f"}, {"yes", "no"}]


def tidy(text: str) -> str:
    """Compose accents, and remove padding and invisible characters."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text.translate(_SPACES))
    return text.strip()


def are_tidy(texts: list[str]) -> bool:
    """Whether `tidy` would change nothing, judged for a whole column at once."""
    if list(map(str.strip, texts)) != texts:
        return False
    joined = "\n".join(texts)
    return not any(chr(odd) in joined for odd in _SPACES) and unicodedata.is_normalized(
        "NFC", joined
    )


def as_text(cell: object) -> str:
    """A cell as a label; a workbook's 3.0 is the 3 that its user typed."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return tidy(str(cell))


def means_missing(cell: str | float) -> bool:
    """Whether a tidy cell stands for a missing number or date."""
    if not isinstance(cell, str):
        return cell != cell
    # INSEE writes s for a secret value, and Eurostat adds the reason to its colon, as in ": c".
    return cell.casefold() in _MISSING_VALUES or cell == "s" or (cell[:2] == ": " and len(cell) < 7)


def is_no_answer(label: str) -> bool:
    """Whether a whole label says so, in the usual words of English and French surveys."""
    bare = re.sub(r"[\u0300-\u036f.]", "", unicodedata.normalize("NFD", label.casefold()))
    words = re.findall(r"\w+", re.sub(r"['’‘´`ʼ]|(?<=\b[nd])/(?=[ak]\b)", "", bare))
    return _NO_ANSWER.fullmatch(" ".join(words)) is not None


def missing_labels(labels: Iterable[str]) -> set[str]:
    """The labels that stand for a missing value. Among country codes, NA is Namibia."""
    labels = set(labels)
    missing = labels & MISSING_LABELS
    others = labels - missing
    if len(others) > 1 and all(re.fullmatch("[A-Z]{2}", label) for label in others):
        missing.discard("NA")
    return missing


def spelling_key(label: str) -> str:
    """What is left of a label without its case, spacing, typography and final point."""
    return " ".join(tidy(label).translate(_PLAIN).casefold().rstrip(".").split())


def twins(labels: Iterable[str]) -> list[list[str]]:
    """Groups of labels that share a `spelling_key`."""
    groups = defaultdict(list)
    for label in labels:
        groups[spelling_key(label)].append(label)
    return [group for group in groups.values() if len(group) > 1]


def is_one_label(group: list[str], column: Iterable[str]) -> bool:
    """Whether twins are one label typed carelessly, unlike the genotypes AA, Aa and aa."""
    key = spelling_key(group[0])
    if sum(map(str.isalpha, key)) < 3:
        keys = set(map(spelling_key, column))
        return key == "no" or any(keys == answers for answers in _SHORT_ANSWERS)
    return not key.isalnum() or all(
        label in (label.lower(), label.upper(), label.capitalize()) for label in group
    )

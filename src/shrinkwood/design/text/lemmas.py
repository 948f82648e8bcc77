"""From written French or English to dictionary words."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

import numpy as np

from shrinkwood.design.text.stop_words import STOP_WORDS

_TOKEN = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
# A hyphen makes one word of two, except before a French pronoun or beside a number.
_LOOSE_HYPHEN = re.compile(
    r"-(?:je|tu|ils?|elles?|on|[nv]ous|[mt]oi|lui|les?|la|en|y|ce|ci|là|mêmes?)$|\d-|-\d"
)
_LIGATURES = str.maketrans({"œ": "oe", "æ": "ae"})
_LONGEST_WORD = 50
_TELLING_STOP_WORDS = 10
_CHUNKS_READ_FOR_LANGUAGE = 2000

# The dictionary lists many feminine forms under a verb or a noun ("violente" under "violenter",
# "cagoulée" alone). Each rule is a feminine ending, its masculine, and the shortest word that it
# fits: "vente" is no feminine of "vent".
_FEMININES = (
    ("ée", "é", 4),
    ("ive", "if", 6),
    ("euse", "eux", 7),
    ("ente", "ent", 7),
    ("ante", "ant", 7),
    ("ecte", "ect", 7),
    ("aine", "ain", 7),
    ("sine", "sin", 7),
    ("aise", "ais", 7),
    ("prise", "pris", 5),
    ("mise", "mis", 4),
    ("quise", "quis", 6),
    ("uite", "uit", 6),
    ("einte", "eint", 6),
    ("elle", "el", 8),
    ("ienne", "ien", 7),
    ("ète", "et", 7),
    ("ale", "al", 6),
    ("ue", "u", 5),
    ("ie", "i", 6),
)
_SHORT_ADJECTIVES = "assis brun dur étroit fin gris lent précis rond"
_SHORT_FEMININES = {
    **{f"{word}e": word for word in _SHORT_ADJECTIVES.split()},
    "blanche": "blanc",
    "fausse": "faux",
    "rousse": "roux",
    "vive": "vif",
}
# Common nouns that those rules, or the dictionary, would take for another word.
_NOUNS = """
allée arrivée assemblée chaussée cheminée donnée durée entrée fumée gelée montée musée pensée
poignée portée rangée rentrée tournée traversée vallée partie sortie mairie avenue étendue issue
revue statue tenue conduite poursuite entreprise reprise remise chemise montre tentative initiative
capitale dizaine paris rendez-vous
"""
_FRENCH_NOUNS = frozenset(_NOUNS.split())


def in_dictionary(word: str, language: str) -> bool:
    import simplemma  # a tenth of a command's start-up, which only text should pay

    return simplemma.is_known(word, language)


def lemmatize(word: str, language: str) -> str:
    import simplemma

    return simplemma.lemmatize(word, language)


def tokens(text: str) -> list[str]:
    """Lower-case words. An apostrophe separates two; a hyphen does not."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).lower().replace("‐", "-"))


def without_ligatures(word: str) -> str:
    return word.translate(_LIGATURES)


def lemmas(
    text: str, language: str, wanted: Collection[str] = (), joins_ligatures: bool = True
) -> Iterator[str]:
    """The lemmas of a text, without numbers or stop words.

    A user's own list of `wanted` words overrides the stop words and keeps its compounds whole.
    """
    for token in tokens(text):
        if wanted and (without_ligatures(token) if joins_ligatures else token) in wanted:
            yield lemma(token, language, joins_ligatures)
            continue
        is_split = _LOOSE_HYPHEN.search(token) and token not in _FRENCH_NOUNS
        for word in token.split("-") if is_split else [token]:
            is_word = 1 < len(word) <= _LONGEST_WORD and word[0].isalpha()
            if is_word and (wanted or word not in STOP_WORDS[language]):
                yield lemma(word, language, joins_ligatures)


@lru_cache(maxsize=100_000)
def lemma(word: str, language: str, joins_ligatures: bool = True) -> str:
    """The form under which a word's inflections, and its spellings with œ or oe, are counted."""
    if not joins_ligatures:
        return _looked_up(word, language)
    return _usual_spelling(_looked_up(_usual_spelling(word, language), language), language)


def _usual_spelling(word: str, language: str) -> str:
    """One spelling for both: with the ligature where the French dictionary has it."""
    word = without_ligatures(word)
    if language == "fr":
        for with_ligature in (word.replace("oe", "œ"), word.replace("ae", "æ")):
            if with_ligature != word and in_dictionary(with_ligature, "fr"):
                return with_ligature
    return word


def _looked_up(word: str, language: str) -> str:
    for _ in range(3):  # one look-up can stop half way: "volés", "volé", "voler"
        if language == "fr":
            singular = word if word in _FRENCH_NOUNS else word.removesuffix("s")
            if singular in _FRENCH_NOUNS:
                return singular
            word = _masculine(singular) or word
        headword = lemmatize(word, language).lower()
        if headword == word or not _TOKEN.fullmatch(headword):
            break
        word = headword
    return word


def _masculine(word: str) -> str | None:
    if word.endswith("é") and in_dictionary(word, "fr"):
        return word
    for feminine, masculine, shortest in _FEMININES:
        if word.endswith(feminine) and len(word) >= shortest:
            candidate = word.removesuffix(feminine) + masculine
            return candidate if in_dictionary(candidate, "fr") else None
    # Where the singular is filed as a noun, the plural often is not: "chaudes" gives "chaud".
    if word.endswith("e") and lemmatize(f"{word}s", "fr") == word[:-1]:
        return word[:-1]
    return _SHORT_FEMININES.get(word)


def guess_language(chunks: Sequence[str], frequencies: np.ndarray) -> str:
    """The language with the most stop words, or for mere keywords the most known words."""
    commonest = np.sort(frequencies)[-_CHUNKS_READ_FOR_LANGUAGE:][:1]
    words = [
        (token, frequencies[index])
        for index in np.flatnonzero(frequencies >= commonest).tolist()
        for token in tokens(chunks[index])
    ]
    # Distinct words, since a few stop words of one language are nouns in the other: "car", "son".
    distinct = {word for word, _ in words}
    scores = {name: len(distinct & STOP_WORDS[name]) for name in ("en", "fr")}
    if abs(scores["fr"] - scores["en"]) < _TELLING_STOP_WORDS:
        for name, stop_words in STOP_WORDS.items():
            scores[name] = sum(
                n
                for word, n in words
                if word in stop_words or in_dictionary(word[:_LONGEST_WORD], name)
            )
    return max(scores, key=scores.__getitem__)

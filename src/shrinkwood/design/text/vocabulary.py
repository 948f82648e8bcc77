"""Text as columns. Documents are read once; each training fold then learns its own vocabulary."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.limits import MAX_EXPANDED_COLUMNS
from shrinkwood.design.text.lemmas import guess_language, lemma, lemmas, tokens, without_ligatures
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.language import _
from shrinkwood.runtime.records import saved

WEIGHTINGS = ("presence", "count", "tfidf")
_SPELLINGS = {"french": "fr", "français": "fr", "english": "en", "tf-idf": "tfidf"}
_DEFAULT_MAX_WORDS = 20_000
# From this many documents on, a word that one alone holds is a name or a typo, not a predictor.
_DROP_SINGLE_USES_FROM = 20


@saved("Vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Column j, named `words[j]`, counts the word whose lemma is `lemmas[j]`.

    `idf` is ln((1 + documents) / (1 + documents with the word)) + 1. A vocabulary saved by 0.1.0
    has `joins_ligatures` false: it may hold "sœur" and "soeur", and reads new texts as it learned.
    """

    words: list[str]
    lemmas: list[str]
    language: str
    weighting: str
    idf: np.ndarray
    joins_ligatures: bool = False

    def matrix(self, documents: "Documents") -> sparse.csr_array:
        """One row per document; under tf-idf, each has length 1 unless it has no known word."""
        position = dict(zip(self.lemmas, count()))
        column_of = np.array([position.get(word, -1) for word in documents.lemmas], np.int32)
        counts = documents.counts
        columns = column_of[counts.indices]
        in_vocabulary = columns >= 0
        starts = np.append(0, np.cumsum(in_vocabulary))[counts.indptr].astype(counts.indptr.dtype)
        columns, values = columns[in_vocabulary], counts.data[in_vocabulary]
        if self.weighting == "presence":
            values = np.ones(len(values))
        elif self.weighting == "tfidf":
            values = values * self.idf[columns]
            rows = np.repeat(np.arange(counts.shape[0]), np.diff(starts))
            values /= np.sqrt(np.bincount(rows, values * values))[rows]
        matrix = sparse.csr_array((values, columns, starts), (counts.shape[0], len(self.words)))
        matrix.sort_indices()
        return matrix

    def check(self) -> None:
        check_choice("language", self.language, ("fr", "en"))
        check_choice("weighting", self.weighting, WEIGHTINGS)
        if not (len(self.words),) == (len(set(self.lemmas)),) == self.idf.shape:
            raise ShrinkwoodError("The vocabulary's words and weights do not match.")


@dataclass(frozen=True, eq=False)
class Documents:
    """How often each document (row) uses each of the sorted `lemmas` (column)."""

    counts: sparse.csr_array
    lemmas: list[str]
    language: str

    def take(self, rows: np.ndarray | slice) -> "Documents":
        return replace(self, counts=self.counts[rows])

    def learn(
        self, settings: Mapping[str, Any], counts: np.ndarray | None, unsupervised: bool
    ) -> Vocabulary:
        """The vocabulary of these documents, each of which stands `counts` times."""
        repeats = np.ones(self.counts.shape[0]) if counts is None else counts
        per_entry = np.repeat(repeats, np.diff(self.counts.indptr))
        frequency = np.bincount(self.counts.indices, per_entry, len(self.lemmas))
        if settings.get("vocabulary") is None:
            kept = self._commonest(settings, np.maximum(per_entry, 1), np.maximum(repeats, 1).sum())
            words = stems = [self.lemmas[index] for index in kept]
            frequency = frequency[kept]
        else:
            spelling: dict[str, str] = {}
            for word in _listed_words(settings):
                spelling.setdefault(lemma(word, self.language), word)
            stems, words = list(spelling), list(spelling.values())
            frequency_of = dict(zip(self.lemmas, frequency, strict=True))
            frequency = np.array([frequency_of.get(stem, 0.0) for stem in stems])
        weighting = _choice(settings, "weighting", WEIGHTINGS)
        weighting = weighting or ("tfidf" if unsupervised else "presence")
        idf = np.log((1 + repeats.sum()) / (1 + frequency)) + 1
        return Vocabulary(words, stems, self.language, weighting, idf, joins_ligatures=True)

    def _commonest(
        self, settings: Mapping[str, Any], per_entry: np.ndarray, n_documents: float
    ) -> np.ndarray:
        frequency = np.bincount(self.counts.indices, per_entry, len(self.lemmas))
        least, most = settings.get("min_documents"), settings.get("max_words")
        check_integer("min_documents", least, optional=True)
        check_integer("max_words", most, optional=True)
        if least is None:
            is_enough = n_documents >= _DROP_SINGLE_USES_FROM and frequency.max(initial=0) >= 2
            least = 2 if is_enough else 1
        elif least > max(1, frequency.max(initial=0)):
            raise ShrinkwoodError(
                "min_documents={least} leaves no word: the commonest is in {most:,.0f} documents."
                " Lower it.",
                least=least,
                most=frequency.max(initial=0),
            )
        ranked = np.argsort(-frequency, kind="stable")[: most or _DEFAULT_MAX_WORDS]
        return np.sort(ranked[frequency[ranked] >= least])


def read_documents(
    series: pd.Series, settings: Mapping[str, Any], vocabulary: Vocabulary | None = None
) -> Documents:
    """Count the lemmas of each text; a missing text is an empty document.

    New texts are read in the language of the `vocabulary` that a fit learned.
    """
    name = _("The text") if series.name is None else _("Column {name!r}", name=series.name)
    chunks, chunk_counts = _count_chunks(series, name)
    language = vocabulary.language if vocabulary else _choice(settings, "language", ("fr", "en"))
    language = language or guess_language(chunks, chunk_counts.sum(axis=0))
    joins = vocabulary is None or vocabulary.joins_ligatures
    wanted = frozenset(without_ligatures(w) if joins else w for w in _listed_words(settings))
    chunk_lemmas = [list(lemmas(chunk, language, wanted, joins)) for chunk in chunks]
    words = sorted({word for chunk in chunk_lemmas for word in chunk})
    if not words and vocabulary is None:
        raise ShrinkwoodError(
            "{name} holds no word, once numbers and stop words are left out. If it holds"
            " categories or numbers, use it without text().",
            name=name,
        )
    position = dict(zip(words, count()))
    columns = [position[word] for chunk in chunk_lemmas for word in chunk]
    counts = chunk_counts @ _ones(columns, np.cumsum([0, *map(len, chunk_lemmas)]), len(words))
    counts.sort_indices()
    return Documents(counts, words, language)


def _count_chunks(series: pd.Series, name: str) -> tuple[list[str], sparse.csr_array]:
    """Split at spaces only, so that the slow work on words is done once per distinct chunk."""
    number: dict[str, int] = defaultdict(count().__next__)
    columns, starts = array("i"), [0]
    for text in series.tolist():
        if isinstance(text, str):
            columns.extend(map(number.__getitem__, text.split()))
        elif pd.isna(text) is not True:
            raise ShrinkwoodError(
                "{name} must hold text, but holds {text!r:.40}.", name=name, text=text
            )
        starts.append(len(columns))
    return list(number), _ones(columns, starts, len(number))


def _ones(columns: Any, starts: Any, width: int) -> sparse.csr_array:
    parts = np.ones(len(columns)), np.asarray(columns, np.int32), np.asarray(starts, np.int32)
    return sparse.csr_array(parts, (len(starts) - 1, width))


def _choice(settings: Mapping[str, Any], name: str, choices: tuple[str, ...]) -> str | None:
    value = settings.get(name)
    if isinstance(value, str):
        value = _SPELLINGS.get(value.lower(), value.lower())
    if value is not None:
        check_choice(name, value, choices)
    return value


def _listed_words(settings: Mapping[str, Any]) -> list[str]:
    entries = settings.get("vocabulary")
    if entries is None:
        return []
    if isinstance(entries, str) or not isinstance(entries, Iterable):
        raise ShrinkwoodError(
            "vocabulary={entries!r:.40} must be a list of words.", entries=entries
        )
    words = []
    for entry in sorted(entries, key=str) if isinstance(entries, set | frozenset) else entries:
        parts = tokens(entry) if isinstance(entry, str) else []
        if len(parts) != 1:
            raise ShrinkwoodError(
                "Each entry of vocabulary must be one word, not {entry!r:.40}.", entry=entry
            )
        words += parts
    if not 0 < len(words) <= MAX_EXPANDED_COLUMNS:
        raise ShrinkwoodError(
            "vocabulary has {count:,} words; it needs from 1 to {limit:,}.",
            count=len(words),
            limit=MAX_EXPANDED_COLUMNS,
        )
    return words

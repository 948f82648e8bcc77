"""Texts to a sparse matrix of words, outside a formula."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import Tags

from shrinkwood.design.frames.table import as_frame
from shrinkwood.design.text.vocabulary import Documents, Vocabulary, read_documents
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.base import UnfittedError
from shrinkwood.estimator.declared import Declared, fitted
from shrinkwood.language import _, deferred
from shrinkwood.runtime.progress import with_progress


class TextFeatures(Declared):
    """One column per word of French or English texts, counted by lemma and without stop words.

    Args:
        language: "fr", "en", or None to tell from the texts.
        weighting: "tfidf" (rows of unit length), "count" or "presence".
        vocabulary: the only words to count, in the order of their columns.
        min_documents: the fewest documents that must hold a word.
        max_words: how many of the commonest words to keep; 20,000 if None.

    >>> import shrinkwood as sw
    >>> features = sw.TextFeatures(weighting="count")
    >>> features.fit_transform(["L'homme est masqué.", "Des femmes masquées."]).toarray()
    array([[0., 1., 1.],
           [1., 0., 1.]])
    >>> features.get_feature_names_out().tolist()
    ['femme', 'homme', 'masqué']
    """

    language: str | None = field(default=None, kw_only=False)
    weighting: str = "tfidf"
    vocabulary: Iterable[str] | None = None
    min_documents: int = 1
    max_words: int | None = None

    vocabulary_: Vocabulary = fitted()
    language_: str = fitted()

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the vocabulary of a list or a column of texts."""
        self._learn(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_array:
        """`fit`, then `transform`, reading the texts once."""
        documents = self._learn(X)
        return self.vocabulary_.matrix(documents)

    @with_progress(deferred("Reading"))
    def transform(self, X: Any) -> sparse.csr_array:
        """One row per text. Words that the fit did not keep are ignored."""
        vocabulary = self._fitted_vocabulary()
        return vocabulary.matrix(read_documents(_as_texts(X), vars(self), vocabulary))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The word of each column."""
        return np.array(self._fitted_vocabulary().words, dtype=object)

    @with_progress(deferred("Reading"))
    def _learn(self, X: Any) -> Documents:
        documents = read_documents(_as_texts(X), vars(self))
        self.vocabulary_ = documents.learn(vars(self), None, unsupervised=True)
        self.language_ = documents.language
        return documents

    def _fitted_vocabulary(self) -> Vocabulary:
        if "vocabulary_" not in vars(self):
            raise UnfittedError(_("This TextFeatures is not fitted yet. Call fit first."))
        return self.vocabulary_

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags


def _as_texts(X: Any) -> pd.Series:
    if isinstance(X, pd.Series):
        return X
    if isinstance(X, str | bytes) or not isinstance(X, Iterable):
        raise ShrinkwoodError(
            "Pass a list or a column of texts, not one {name}.", name=type(X).__name__
        )
    frame = pd.DataFrame(X) if isinstance(X, np.ndarray) and X.ndim == 2 else as_frame(X)
    if frame is None:
        return pd.Series(X.to_pylist() if hasattr(X, "to_pylist") else list(X), dtype=object)
    if frame.shape[1] != 1:
        raise ShrinkwoodError(
            "The table has {count} columns. Pass the one that holds the texts.",
            count=frame.shape[1],
        )
    return frame.iloc[:, 0]

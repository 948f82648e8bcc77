"""œ and oe, æ and ae."""

import numpy as np
import pytest

import shrinkwood as sw
from shrinkwood.design.text.vocabulary import Vocabulary


@pytest.mark.parametrize(
    ("language", "text"),
    [("fr", "une sœur écœurante, des nœuds, un nævus et un ŒUF"), ("en", "fœtal encyclopædias")],
)
def test_a_ligature_and_its_letters_are_one_spelling(language, text):
    plain = text.lower().replace("œ", "oe").replace("æ", "ae")
    for vocabulary in (None, plain.replace(",", "").split(), text.replace(",", "").split()):
        features = sw.TextFeatures(language, weighting="presence", vocabulary=vocabulary)
        assert features.fit_transform([text, plain]).toarray().all()


def test_a_vocabulary_that_kept_the_spellings_apart_reads_texts_as_it_learned(tmp_path):
    features = sw.TextFeatures("fr", weighting="count").fit(["chat chien"])
    words = ["soeur", "sœur"]  # the fields that 0.1.0 saved, and no more
    features.vocabulary_ = Vocabulary(words, words, "fr", "count", np.ones(2))
    sw.save(features, tmp_path / "words.swm")
    counts = sw.load(tmp_path / "words.swm").transform(["soeur", "sœur sœur"])
    assert counts.toarray().tolist() == [[1, 0], [0, 2]]

"""Words from texts: lemmas, weights, and what a fold may learn."""

import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import shrinkwood as sw
from shrinkwood.design.intake import training_sample
from shrinkwood.design.text.lemmas import lemmas

REGULAR = "masqué armé volé cagoulé brisé violent suspect voisin blond noir"


def words_of(*texts, **settings):
    return sw.TextFeatures(**settings).fit(list(texts)).get_feature_names_out().tolist()


@pytest.mark.parametrize(
    "forms",
    [
        *(f"{word} {word}e {word}s {word}es" for word in REGULAR.split()),
        "agressif agressive agressifs agressives",
        "inquiet inquiète inquiets inquiètes",
        "nerveux nerveuse nerveuses",
        "blanc blanche blancs blanches",
        "pris prise prises prendre",
        "œil oeil yeux",
        "MASQUÉE Masqués " + unicodedata.normalize("NFD", "masquées"),
    ],
)
def test_french_inflections_are_one_word(forms):
    features = sw.TextFeatures("fr", weighting="count")
    assert features.fit_transform([forms]).toarray().tolist() == [[len(forms.split())]]


def test_nouns_are_not_taken_for_feminine_adjectives():
    nouns = "arme fumée plainte porte sortie vente"
    assert words_of(nouns + " armé port vent", language="fr") == sorted(
        [*nouns.split(), "armé", "port", "vent"]
    )


def test_elisions_numbers_and_stop_words_go():
    text = "Lorsqu’il a vu l'homme, aujourd'hui à 22h30, que jetait-il jusqu'au rendez-vous ?"
    assert words_of(text) == ["homme", "jeter", "rendez-vous", "voir"]
    assert words_of("The women didn't see John's stolen bags") == sorted(
        ["woman", "see", "john", "steal", "bag"]
    )


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (["masqué", "masquée", "masqués"], "fr"),
        (["voitures rouges", "couteaux"], "fr"),
        (["red car", "car", "son"] * 9, "en"),
        (["stolen wallets", "broken windows"], "en"),
        (sw.datasets.reports(5, "fr")["report"], "fr"),
        (sw.datasets.reports(5, "en")["report"], "en"),
    ],
)
def test_language_is_told_from_the_texts(texts, language):
    assert sw.TextFeatures().fit(texts).language_ == language


@pytest.mark.parametrize(
    ("weighting", "settings"),
    [
        ("tfidf", {}),
        ("count", {"use_idf": False, "norm": None}),
        ("presence", {"use_idf": False, "norm": None, "binary": True}),
    ],
)
def test_weights_agree_with_scikit_learn(weighting, settings):
    texts = sw.datasets.reports(60)["report"]
    theirs = TfidfVectorizer(analyzer=lambda text: list(lemmas(text, "fr")), min_df=2, **settings)
    ours = sw.TextFeatures(weighting=weighting, min_documents=2).fit(texts[:30])
    theirs.fit(texts[:30])
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_allclose(ours.transform(texts).toarray(), theirs.transform(texts).toarray())


def test_a_word_list_keeps_its_order_spelling_and_stop_words():
    features = sw.TextFeatures("fr", weighting="count", vocabulary=["volée", "pas", "ivre", "volé"])
    matrix = features.fit_transform(["Ils n'ont pas volé les sacs volés.", "Rien."])
    assert features.get_feature_names_out().tolist() == ["volée", "pas", "ivre"]
    assert matrix.toarray().tolist() == [[2, 1, 0], [0, 0, 0]]
    assert features.transform(["Deux femmes ivres"]).toarray().tolist() == [[0, 0, 1]]


def test_the_commonest_words_are_kept():
    assert words_of("cat dog", "dog bird", "dog cat zebra", max_words=2) == ["cat", "dog"]


def test_missing_and_unknown_texts_are_empty_rows():
    features = sw.TextFeatures().fit(["red car", None, "blue car"])
    assert features.transform([np.nan, "", "zebra", pd.NA]).nnz == 0
    assert features.transform([]).shape == (0, 3)


@pytest.mark.parametrize(
    "container",
    [tuple, np.array, pl.Series, pa.array, lambda t: pd.DataFrame({"t": t}), pd.Categorical],
)
def test_any_column_of_texts_will_do(container):
    features = sw.TextFeatures(weighting="count")
    assert features.fit_transform(container(["red car", "car"])).toarray().tolist() == [
        [1, 1],
        [1, 0],
    ]


@pytest.mark.parametrize(
    ("settings", "texts", "message"),
    [
        ({"language": "de"}, ["auto"], "language='de'"),
        ({"weighting": "bm25"}, ["car"], "weighting='bm25'"),
        ({"vocabulary": "car"}, ["car"], "list of words"),
        ({"vocabulary": ["red car"]}, ["car"], "one word, not 'red car'"),
        ({"vocabulary": []}, ["car"], "0 words"),
        ({"min_documents": 3}, ["red car", "blue car"], "leaves no word"),
        ({}, ["the", "12"], "holds no word"),
        ({}, ["car", 3.5], "must hold text, but holds 3.5"),
        ({}, "one text", "list or a column"),
        ({}, pd.DataFrame({"a": ["car"], "b": ["bus"]}), "2 columns"),
    ],
)
def test_bad_input_is_named(settings, texts, message):
    with pytest.raises(sw.ShrinkwoodError, match=message):
        sw.TextFeatures(**settings).fit(texts)


def test_a_fold_learns_its_vocabulary_from_its_training_rows():
    data = sw.datasets.reports(60)
    data.loc[40:, "report"] += " Zèbre."
    formula = "label ~ text(report, weighting='tfidf')"
    whole = training_sample(formula, data, task="classification")
    train, test = whole.split(np.arange(40), np.arange(40, 60))
    alone = sw.TextFeatures(min_documents=2).fit(data["report"][:40])
    assert "text(report, weighting='tfidf')[zèbre]" in whole.design.names
    assert train.design.names[-1].endswith(f"[{alone.get_feature_names_out()[-1]}]")
    assert sparse.issparse(test.matrix())
    assert_allclose(test.matrix().toarray(), alone.transform(data["report"][40:]).toarray())


def test_counts_are_repeated_documents():
    data, counts = sw.datasets.reports(15), np.arange(15) % 4
    weighted = training_sample("~ text(report)", data, task="unsupervised", sample_weight=counts)
    repeated = training_sample(
        "~ text(report)", data.loc[data.index.repeat(counts)], task="unsupervised"
    )
    assert weighted.design.names == repeated.design.names
    assert_allclose(
        np.repeat(weighted.matrix().toarray(), counts[counts > 0], 0), repeated.matrix().toarray()
    )


@pytest.mark.parametrize(("language", "word"), [("fr", "véhicule"), ("en", "vehicle")])
def test_the_lasso_finds_the_words_of_a_label(language, word, tmp_path):
    model = sw.Lasso("label ~ text(report)", family="logit").fit(sw.datasets.reports(100, language))
    new = sw.datasets.reports(200, language, random_state=1)
    assert model.coef_table().loc[f"text(report)[{word}]", "estimate"] < 0
    assert model.score(new) > 0.85
    sw.save(model, tmp_path / "model.swm")
    alone = sw.load(tmp_path / "model.swm").predict_proba(new.iloc[[3]])
    assert_allclose(alone, model.predict_proba(new)[[3]])


def test_text_features_work_in_a_pipeline():
    data, new = sw.datasets.reports(80), sw.datasets.reports(80, random_state=1)
    pipeline = make_pipeline(sw.TextFeatures(), sw.LDA(penalty=0.9))
    assert pipeline.fit(data["report"], data["label"]).score(new["report"], new["label"]) > 0.8


def test_reports_are_seeded_balanced_and_fully_written():
    data = sw.datasets.reports(50, random_state=3)
    assert data.equals(sw.datasets.reports(50, random_state=3))
    assert not data.equals(sw.datasets.reports(50, random_state=4))
    assert data["label"].value_counts().tolist() == [25, 25]
    assert not data["report"].str.contains(r"[{}\[\]|·]").any()

"""Clustering, principal components and text."""

import numpy as np
from scipy.cluster import hierarchy
from sklearn import cluster, decomposition
from sklearn.feature_extraction.text import TfidfVectorizer

import shrinkwood as sw
from benchmarks.harness import generator, job, python


def blobs(n, p, k, spread=1.0):
    """Groups of unit variance whose centres have this spread in each column."""
    rng = generator()
    return spread * rng.normal(size=(k, p))[rng.integers(k, size=n)] + rng.normal(size=(n, p))


def words(n):
    return sw.TextFeatures().fit_transform(sw.datasets.reports(n)["report"])


def race_kmeans(X, k, n_init=10):
    ours = sw.KMeans(n_clusters=k, n_init=n_init, standardize=False)
    theirs = cluster.KMeans(k, n_init=n_init, random_state=0)
    return {
        "shrinkwood": python(lambda: ours.fit(X), lambda fit: fit.inertia_),
        "scikit-learn": python(lambda: theirs.fit(X), lambda fit: fit.inertia_),
    }


@job("kmeans", quality="inertia", floor=25, goal=60)
def kmeans():
    """k = 25, 10 starts, 150,000 × 16 overlapping blobs"""
    return race_kmeans(blobs(150_000, 16, 25), 25)


@job("kmeans-flat", quality="inertia")
def kmeans_flat():
    """k = 12, 10 starts, 50,000 × 8 with no groups"""
    return race_kmeans(blobs(50_000, 8, 1), 12)


@job("kmeans-medium", quality="inertia")
def kmeans_medium():
    """k = 10, 10 starts, 5,000 × 10"""
    return race_kmeans(blobs(5_000, 10, 10), 10)


@job("kmeans-wide", quality="inertia")
def kmeans_wide():
    """k = 20, 10 starts, 10,000 × 200"""
    return race_kmeans(blobs(10_000, 200, 20, 0.3), 20)


@job("kmeans-many", quality="inertia")
def kmeans_many():
    """k = 100, 10 starts, 30,000 × 3"""
    return race_kmeans(blobs(30_000, 3, 100, 10), 100)


@job("kmeans-sparse", quality="inertia")
def kmeans_sparse():
    """k = 10, 10 starts, tf-idf of 10,000 reports"""
    return race_kmeans(words(10_000), 10)


@job("kmeans-small", quality="inertia")
def kmeans_small():
    """k = 3, 10 starts, 100 × 4"""
    return race_kmeans(blobs(100, 4, 3), 3)


def race_kmeans_predict(n):
    X, new = blobs(3_000, 16, 25), blobs(n, 16, 25)
    ours, theirs = sw.KMeans(n_clusters=25).fit(X), cluster.KMeans(25, random_state=0).fit(X)
    return {
        "shrinkwood": python(lambda: ours.predict(new)),
        "scikit-learn": python(lambda: theirs.predict(new)),
    }


@job("kmeans-predict-one")
def kmeans_predict_one():
    """One row of 16 columns among 25 centres"""
    return race_kmeans_predict(1)


@job("kmeans-predict-million")
def kmeans_predict_million():
    """A million rows of 16 columns among 25 centres"""
    return race_kmeans_predict(1_000_000)


def race_pca(X, count=None):
    ours, theirs = sw.PCA(n_components=count, standardize=False), decomposition.PCA(count)
    return {
        "shrinkwood": python(lambda: ours.fit(X), lambda fit: -np.sum(fit.sdev_**2)),
        "scikit-learn": python(lambda: theirs.fit(X), lambda fit: -fit.explained_variance_.sum()),
    }


@job("pca-tall", quality="-variance", floor=0.9)
def pca_tall():
    """All components of 300,000 × 50"""
    return race_pca(blobs(300_000, 50, 10))


@job("pca-wide", quality="-variance", floor=0.9)
def pca_wide():
    """All components of 300 × 10,000"""
    return race_pca(blobs(300, 10_000, 10))


@job("pca-square", quality="-variance", floor=0.9)
def pca_square():
    """10 components of 4,000 × 1,500"""
    return race_pca(blobs(4_000, 1_500, 20), 10)


@job("pca-sparse", quality="-variance", floor=0.9)
def pca_sparse():
    """10 components of the tf-idf of 10,000 reports"""
    return race_pca(words(10_000), 10)


@job("pca-small", quality="-variance")
def pca_small():
    """All components of 100 × 4"""
    return race_pca(blobs(100, 4, 3))


@job("pca-transform", floor=0.9)
def pca_transform():
    """5 scores for each of a million rows of 16 columns"""
    X = blobs(1_000_000, 16, 10)
    ours, theirs = sw.PCA(n_components=5).fit(X[:999]), decomposition.PCA(5).fit(X[:999])
    return {
        "shrinkwood": python(lambda: ours.transform(X)),
        "scikit-learn": python(lambda: theirs.transform(X)),
    }


@job("hierarchical", floor=0.9)
def hierarchical():
    """Ward's linkage of 5,000 × 10"""
    X = blobs(5_000, 10, 10)
    return {
        "shrinkwood": python(lambda: sw.Hierarchical(n_clusters=10).fit(X)),
        "scipy": python(lambda: hierarchy.linkage(X, "ward")),
    }


@job("text", floor=0.9)
def text():
    """tf-idf of 10,000 reports; scikit-learn finds no lemmas"""
    texts = sw.datasets.reports(10_000)["report"]
    return {
        "shrinkwood": python(lambda: sw.TextFeatures().fit_transform(texts)),
        "scikit-learn": python(lambda: TfidfVectorizer().fit_transform(texts)),
    }

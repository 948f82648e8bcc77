"""The covariance for rows that are correlated within clusters (Liang and Zeger 1986)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.cr2 import CR2
from shrinkwood.inference.multiway import make_psd, multiway_meat
from shrinkwood.inference.sandwich import cluster_factor, sandwich
from shrinkwood.inference.scores import Labeller, Scores
from shrinkwood.inference.wald import (
    DegreesOfFreedom,
    Wald,
    chi_squared,
    critical_value,
    joint_p_value,
)
from shrinkwood.language import _, deferred, number
from shrinkwood.numerics.products import gram
from shrinkwood.results.notes import Note
from shrinkwood.runtime.records import saved

_FEW_CLUSTERS = 30


@saved("Clustered")
@dataclass(frozen=True, eq=False, kw_only=True)
class Clustered(Covariance):
    """`matrix` is Stata's. With few or unequal clusters, tests and intervals rest on `cr2`."""

    kind: str = "clustered"
    columns: list[str]
    n_clusters: int
    cr2: Annotated[CR2 | None, "whitener: estimates, rank"] = None

    @property
    def corrects_tests(self) -> bool:
        return self.cr2 is not None

    def test_errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, DegreesOfFreedom]:
        return self.cr2.errors(contrasts) if self.cr2 else super().test_errors(contrasts)

    def test_covariances(self, contrasts: np.ndarray) -> list[tuple[np.ndarray, float | None]]:
        if self.cr2 is None:
            return super().test_covariances(contrasts)
        return [self.cr2.test_covariance(contrasts)]

    def statistics(self) -> dict[str, float]:
        return {"n_clusters": float(self.n_clusters)}

    def label(self, name_of: Callable[[str], str] = str) -> str:
        names = ", ".join(map(name_of, self.columns))
        return _("Clustered: {names}", names=names) if names else _("Clustered")

    def _description(self) -> str:
        count, columns = number(self.n_clusters), _(" and ").join(self.columns)
        by = _(" by {columns}", columns=columns) if columns else ""
        if len(self.columns) > 1:
            return _("clustered{by} ({count} clusters in the fewest)", by=by, count=count)
        return _("clustered{by} ({count} clusters)", by=by, count=count)

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if self.cr2:
            yield Note(
                deferred(
                    "P-values and intervals use the CR2 correction for few clusters, on Bell and"
                    " McCaffrey's degrees of freedom."
                )
            )
        elif self.n_clusters < _FEW_CLUSTERS and not self.corrects_tests:
            yield Note(deferred("With so few clusters, these errors tend to be too small."))


class Jackknifed(Clustered):
    """From leaving out each cluster (CR3), which few clusters do not make too small."""

    def notes(self) -> Iterator[Note]:
        return Covariance.notes(self)


@saved("MultiwayClustered")
@dataclass(frozen=True, eq=False, kw_only=True)
class MultiwayClustered(Clustered):
    """Cameron, Gelbach and Miller's (2011) `matrix`: a difference, so it may not be positive.

    After MacKinnon, Nielsen and Webb (2024), a variance that is not positive gives way to the
    largest under one of the `ways`, and a test is the most cautious of its own and of those of the
    ways with few clusters. No such choice depends on a column's unit or on a factor's baseline.
    """

    ways: list[Clustered]

    @property
    def _corrected(self) -> list[Clustered]:
        return [way for way in self.ways if way.corrects_tests]

    @property
    def corrects_tests(self) -> bool:
        return bool(self._corrected)

    def errors(self, contrasts: np.ndarray) -> np.ndarray:
        errors = super().errors(contrasts)
        largest = np.max([way.errors(contrasts) for way in self.ways], axis=0)
        return np.where(errors > 1e-6 * largest, errors, largest)

    def of(self, contrasts: np.ndarray) -> np.ndarray:
        return make_psd(super().of(contrasts), self.errors(contrasts))

    def test_errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, DegreesOfFreedom]:
        candidates = [super().test_errors(contrasts)]
        candidates += [way.test_errors(contrasts) for way in self._corrected]
        errors = np.array([errors for errors, _df in candidates])
        df = np.array(
            [np.full(len(contrasts), np.inf if df is None else df) for _e, df in candidates]
        )
        widest = (critical_value(0.95, df) * errors).argmax(axis=0), np.arange(len(contrasts))
        return errors[widest], df[widest]  # a NaN counts as the widest

    def test_covariances(self, contrasts: np.ndarray) -> list[tuple[np.ndarray, float | None]]:
        candidates = (way.test_covariances(contrasts)[0] for way in self._corrected)
        return [(sandwich(contrasts, self.matrix), self.df), *candidates]

    def _orthonormal_test(self, contrasts: np.ndarray, values: np.ndarray) -> Wald:
        chi2 = chi_squared(values, sandwich(contrasts, self.matrix))
        ways = self.ways if np.isnan(chi2) else self._corrected
        tests = [way._orthonormal_test(contrasts, values) for way in ways]
        p_values = [test.p_value for test in tests]
        if np.isnan(chi2):
            return tests[np.argmax(p_values)]
        return Wald(chi2, float(np.max([joint_p_value(chi2, len(values), self.df), *p_values])))

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if self.corrects_tests:
            message = deferred(
                "P-values and intervals use the most cautious of these errors and of each way's CR2"
                " error, on its degrees of freedom."
            )
            yield Note(message)
        values = np.linalg.eigvalsh(np.nan_to_num(self.matrix))
        if values[0] < -1e-12 * values[-1]:
            message = deferred(
                "Where the two-way variance is not positive, the larger one-way error takes its"
                " place."
            )
            yield Note(message)

    def check(self) -> None:
        super().check()
        if {way.matrix.shape for way in self.ways} != {self.matrix.shape}:
            raise ValueError("the clusters do not match their covariance")


@dataclass(frozen=True)
class ClusterRobust:
    """Clusters on the labels of each way, which `columns` name.

    With `small_sample`, it has Stata's factor, and Student's t on the clusters less one. As in
    fixest, the way with the fewest clusters counts.
    """

    labeller: Labeller
    columns: list[str]
    small_sample: bool = True
    reason: str | None = None

    def __call__(self, scores: Scores) -> Clustered:
        cells = scores.cells(self.labeller)
        rank, sums_by_way = (
            scores.rank_across(cells),
            [cells.sums_by(codes) for codes in cells.codes],
        )
        ways = []
        for way, sums in enumerate(sums_by_way):
            factor = cluster_factor(scores.n, rank, len(sums))
            factor = factor if self.small_sample else 1.0
            ways.append(
                Clustered(
                    matrix=sandwich(scores.bread, factor * gram(sums)),
                    df=len(sums) - 1.0 if self.small_sample else None,
                    reason=self.reason,
                    factor=factor,
                    columns=self.columns[way : way + 1],
                    n_clusters=len(sums),
                    cr2=scores.cr2(cells, way, sums, factor),
                )
            )
        if len(ways) == 1:
            return ways[0]
        fewest = min(ways, key=lambda way: way.n_clusters)
        meat = multiway_meat(cells.codes, sums_by_way, cells.sums_by)
        return MultiwayClustered(
            matrix=sandwich(scores.bread, fewest.factor * meat),
            df=fewest.df,
            factor=fewest.factor,
            columns=self.columns,
            n_clusters=fewest.n_clusters,
            ways=ways,
        )

"""The ordered logit as `GLM` presents it: one set of slopes, and cutpoints between the classes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from shrinkwood.design.blocks import Blocks, RowBlocks, totals
from shrinkwood.design.frames.table import label
from shrinkwood.design.levels.bands import order_by_amount
from shrinkwood.design.response.kinds import ranked
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import FamilyModel
from shrinkwood.inference.estimates import Estimates
from shrinkwood.inference.reported import ReportedFit
from shrinkwood.inference.wald import chi_squared, joint_p_value
from shrinkwood.language import deferred
from shrinkwood.linear.fit import LinearFit, linear_predictor
from shrinkwood.linear.regression import Regression
from shrinkwood.numerics.products import gram, weighted
from shrinkwood.results.notes import Note


def order_of(sample: Sample) -> np.ndarray:
    """Positions in `sample.classes`, from the lowest class to the highest."""
    classes, given = np.asarray(sample.classes), sample.response.order
    labels = [label(value) for value in classes]
    if given is None and len(classes) == 2:
        return np.array([sample.baseline, sample.positive])
    if given is None and classes.dtype.kind in "iuf":
        return np.argsort(classes)
    name, written = sample.design.response_name, sample.design.formula.response
    order = ranked(labels, name) if given is None else [*given]
    # pandas sorts the categories of an ordered categorical that does not list them.
    is_listed = order != sorted(order) or (written and "levels" in dict(written.settings))
    if (by_amount := not is_listed and order_by_amount(order)) and by_amount != order:
        raise ShrinkwoodError(
            "The categories of {name} are in alphabetical order, not in that of their amounts:"
            " {labels}. List them in order, or make the column plain text.",
            name=name,
            labels=listed(by_amount),
        )
    return np.argsort([order.index(text) for text in labels])


_CLEARLY_BELOW = 0.001


class OrderedClasses(FamilyModel, Regression):
    """What changes when the family's classes are ordered; under any other, nothing does."""

    class_order_: np.ndarray = fitted(optional=True)

    _takes_ordered = True

    @property
    def _expected_failed_checks(self) -> dict[str, str]:  # type: ignore[override]
        unordered = {
            f"check_classifiers_{name}": "its classes have no order"
            for name in ("classes", "train")
        }
        return Regression._expected_failed_checks | (unordered if self._is_ordered else {})

    @property
    def _is_ordered(self) -> bool:
        return self._tagged_family.is_ordered

    def _fit(self, sample: Sample) -> None:
        if self._is_ordered:
            if not sample.design.intercept:
                raise ShrinkwoodError(
                    "The cutpoints of an ordered logit are its intercepts. Leave out the - 1."
                )
            self.class_order_ = order_of(sample)
        super()._fit(sample)

    def _fits_partitions(self) -> bool:
        return not self._is_ordered and super()._fits_partitions()

    def _fit_by(self, solve: Callable[[], None], head: Sample, n: float) -> None:
        super()._fit_by(solve, head, n)
        if self._is_ordered:
            self.intercept_, self.coef_ = 0.0, self.estimate_.coefficients()[1:, 0].copy()

    def _class_order(self) -> np.ndarray:
        return self.class_order_ if self._is_ordered else super()._class_order()

    def _blocks(self, sample: Sample, *, reuse: bool = False) -> Blocks:
        if not self._is_ordered:
            return super()._blocks(sample, reuse=reuse)
        order = self.class_order_
        in_order = sample.with_classes(self.classes_[order], np.argsort(order)[sample.y])
        return Blocks(in_order, self.n_jobs, reuse=reuse)

    @property
    def _has_intercept(self) -> bool:
        return not self._is_ordered and super()._has_intercept

    def _by_term(self, values: np.ndarray, is_estimable: np.ndarray) -> np.ndarray:
        return super()._by_term(values[:, :1] if self._is_ordered else values, is_estimable)

    def _coefficient_index(self) -> pd.Index:
        return self._term_index() if self._is_ordered else super()._coefficient_index()

    def _coefficient_contrasts(self) -> np.ndarray:
        contrasts = super()._coefficient_contrasts()
        return contrasts[: len(self.design_.names)] if self._is_ordered else contrasts

    def _class_probabilities(self, sample: Sample) -> np.ndarray:
        eta = self._linear_predictor(sample)[:, None] - np.append(0, self.cutpoints_)
        return self.estimate_.family.mean(eta)[:, np.argsort(self.class_order_)]

    @property
    def cutpoints_(self) -> np.ndarray:
        """Of an ordered logit, rising: logit P(y ≤ class k) = cutpoints_[k] − x @ coef_."""
        if not self._is_ordered:
            raise AttributeError("Only family='ordinal' has cutpoints_.")
        return -self.estimate_.coefficients()[0]

    def cutpoint_table(self, level: float = 0.95) -> pd.DataFrame:
        """The cutpoints of an ordered logit, laid out as `coef_table`.

        >>> import shrinkwood as sw
        >>> model = sw.GLM("gleason ~ lpsa", family="ordinal").fit(sw.datasets.load("prostate"))
        >>> model.cutpoint_table().index.tolist()
        ['6|7', '7|8', '8|9']
        """
        self._check_estimable()
        if not self._is_ordered:
            raise ShrinkwoodError("Only family='ordinal' has cutpoints. See coef_table().")
        return self._cutpoints().table(level)

    def _cutpoints(self) -> Estimates:
        fit, in_order = self.estimate_, map(label, self.classes_[self.class_order_])
        index = pd.Index(map("|".join, pairwise(in_order)), name="cutpoint")
        contrasts = -np.kron(fit.basis.to_coefficients()[:1], np.eye(len(index)))
        return Estimates(index, self.cutpoints_, contrasts, fit.covariance)

    def _coefficients(self) -> Estimates:
        estimates = super()._coefficients()
        if not self._is_ordered:
            return estimates
        # A slope is for every higher class against every lower one.
        subject = estimates.subject._replace(baseline_class=None)
        return replace(estimates, subject=subject, caption=None)

    def _reported(self) -> ReportedFit:
        fit = super()._reported()
        return replace(fit, cutpoints=self._cutpoints()) if self._is_ordered else fit

    def _caveats(self) -> Iterator[Note]:
        yield from super()._caveats()
        stats = self.statistics_
        if stats.get("brant_p_value", 1) < _CLEARLY_BELOW:
            message = deferred(
                "The proportional odds assumption fails: the slopes differ from one cutpoint to"
                " another (Brant's test: {chi2:.1f} on {df:.0f} DF, p-value: {p_value:.2g}). Each"
                " estimate averages unequal effects: compare with family='multinomial'."
            )
            chi2, df, p_value = (stats[f"brant_{name}"] for name in ("chi2", "df", "p_value"))
            yield Note(message, chi2=chi2, df=df, p_value=p_value)

    def _check_state(self) -> None:
        super()._check_state()
        if self._is_ordered:
            order, equations = vars(self).get("class_order_", []), self.estimate_.theta.shape[1]
            if sorted(order) != [*range(len(self.classes_))] or len(order) != equations + 1:
                raise ShrinkwoodError("The cutpoints do not match the model's classes.")


def _cumulative_sums(fit: LinearFit, block: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Of a logit at each cutpoint: the scores, and their covariance with each other's."""
    z, weights, family = fit.basis.coordinates(block), block.row_weights, fit.family
    exceedance = family.link.inverse(linear_predictor(family, z, fit.theta, block.offset)[:, 1:])
    rank, cuts = fit.theta.shape
    residuals = (block.y[:, None] > np.arange(cuts)) - exceedance
    covariance = np.empty((cuts, cuts, rank, rank))
    for low, high in zip(*np.triu_indices(cuts), strict=True):
        shares = weighted(weights, exceedance[:, high] * (1 - exceedance[:, low]))
        covariance[low, high] = covariance[high, low] = gram(z, shares)
    return weighted(weights, residuals).T @ z, covariance


def proportional_odds(fit: LinearFit, rows: RowBlocks) -> dict[str, float]:
    """Brant's (1990) test that the logits at all cutpoints have the same slopes.

    Each is one Newton step from the ordered fit, and so exists even where it would separate.
    Weights and clusters are allowed for by the mean design effect (Rao and Scott 1981).
    """
    rank, cuts = fit.theta.shape
    scores, covariance = totals(rows, _cumulative_sums, fit)
    steps = np.linalg.pinv(covariance[np.diag_indices(cuts)], hermitian=True)[:, 1:]
    slopes = np.einsum("kij,kj->ki", steps, scores).ravel()
    of_slopes = (steps[:, None] @ covariance @ steps.swapaxes(1, 2)).swapaxes(1, 2)
    contrasts = np.kron(np.diff(np.eye(cuts), axis=0), np.eye(rank - 1))
    chi2 = chi_squared(
        contrasts @ slopes, contrasts @ of_slopes.reshape(len(slopes), -1) @ contrasts.T
    )
    whitening = np.linalg.pinv(fit.bread_root())
    design_effect = np.mean(np.diag(whitening @ fit.covariance.matrix @ whitening.T))
    chi2 /= max(design_effect, fit.dispersion)
    return {
        "brant_chi2": float(chi2),
        "brant_df": len(contrasts),
        "brant_p_value": float(joint_p_value(chi2, len(contrasts), None)),
    }

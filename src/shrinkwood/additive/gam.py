"""The generalised additive model."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone

from shrinkwood.additive.fitting import AdditiveFit
from shrinkwood.additive.held_out import left_out_predictions
from shrinkwood.additive.inputs import inputs_of
from shrinkwood.additive.posterior import AdditivePredictor, BasisCoefficients, basis_coefficients
from shrinkwood.additive.products import blocks_of, check_width
from shrinkwood.additive.results import FittedTerms, fitted_terms
from shrinkwood.additive.shapes import ColumnsShape, CurveShape, Shape
from shrinkwood.additive.terms import MOST_COLUMNS, terms_of
from shrinkwood.design.averaging import with_unknown_coded
from shrinkwood.design.sample import Sample
from shrinkwood.design.wording import spelling
from shrinkwood.errors import ShrinkwoodError, check_number, listed, suggestion
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.conformal import some_rows
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.sums import Sum, linear_sum
from shrinkwood.estimator.supervised import FamilyModel
from shrinkwood.families.binomial import likelihood_weights
from shrinkwood.inference.model import HasMargins
from shrinkwood.language import _, deferred, number
from shrinkwood.resampling.folds import make_folds
from shrinkwood.results.lines import positive_class_line, rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import single_blas

MAX_CLASSES = 50
_MANY_GROUPS = 150  # a third of them then gives enough errors for an interval


class GAM(HasMargins, FamilyModel):
    """A sum of curves, one per column, each as smooth as the data ask (by REML).

    Args:
        formula: `s(x)` marks the smooth terms. With no `s()`, every numeric column of five values
            or more is smooth, and every term is shrunk.
        family: "gaussian", "logit", "poisson", "multinomial" or another family of `GLM`.
        weights: a column of relative weights.
        missing: "drop" incomplete rows, or "impute" their gaps and add a term for each.

    Attributes:
        terms_: by term, its `kind`, its effective degrees of freedom `edf` (0 for nothing, 1 for a
            line), and `spread`, the standard deviation of its effect on the scale of the link.
        intercept_: the mean of the linear predictor; one per class in a multinomial model.
        dispersion_: the variance of the noise, or its ratio to the family's.
        family_parameters_: those that were fitted, such as a negative binomial's theta.

    >>> import shrinkwood as sw
    >>> model = sw.GAM("wage ~ s(age) + s(year) + education").fit(sw.datasets.load("wage"))
    >>> model.terms_["edf"].round().to_dict()
    {'s(age)': 5.0, 's(year)': 1.0, 'education': 4.0}
    """

    family: str = "gaussian"
    weights: str | None = None
    missing: str = "drop"

    parts_: FittedTerms = fitted()
    dispersion_: float = fitted()
    family_parameters_: dict[str, float] = fitted()
    _basis_: BasisCoefficients | None = fitted(optional=True)

    _keeps_basis = False
    _holding_out = deferred("Fit it on more rows, groups or periods.")

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(smooths=True)

    @property
    def _answers_new_levels(self) -> bool:
        return True

    def _check_rows(self, sample: Sample) -> None:
        family, design = self._family_object, sample.design
        if not family.sums_over_rows:
            raise ShrinkwoodError(
                "GAM cannot fit family={family!r}. Choose another family.", family=self.family
            )
        family.check_response(sample.y, design.response_name)
        if design.has_offset and not family.takes_offset:
            raise ShrinkwoodError(
                "A {name} model cannot use an offset. Leave offset() out.", name=family.name
            )
        if not design.intercept:
            raise ShrinkwoodError(
                "An additive model centres its terms, so it needs an intercept. Leave out the - 1."
            )
        if sample.n_classes > MAX_CLASSES:
            raise ShrinkwoodError(
                "{response_name} has {n_classes:,} classes; the limit of an additive model is"
                " {max_classes}. Merge rare classes, or use ridge.",
                response_name=design.response_name,
                n_classes=sample.n_classes,
                max_classes=MAX_CLASSES,
            )
        check_width(len(design.term_names))

    def _fit_final(self, sample: Sample) -> Self:
        self._keeps_basis = True  # the fits of folds have no use for a covariance
        try:
            return super()._fit_final(sample)
        finally:
            del self._keeps_basis

    def _fit(self, sample: Sample) -> None:
        self._check_rows(sample)
        family, y = self._family_object, sample.y
        if family.two_classes:
            y = (y == sample.positive).astype(np.float64)
        weights = likelihood_weights(sample)
        n_rows = sample.n if sample.counts is None else float(sample.counts.sum())
        with single_blas:
            terms = terms_of(inputs_of(sample), weights, sample.n_classes * family.per_class or 1)
            blocks = blocks_of([term for term in terms if term], sample.n)
            fit = AdditiveFit(blocks, family, y, weights, sample.offset, n_rows)
            self.parts_ = fitted_terms(fit, terms, sample.baseline if family.per_class else None)
            self.dispersion_, self.family_parameters_ = float(fit.dispersion), fit.family.parameters
            if self._keeps_basis:
                self._basis_ = basis_coefficients(fit, terms, bool(sample.design.indicators))
            if not self._is_classifier():
                self._keep_errors(sample, fit)

    def _keep_errors(self, sample: Sample, fit: AdditiveFit) -> None:
        """Leaving one row out costs little. Leaving groups out takes more fits."""
        if sample.groups is None or sample.time is not None:
            rows = some_rows(sample.n)
            self._hold_out(sample, left_out_predictions(fit, rows), rows)
            return
        with suppress(ShrinkwoodError):  # too few groups, so no interval
            folds = make_folds(3, sample, 0)
            predicted = np.full(sample.n, np.nan)
            for train, rows in folds[: 1 if len(np.unique(sample.groups)) > _MANY_GROUPS else 3]:
                training, test = sample.with_roles(groups=None).split(train, rows)
                predicted[rows] = (
                    clone(self).protocol.fit_sample(training).protocol.predict_sample(test)
                )
            self._hold_out(sample, predicted)

    def _effects(self, sample: Sample) -> Iterator[np.ndarray]:
        """Each term's, as rows by equations."""
        for shape, term in zip(self.parts_.shapes, inputs_of(sample), strict=True):
            effects = np.zeros((sample.n, 1)) if shape is None else shape.at(term.values)
            yield effects if term.unknown is None else effects * ~term.unknown[:, None]

    def _predict_sample(self, sample: Sample) -> np.ndarray:
        return super()._predict_sample(with_unknown_coded(sample))

    def _linear_predictor(self, sample: Sample) -> np.ndarray:
        eta = np.tile(self.parts_.intercepts, (sample.n, 1))
        for effects in self._effects(sample):
            eta += effects
        if sample.offset is not None:
            eta += sample.offset[:, None]
        return eta if self._family_object.per_class else eta[:, 0]

    def _predictor(self) -> AdditivePredictor:
        self._check_fitted()
        if not hasattr(self, "_basis_"):
            raise ShrinkwoodError(
                "This GAM was saved without the covariance that marginal effects need. Fit it"
                " again."
            )
        if (basis := self._basis_) is None:
            raise ShrinkwoodError(
                "This GAM has too many levels or classes for the standard errors of marginal"
                " effects. Merge some, or use partial_dependence."
            )
        family, values = self._family_object, basis.values
        return AdditivePredictor(
            design=self.design_,
            family=family,
            coefficients=values[:, 1:] - values[:, :1] if family.per_class else values,
            centre=np.zeros(len(basis.scales)),
            covariance=basis.covariance,
            classes=self.classes_ if family.per_class else None,
            shapes=self.parts_.shapes,
            basis=basis,
        )

    def _as_sum(self) -> Sum | None:
        family = self._family_object
        return linear_sum(self, family, terms=self._linear_predictor, averages_unknown=False)

    def _predict(self, sample: Sample) -> np.ndarray:
        family = self._family_object
        predicted = family.predictions(self._linear_predictor(sample))
        return predicted[:, ::-1] if family.two_classes and self._is_first_positive else predicted

    @property
    def _is_first_positive(self) -> bool:
        return bool(self.positive_class_ == self.classes_[0])

    @property
    def intercept_(self) -> Any:
        intercepts = self.parts_.intercepts
        return intercepts if self._family_object.per_class else float(intercepts[0])

    @property
    def terms_(self) -> pd.DataFrame:
        parts = self.parts_
        columns = {"kind": parts.kinds, "edf": parts.edf, "spread": parts.spreads}
        return pd.DataFrame(columns, pd.Index(self.design_.term_names, name="term"))

    def shape(self, term: str, *, level: float = 0.95) -> pd.DataFrame:
        """A term's `effect` on the scale of the link, with a pointwise band from `low` to `high`.

        There is a row for each point of a curve or level of a factor, with its `share` of the
        training rows. Other terms have a row per column, whose effect is a slope. A multinomial
        model has those rows for each `class`, against the baseline.

        >>> import shrinkwood as sw
        >>> model = sw.GAM("wage ~ s(age) + education").fit(sw.datasets.load("wage"))
        >>> model.shape("age").loc[[20, 45], "effect"].round().tolist()
        [-31.0, 7.0]
        """
        self._check_fitted()
        check_number("level", level, 0, 1, strict=True)
        position = self._position(term)
        shape = self.parts_.shapes[position]
        if shape is None:
            raise ShrinkwoodError(
                "{term!r} never varied in the training rows, so it has no shape.", term=term
            )
        rows, index, shares = self._points(position, shape)
        margins = special.ndtri((1 + level) / 2) * shape.errors[rows]
        tables = [
            pd.DataFrame(
                {"effect": effect, "low": effect - margin, "high": effect + margin} | shares, index
            )
            for effect, margin in zip(shape.effects[rows].T, margins.T, strict=True)
        ]
        if not self._family_object.per_class:
            return tables[0]
        by_class = dict(zip(self.classes_, tables, strict=True))
        del by_class[self.baseline_class_]
        return pd.concat(by_class, names=["class"])

    def _position(self, term: str) -> int:
        names = self.design_.term_names
        for position, name in enumerate(names):
            if spelling(name) == spelling(term):
                return position
        curves = [k for k, name in enumerate(names) if name in self.design_.formula.smooths]
        for position in curves:
            (argument,) = self.design_.formula.expressions[names[position]].arguments
            if spelling(term) in (spelling(argument.name), spelling(f"s({argument.name})")):
                return position
        raise ShrinkwoodError(
            "The model has no term {term!r}. {hint}", term=term, hint=suggestion(term, names)
        )

    def _points(self, position: int, shape: Shape) -> tuple[Any, pd.Index, dict[str, np.ndarray]]:
        """The rows of a shape that users see, their labels, and any shares."""
        design, name = self.design_, self.design_.term_names[position]
        if isinstance(shape, ColumnsShape):
            labels = [design.names[design.layout.starts[position] + j] for j in shape.kept]
            return slice(None), pd.Index(labels, name=name), {}
        if isinstance(shape, CurveShape):
            rows = slice(*shape.bulk)
            name = name[2:-1] if name in design.formula.smooths else name
            index = pd.Index(shape.nodes[rows], name=name)
            if name in design.schema.dates:
                index = pd.to_datetime(index, unit="D")
        else:
            rows, index = slice(-1), pd.Index(design.schema.levels[name], name=name)
        return rows, index, {"share": shape.shares[rows]}

    def summary(self) -> Summary:
        """The terms, with the freedom that each was given and the size of its effect."""
        self._check_fitted()
        design, parts = self.design_, self.parts_
        lines = [rows_line(self.n_rows_, self.n_dropped_)]
        if self._capabilities.two_classes_only:
            lines.append(positive_class_line(self.positive_class_))
        facts = {
            _("Effective degrees of freedom"): parts.edf.sum() + max(1, len(parts.intercepts) - 1)
        }
        if self._family_object.estimates_dispersion or self._family_object.nominal_rows:
            facts[_("Dispersion")] = self.dispersion_
        facts |= {name.capitalize(): value for name, value in self.family_parameters_.items()}
        lines.append(
            " ".join(
                _("{name}: {value}.", name=name, value=number(value))
                for name, value in facts.items()
            )
        )
        notes = [
            _(
                "An edf of 0 is no effect, 1 is a line, and more is a curve. The spread is the"
                " standard deviation of a term's effect, on the scale of the link."
            )
        ]
        widths = zip(design.term_names, parts.kinds, np.diff(design.layout.starts), strict=True)
        if cut := [name for name, kind, n in widths if kind == "columns" and n > MOST_COLUMNS]:
            notes.append(
                _(
                    "Of {cut}, only the {most_columns} commonest columns are used.",
                    cut=listed(cut),
                    most_columns=MOST_COLUMNS,
                )
            )
        title = _(
            "Additive model of {response} ({family})",
            response=design.response_name,
            family=self._family_object.name,
        )
        return Summary(title, ["\n".join(lines), self.terms_, "\n".join(notes)])

    def _check_state(self) -> None:
        n_equations = len(self.classes_) if self._family_object.per_class else 1
        parts = self.parts_
        if (
            len(parts.shapes) != len(self.design_.term_names)
            or len(parts.intercepts) != n_equations
        ):
            raise ShrinkwoodError("The additive model's shapes do not match its terms.")

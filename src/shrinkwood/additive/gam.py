"""The generalised additive model."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkwood.additive.fitting import AdditiveFit
from shrinkwood.additive.grouped import Grouping
from shrinkwood.additive.held_out import left_out_fold_predictions, left_out_predictions
from shrinkwood.additive.inputs import TermInput, inputs_of, pair_inputs
from shrinkwood.additive.pairs import clear_pairs
from shrinkwood.additive.posterior import AdditivePredictor, BasisCoefficients, basis_coefficients
from shrinkwood.additive.products import MOST_COEFFICIENTS, blocks_of, check_width
from shrinkwood.additive.results import FittedTerms, fitted_terms
from shrinkwood.additive.shape_tables import ShapeTables
from shrinkwood.additive.shapes import PairShape
from shrinkwood.additive.terms import MOST_COLUMNS, PairTerm, Term, pair_size, terms_of
from shrinkwood.design.averaging import with_unknown_coded
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer, check_number, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.conformal import some_rows
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.sums import Product, Sum, linear_sum
from shrinkwood.estimator.supervised import FamilyModel
from shrinkwood.families.binomial import likelihood_weights
from shrinkwood.inference.model import HasMargins
from shrinkwood.language import _, deferred, number
from shrinkwood.resampling.folds import make_folds
from shrinkwood.results.lines import positive_class_line, rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import single_blas

MAX_CLASSES = 50
_USUAL_PAIRS, _USUAL_PAIR_COEFFICIENTS = 5, 600


class GAM(HasMargins, FamilyModel):
    """A sum of curves, one per column, each as smooth as the data ask (by REML).

    Args:
        formula: `s(x)` marks the smooth terms. With no `s()`, every numeric column of five values
            or more is smooth, and every term is shrunk. `s(x, z)` and `s(x, by=g)` have a term for
            each column, and one for what the two do together.
        interactions: the most pairs to add, of those that clearly lower the loss. None is 5 if the
            formula has no `s()`, and otherwise 0.
        family: "gaussian", "logit", "poisson", "multinomial" or another family of `GLM`.
        weights: a column of relative weights.
        missing: "drop" incomplete rows, or "impute" their gaps and add a term for each.

    Attributes:
        terms_: by term, its `kind`, its effective degrees of freedom `edf` (0 for nothing, 1 for a
            line), and `spread`, the standard deviation of its effect on the scale of the link.
        pairs_: by the name of each pair in `terms_`, written or found, its two variables.
        intercept_: the mean of the linear predictor; one per class in a multinomial model.
        dispersion_: the variance of the noise, or its ratio to the family's.
        family_parameters_: those that were fitted, such as a negative binomial's theta.

    >>> import shrinkwood as sw
    >>> model = sw.GAM("wage ~ s(age) + s(year) + education").fit(sw.datasets.load("wage"))
    >>> model.terms_["edf"].round().to_dict()
    {'s(age)': 5.0, 's(year)': 1.0, 'education': 4.0}
    """

    family: str = "gaussian"
    interactions: int | None = None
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
        check_integer("interactions", self.interactions, 0, optional=True)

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
            inputs = inputs_of(sample)
            terms = terms_of(inputs, weights, sample.n_classes * family.per_class or 1)
            varying = [term for term in terms if term]
            blocks, grouping = blocks_of(varying, sample.n), Grouping.of(sample, weights, varying)
            fit = AdditiveFit(blocks, family, y, weights, sample.offset, n_rows, grouping)
            found = self._add_pairs(sample, fit, inputs, terms)
            terms += found.values()
            self.parts_ = fitted_terms(
                fit, terms, [*found], sample.baseline if family.per_class else None
            )
            self.dispersion_, self.family_parameters_ = float(fit.dispersion), fit.family.parameters
            if self._keeps_basis:
                self._basis_ = basis_coefficients(fit, terms, bool(sample.design.indicators))
            if not self._is_classifier():
                self._keep_errors(sample, fit)

    def _add_pairs(
        self, sample: Sample, fit: AdditiveFit, inputs: list[TermInput], terms: list[Term | None]
    ) -> dict[tuple[int, int], Term]:
        """Those that are clear, as far as there is room."""
        design, most = sample.design, self.interactions
        room = MOST_COEFFICIENTS - fit.equations[0][0].block.n_full
        if most is None:
            most = 0 if design.formula.smooths else _USUAL_PAIRS
            # Classes are fitted in turn, and each pays the cube of its coefficients.
            room = min(room, _USUAL_PAIR_COEFFICIENTS // len(fit.equations) ** 2)
        if not most:
            return {}
        sources = [set(names) for names in design.term_sources()]

        def may_pair(first: int, second: int) -> bool:
            is_written = sources[first] | sources[second] in written
            return not (is_written or sources[first] & sources[second])

        def size_of(first: int, second: int) -> int:
            return pair_size((inputs[first], inputs[second]), (plain[first], plain[second]))

        written = [names for names in sources if len(names) > 1]
        plain = {k: term for k, term in enumerate(terms[: len(design.formula.terms)]) if term}
        found: dict[tuple[int, int], Term] = {
            (first, second): PairTerm((inputs[first], inputs[second]), fit.weights)
            for first, second in clear_pairs(fit, plain, may_pair, size_of, sample, most, room)
        }
        if found:
            fit.add([*found.values()])
        return found

    def _keep_errors(self, sample: Sample, fit: AdditiveFit) -> None:
        if sample.groups is None or sample.time is not None:
            rows = some_rows(sample.n)
            self._hold_out(sample, left_out_predictions(fit, rows), rows)
            return
        with suppress(ShrinkwoodError):  # too few groups, so no interval
            self._hold_out(sample, left_out_fold_predictions(fit, make_folds(3, sample, 0)))

    def _effects(self, sample: Sample) -> Iterator[np.ndarray]:
        """Each term's, as rows by equations."""
        for shape, term in zip(
            self.parts_.shapes, inputs_of(sample, self.parts_.found), strict=True
        ):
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
            found=self.parts_.found,
            basis=basis,
        )

    def _as_sum(self) -> Sum | None:
        sources = self.design_.term_sources()
        reads, products = dict(enumerate(sources)), []
        for position, (first, second) in ShapeTables(self.design_, self.parts_).pairs.items():
            reads[position] = sources[first] + sources[second]
            shape = self.parts_.shapes[position]
            if len(reads[position]) == 2 and isinstance(shape, PairShape):
                x, z = reads.pop(position)
                products.append(Product((x, z), partial(_factors, shape, (first, second))))
        parts = {"terms": self._linear_predictor, "reads": [*reads.values()], "products": products}
        return linear_sum(self, self._family_object, averages_unknown=False, **parts)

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
        return pd.DataFrame(columns, pd.Index(ShapeTables(self.design_, parts).names, name="term"))

    @property
    def pairs_(self) -> dict[str, tuple[str, ...]]:
        tables = ShapeTables(self.design_, self.parts_)
        return {tables.names[k]: tuple(map(tables.variable, of)) for k, of in tables.pairs.items()}

    def shape(self, term: str, *, level: float = 0.95) -> pd.DataFrame:
        """A term's `effect` on the scale of the link, with a pointwise band from `low` to `high`.

        There is a row for each point of a curve or level of a factor, with its `share` of the
        training rows; a pair has one for each two of those. Other terms have a row per column,
        whose effect is a slope. A multinomial model has those rows for each `class`, against the
        baseline.

        >>> import shrinkwood as sw
        >>> model = sw.GAM("wage ~ s(age) + education").fit(sw.datasets.load("wage"))
        >>> model.shape("age").loc[[20, 45], "effect"].round().tolist()
        [-31.0, 7.0]
        """
        self._check_fitted()
        check_number("level", level, 0, 1, strict=True)
        tables = ShapeTables(self.design_, self.parts_).of(term, level)
        if not self._family_object.per_class:
            return tables[0]
        by_class = dict(zip(self.classes_, tables, strict=True))
        del by_class[self.baseline_class_]
        return pd.concat(by_class, names=["class"])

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
        kinds = parts.kinds[: len(design.term_names)]  # the pairs that were found come after
        widths = zip(design.term_names, kinds, np.diff(design.layout.starts), strict=True)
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
            len(parts.shapes) != len(self.design_.term_names) + len(parts.found)
            or not np.isin(parts.found, range(len(self.design_.term_names))).all()
            or len(parts.intercepts) != n_equations
        ):
            raise ShrinkwoodError("The additive model's shapes do not match its terms.")


def _factors(
    shape: PairShape, pair: tuple[int, int], sample: Sample
) -> tuple[np.ndarray, np.ndarray]:
    return shape.factors(pair_inputs(sample, pair))

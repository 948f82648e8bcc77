"""The conditional logit as `GLM` presents it: "case ~ x | set"."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.inference.summary import ratio_table
from shrinkwood.language import _, deferred, number
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.cox.solver import centred_and_factor, wald_statistics, whitened
from shrinkwood.linear.cox.summary import test_lines
from shrinkwood.linear.identification import identified
from shrinkwood.linear.matched.likelihood import ConditionalLikelihood, MatchedSets, SetScores
from shrinkwood.linear.ordered import OrderedClasses
from shrinkwood.linear.predictor import FittedPredictor
from shrinkwood.linear.regression import Submodels
from shrinkwood.linear.rows import dense
from shrinkwood.numerics.products import weighted
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import Summary

# A dummy for every m rows inflates a logit's slopes by about m / (m - 1).
_MANY_DUMMIES, _FEW_ROWS_EACH = 10, 12


class ConditionalLogit(OrderedClasses):
    """What changes when the family conditions on the sets after a bar; otherwise nothing does."""

    @property
    def _is_conditional(self) -> bool:
        return bool(self.design_.formula.absorbed) and self._tagged_family.conditions_on_sets

    @property
    def _estimates_effects(self) -> bool:
        return super()._estimates_effects and not self._is_conditional

    def _fit(self, sample: Sample) -> None:
        if not self._is_conditional:
            return super()._fit(sample)
        if len(sample.design.absorbed) > 1 or sample.classes is None:
            raise ShrinkwoodError(
                "The conditional logit takes a response of two classes, with a row for each person,"
                " and one factor of sets after the bar. Cross factors as in y ~ x | centre:pair, or"
                " write the others before the bar, as C(year)."
            )
        for role in self._named_roles().only("survey", "time").given():
            raise ShrinkwoodError(
                "The conditional logit cannot use {role}. Leave it out, and give cluster if the"
                " sets are not independent.",
                role=role,
            )
        return self._fit_by(partial(self._solve_conditional, sample), sample, sample.n)

    def _solve_conditional(self, sample: Sample) -> None:
        sets = MatchedSets.of(sample)
        columns, self.qr_ = centred_and_factor(sets.rows, sets.row_weights, sets.centred)
        basis = identified(self.qr_, sample.design, intercept=False).basis
        likelihood = ConditionalLikelihood(sets, whitened(columns, basis))
        maximum, head = likelihood.maximum(), sets.one_row_each()
        fit, at_maximum = maximum.fit(self._family_object, basis), likelihood.at(maximum.theta)
        self.separated_ = maximum.separated(basis, self.qr_, sample.design)
        n = sets.rows.n_repeated
        counts = {"n_sets": head.n_repeated, "n_concordant": sample.n_repeated - n}
        statistics = {"n": n, **counts, **maximum.statistics(at_maximum.loglik, n, n)}
        if basis.rank and not self.separated_:
            scores = SetScores(
                head=head,
                n=head.n_repeated,
                rank=basis.rank,
                bread=fit.bread,
                classical=fit.covariance,
                by_set=weighted(head.prior_weights, at_maximum.scores),
            )
            fit = replace(fit, covariance=self._covariance_estimator(scores)(scores))
            statistics |= wald_statistics(fit)
        self.estimate_ = fit
        self._record_statistics(statistics)

    def _conditional_submodels(self, sample: Sample) -> Submodels:
        sets = MatchedSets.of(sample)
        coordinates = whitened(sets.centred(dense(sets.rows)), self.estimate_.basis)

        def deviance(mask: np.ndarray, basis: Basis, span: np.ndarray) -> float:
            likelihood = ConditionalLikelihood(sets, coordinates @ span)
            return -2 * likelihood.at(likelihood.maximum().theta).loglik

        return Submodels(deviance, lambda: self.qr_)

    def _default_cluster(self, sample: Sample) -> np.ndarray | None:
        return sample.absorbed[0] if self._is_conditional else super()._default_cluster(sample)

    def _refuse_if_conditional(self) -> None:
        self._check_fitted()
        if self._is_conditional:
            raise ShrinkwoodError(
                "The conditional logit never estimates the sets' own effects, so it gives no"
                " probability and no marginal effect. Read its odds ratios in"
                " coef_table(exponentiate=True)."
            )

    def _announced(self, sample: Sample) -> Sample:
        self._refuse_if_conditional()
        return super()._announced(sample)

    def _linear_predictor(self, sample: Sample) -> np.ndarray:
        self._refuse_if_conditional()
        return super()._linear_predictor(sample)

    def _predictor(self) -> FittedPredictor:
        self._refuse_if_conditional()
        return super()._predictor()

    def fixed_effects(self) -> dict[str, pd.Series]:
        self._refuse_if_conditional()
        return super().fixed_effects()

    def _separation_error(self) -> ShrinkwoodError:
        if not self._is_conditional:
            return super()._separation_error()
        return ShrinkwoodError(
            "There is separation: wherever {separated} differs within a set, it tells the cases"
            " from the controls, so coefficients are infinite and have no standard errors. Merge"
            " rare levels, or leave the term out.",
            separated=listed(self.separated_),
        )

    def _method(self) -> str:
        return _("Conditional logit") if self._is_conditional else super()._method()

    def _conditional_summary(self, opening: list[str]) -> Summary:
        stats = self.fit_stats()
        sets = _(
            "Sets of {name} that have both classes: {count}. Rows dropped, as their set has only"
            " one: {dropped}.",
            name=self.design_.absorbed[0].name,
            count=number(stats["n_sets"]),
            dropped=number(stats["n_concordant"]),
        )
        ratios = ratio_table(self._coefficients().table(exponentiate=True), _("Odds ratio"))
        tests = "\n".join(test_lines(stats, self._covariance, _("Score test")))
        return self._summary(self._method(), [*opening, sets], ratios, tests)

    def _caveats(self) -> Iterator[Note]:
        yield from super()._caveats()
        if self._is_conditional and self.aliased_:
            yield Note(deferred("A column that is constant within each set has no estimate."))
        design, n = self.design_, self.statistics_["n"]
        if not (self._is_classifier() and self._capabilities.two_classes_only):
            return
        for name, levels in design.schema.levels.items():
            is_fine = _MANY_DUMMIES <= len(levels) >= n / _FEW_ROWS_EACH
            if is_fine and (name,) in design.formula.terms and len(design.formula.terms) > 1:
                message = deferred(
                    "{name} has a dummy for every {size:.1f} rows, which inflates the other"
                    " coefficients. For matched sets, use the conditional logit: y ~ x | {column},"
                    " with family='logit'."
                )
                column = quoted(design.formula.sources_of(name)[0])
                yield Note(message, name=name, size=n / len(levels), column=column)

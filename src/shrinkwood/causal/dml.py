"""Double machine learning (Chernozhukov and others 2018)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from shrinkwood.causal import arms, averages, overlap
from shrinkwood.causal.balance import least_propensity
from shrinkwood.causal.contrast import Contrast
from shrinkwood.causal.effect_model import EffectModel
from shrinkwood.causal.fixed_effects import UnitEffects
from shrinkwood.causal.learners import CrossFitted, Nuisance, learn, learners_by_role, may_be_linear
from shrinkwood.causal.scores import (
    RowSampling,
    doubly_robust_scores,
    first_stage_f,
    jackknife_variance,
    ratio_and_error,
)
from shrinkwood.design.groups import By
from shrinkwood.design.response.kinds import Classes, Numbers
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.inference.anderson_rubin import AndersonRubin
from shrinkwood.inference.clustered import Clustered, Jackknifed
from shrinkwood.inference.estimates import Estimates
from shrinkwood.language import _, deferred, number
from shrinkwood.numerics.seeds import RandomState
from shrinkwood.resampling.draws import renumbered
from shrinkwood.resampling.folds import CV, Fold, make_folds
from shrinkwood.results.lines import rows_line
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import Summary
from shrinkwood.trees.cart.growing import Target
from shrinkwood.trees.coding import code_sample

_REPEATS = (2_000, 5), (20_000, 3)  # up to so many rows or clusters, so many splits
_BINS = 256
_WEAK_INSTRUMENT = Note(
    deferred(
        "The instrument is weak, so intervals are Anderson and Rubin's. Standard errors may"
        " mislead."
    )
)
_UNSTABLE_LEARNERS = deferred(
    "There are too few rows for these controls: the learners change so much between repeats that"
    " they may leave a bias of {bias:,g}. The intervals are widened to match."
)


class DML(EffectModel):
    """The effect of a treatment, with any learner to control for the predictors, and valid errors.

    Arms are compared with their baseline by a doubly robust average. Other numbers are a dose,
    whose effect per unit is the coefficient of a partially linear model. So is any effect under
    fixed effects, "y ~ x | firm". On a response of two classes, effects are changes in the
    probability of `positive_class_`.

    Args:
        treatment: its column, or "C(column, ref=baseline)". With arrays, call
            `fit(X, y, treatment=w)`.
        learner: a model's name, or an estimator of ours or scikit-learn's; or a dict of them for
            "outcome", "treatment" and "instrument". None mixes several by their held-out loss.
        cv: the folds of the cross-fitting.
        repeats: how many times they are drawn. By default 5, or fewer on a long table.
        cluster: a column of groups that folds keep whole, and that standard errors allow for.
            With fixed effects it is by default the unit, chosen as in `OLS`.
        weights: a column of sampling weights.
        instrument: a column that moves the treatment, and the outcome only through it.
        missing: "drop" incomplete rows. "impute" fills their gaps, and then gives no interval.

    Attributes:
        learners_: for each quantity that was predicted, its `learner` and held-out `r2`.
        propensity_: each training row's expected treatment; a column per arm if several.
        first_stage_f_: with an instrument, the strength of its hold on the treatment.
        anderson_rubin_: if it is weak, the test whose `confidence_set(level)` gives the interval.
        fixed_effects_: the factors that were absorbed, if any.
        learner_bias_: if the learners are too unstable for these rows, the bias that they may
            leave. It then takes the place of the standard error.

    >>> import numpy as np, shrinkwood as sw
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(300, 400))
    >>> dose = X[:, 0] + random.normal(size=300)
    >>> y = 3 * X[:, 0] + 2 * dose + random.normal(size=300)
    >>> round(sw.DML(learner="lasso").fit(X, y, treatment=dose).average_effect()["estimate"])
    2
    """

    learner: Any = None
    cv: CV = 5
    repeats: int | None = None
    weights: str | None = None
    instrument: str | None = None
    missing: str = "drop"
    random_state: RandomState = 0
    n_jobs: int | None = -1

    _contrasts_: list[Contrast] = fitted()
    _learners_: dict[str, list[Any]] = fitted()
    n_folds_: int = fitted()
    repeats_: int = fitted()
    first_stage_f_: float = fitted(optional=True)
    anderson_rubin_: AndersonRubin = fitted(optional=True)
    fixed_effects_: list[str] = fitted(optional=True)
    _default_cluster_: str = fitted(optional=True)
    learner_bias_: float = fitted(optional=True)

    _method = deferred("DML")

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(absorbs=True)

    def _fit(self, sample: Sample) -> None:
        sample, name = arms.with_numeric_outcome(sample), self._treatment_name()
        instrument = sample.roles.instrument
        assigned = arms.checked_treatment(sample, name, takes_several=True)
        labels = self.treatment_labels_ = sample.treatment_labels
        if instrument is not None and len(labels or ()) > 2:
            raise ShrinkwoodError("One instrument serves a dose or two arms, but no more arms.")
        if fixed := UnitEffects(sample):
            sample = self._within_units(sample, fixed)
        if not sample.design.feature_list():
            raise ShrinkwoodError("DML needs controls on the right of ~. Without any, use OLS.")
        counts = np.ones(sample.n) if sample.counts is None else sample.counts
        clusters = renumbered(sample.cluster)
        sampling = RowSampling(sample.weights_or_ones, counts, clusters, is_asymptotic=True)
        if labels and instrument is None and not fixed:
            contrasts = self._compare_arms(sample, assigned, labels, sampling)
        else:
            contrasts = [self._partial_out(sample, assigned, sampling, fixed)]
        if sample.design.indicators:
            withheld = sampling._replace(inflation=np.nan)
            contrasts = [replace(contrast, sampling=withheld) for contrast in contrasts]
        if (weak := averages.anderson_rubin(contrasts[0])) is not None:
            self.anderson_rubin_ = weak
        self._contrasts_ = contrasts

    def _within_units(self, sample: Sample, fixed: UnitEffects) -> Sample:
        """The sample for the learners, clustered on its units unless it has clusters."""
        self.fixed_effects_ = list(fixed.codes)
        if len(sample.treatment_labels or ()) > 2:
            raise ShrinkwoodError(
                "The fixed effects {factors} serve a dose or two arms. Keep the rows of two arms.",
                factors=" + ".join(fixed.units),
            )
        fixed.check_varies(sample.roles.treatment, self._treatment_name())
        if sample.cluster is None and (unit := fixed.default_cluster()) is not None:
            self._default_cluster_ = unit
            sample = sample.with_roles(cluster=fixed.units[unit])
            arms.checked_treatment(sample, self._treatment_name())
        return fixed.for_learners(sample)

    def _folds(self, sample: Sample, assigned: np.ndarray) -> list[Fold]:
        """Those of every repeat. Arms are spread evenly, and clusters stay whole."""
        check_integer("repeats", self.repeats, optional=True)
        stratified = sample.with_roles(groups=sample.cluster)
        if labels := sample.treatment_labels:
            stratified = stratified.with_response(
                Classes(assigned.astype(np.intp), np.arange(len(labels)))
            )
        if isinstance(self.cv, Integral):
            units = sample.n if sample.cluster is None else len(np.unique(sample.cluster))
            usual = next(
                (count for most, count in _REPEATS if max(units, sample.n / 10) <= most), 1
            )
            count = self.repeats or usual
        elif self.repeats in (None, 1):
            count = 1
        else:
            raise ShrinkwoodError("Folds that are given cannot be drawn again. Leave repeats out.")
        seed = self._seed()
        folds = [
            fold for k in range(count) for fold in make_folds(self.cv, stratified, seed + k * 7919)
        ]
        times = np.bincount(np.concatenate([test for _, test in folds]), minlength=sample.n)
        if not times.all():
            raise ShrinkwoodError("Cross-fitting needs a cv that holds every row out.")
        clusters = sample.cluster
        if clusters is not None and any(np.isin(clusters[b], clusters[a]).any() for a, b in folds):
            raise ShrinkwoodError("cv splits a cluster between two sides. Give cv as a number.")
        self.repeats_ = int(times.min())
        self.n_folds_ = len(folds) // self.repeats_
        return folds

    def _learn(
        self, sample: Sample, assigned: np.ndarray, nuisances: list[Nuisance]
    ) -> list[CrossFitted]:
        learners = learners_by_role(
            self.learner, [*dict.fromkeys(nuisance.role for nuisance in nuisances)]
        )
        folds = self._folds(sample, assigned)
        results = learn(nuisances, learners, sample, folds, self._seed(), self.n_jobs)
        self._learners_ = {
            "predicted": [nuisance.name for nuisance in nuisances],
            "learner": [result.learner for result in results],
            "r2": [result.r2 for result in results],
        }
        return results

    def _allowing_for_learners(
        self,
        sampling: RowSampling,
        std_error: float,
        by_repeat: list[np.ndarray],
        shares: np.ndarray,
    ) -> RowSampling:
        """With a `std_error` no smaller than the bias that the learners may leave.

        That is the total product of two learners' errors, over that of the rows' `shares`. Fits on
        k - 1 of k folds vary between repeats by 1 / (k - 1) of their sampling variance.
        """
        if self.repeats_ == 1:
            return sampling
        products = (self.n_folds_ - 1) * np.std(by_repeat, axis=1, ddof=1).prod(axis=0)
        bias = float(sampling.weights @ products / abs(sampling.weights @ shares))
        if not bias > std_error > 0:
            return sampling
        self.learner_bias_ = max(bias, vars(self).get("learner_bias_", 0.0))
        return sampling._replace(inflation=sampling.inflation * (bias / std_error) ** 2)

    def _partial_out(
        self, sample: Sample, assigned: np.ndarray, sampling: RowSampling, fixed: UnitEffects
    ) -> Contrast:
        """The partially linear model (Robinson 1988), with or without an instrument."""
        all_rows, name = np.ones(sample.n, bool), self._treatment_name()
        labels, instrument = sample.treatment_labels, sample.roles.instrument
        nuisances = [
            Nuisance(self._outcome_name(), "outcome", sample.y, all_rows),
            Nuisance(name, "treatment", assigned, all_rows),
        ]
        if instrument is not None:
            instrument_name = self._named_roles().name_of("instrument")
            if instrument.min() == instrument.max():
                raise ShrinkwoodError(
                    "The instrument {name!r} has one value. It must vary.", name=instrument_name
                )
            nuisances.append(Nuisance(instrument_name, "instrument", instrument, all_rows))
        if fixed:
            nuisances = [
                nuisance._replace(values=fixed.removed_from(nuisance.values, nuisance.name, sample))
                for nuisance in nuisances
            ]
        learned = self._learn(sample, assigned, nuisances)
        for nuisance, fit in zip(nuisances[1:], learned[1:], strict=True):
            target = Target.of(nuisance.values, sample.weights, sample.counts)
            overlap.refuse_if_determined(target, fit.predicted, nuisance.name)
        # Nuisances by rows by repeats. The last nuisance is the instrument, or else the treatment.
        residuals = [
            nuisance.values[:, None] - np.column_stack([fit.predicted, *fit.by_repeat])
            for nuisance, fit in zip(nuisances, learned, strict=True)
        ]
        residuals = [*map(fixed.sweep, residuals)] if fixed else residuals
        (y, w, z), *repeats = zip(residuals[0].T, residuals[1].T, residuals[-1].T, strict=True)
        if instrument is not None:
            self.first_stage_f_ = first_stage_f(z, w, sampling)
        effect, std_error = ratio_and_error(z * y, sampling, z * w)
        if std_error:
            inflation = _variance_over_repeats(effect, repeats, sampling) / std_error**2
            if sampling.clusters is not None:
                inflation *= jackknife_variance(z * y, z * w, sampling) / std_error**2
            if fixed:
                inflation *= fixed.degrees_of_freedom_factor(sampling.clusters)
            sampling = sampling._replace(inflation=float(inflation))
            structural = learned[0].by_repeat - effect * learned[1].by_repeat
            sampling = self._allowing_for_learners(
                sampling, std_error * np.sqrt(inflation), [structural, learned[-1].by_repeat], z * w
            )
        return Contrast(
            labels=None if fixed else labels,
            treatment=assigned,
            compared=all_rows,
            propensity=assigned - w,
            outcome_residuals=y,
            treatment_residuals=w,
            instrument_residuals=None if instrument is None else z,
            effects=np.full(sample.n, effect),
            errors=y - effect * w,
            scores=None,
            sampling=sampling,
        )

    def _arm_nuisances(
        self, sample: Sample, labels: list[str], within: list[np.ndarray], pairs: list[np.ndarray]
    ) -> list[Nuisance]:
        """Each arm's outcome; then among each arm and the baseline, its propensity, and perhaps
        their pooled outcome."""
        name, outcome = self._treatment_name(), self._outcome_name()
        nuisances = [
            Nuisance(f"{outcome} where {name} = {arm}", "outcome", sample.y, rows)
            for arm, rows in zip(labels, within, strict=True)
        ] + [
            Nuisance(
                f"{name} = {arm}", "treatment", rows.astype(np.float64), pair, is_propensity=True
            )
            for arm, rows, pair in zip(labels[1:], within[1:], pairs, strict=True)
        ]
        # Robinson's own regression, where it is cheap; else the mean of the arms' predictions.
        if may_be_linear(learners_by_role(self.learner, ["outcome", "treatment"])["outcome"]):
            nuisances += [Nuisance(outcome, "outcome", sample.y, pair) for pair in pairs]
        return nuisances

    def _compare_arms(
        self, sample: Sample, assigned: np.ndarray, labels: list[str], sampling: RowSampling
    ) -> list[Contrast]:
        """The scores use each row's mean prediction over the repeats, and add no variance for them.

        In simulations their error already exceeds the estimate's spread, and DoubleML adds none.
        """
        name, count = self._treatment_name(), len(labels)
        within = [assigned == arm for arm in range(count)]
        pairs = [within[0] | in_arm for in_arm in within[1:]]
        overlaps = [
            _overlap_of(sample, arm, rows, name, self.n_jobs) for arm, rows in enumerate(pairs, 1)
        ]
        learned = self._learn(sample, assigned, self._arm_nuisances(sample, labels, within, pairs))
        predicted = [fit.predicted for fit in learned]
        means, pair_propensities = predicted[:count], predicted[count : 2 * count - 1]
        pooled = predicted[2 * count - 1 :]
        least = np.array(
            [[least_propensity(np.average(r, weights=sampling.weights))] for r in within]
        )
        arm_propensities = _arm_propensities(np.array(pair_propensities))
        bounded = arm_propensities.clip(least, 1 - least[::-1] if count == 2 else 1)

        contrasts = []
        refusals: dict[str, overlap.NoOverlap | str] = {}
        for arm, (pair, pair_propensity) in enumerate(
            zip(pairs, pair_propensities, strict=True), 1
        ):
            treated, effects = within[arm].astype(np.float64), means[arm] - means[0]
            target = Target.of(treated, sampling.weights * pair, sampling.counts)
            overlap.refuse_if_determined(target, pair_propensity, name)
            is_rare = arm_propensities <= least
            refusals |= overlap.refusals_of_extremes(is_rare[arm], is_rare[0], target)
            refusals |= overlaps[arm - 1].refusals
            residuals = pair * (sample.y - means[0] - treated * effects)
            both = bounded[0] + bounded[arm]
            share = bounded[arm] / both
            w = pair * (treated - share)
            scores = doubly_robust_scores(
                effects, residuals + w * effects, w, both * share * (1 - share)
            )
            # Only the weights of the average over all rows explode where the arm is rare.
            propensity = pair_propensity.clip(0, 1 - least[0])
            w = pair * (treated - propensity)
            y = pair * (sample.y - pooled[arm - 1]) if pooled else residuals + w * effects
            # Robinson's regression, whose errors bias the effect where the arms overlap.
            of_baseline, of_arm = learned[0].by_repeat, learned[arm].by_repeat
            mixed = (1 - pair_propensity) * of_baseline + pair_propensity * of_arm
            by_repeat = [pair * mixed, learned[count + arm - 1].by_repeat]
            std_error = ratio_and_error(w * y, sampling, w * w)[1]
            widened = self._allowing_for_learners(sampling, std_error, by_repeat, w * w)
            contrasts.append(
                Contrast(
                    labels=[labels[0], labels[arm]],
                    treatment=treated,
                    compared=pair,
                    propensity=propensity,
                    outcome_residuals=y,
                    treatment_residuals=pair * (treated - pair_propensity),
                    effects=effects,
                    errors=residuals,
                    scores=scores,
                    sampling=widened,
                    baseline_outcomes=means[0],
                )
            )
        self._overlap_ = overlap.Overlap(refusals, [])
        return contrasts

    def _contrasts(self) -> list[Contrast]:
        self._check_fitted()
        return self._contrasts_

    @property
    def _is_within_units(self) -> bool:
        return "fixed_effects_" in vars(self)

    @property
    def learners_(self) -> pd.DataFrame:
        return pd.DataFrame(self._learners_).set_index("predicted")

    @property
    def propensity_(self) -> np.ndarray:
        by_arm = [contrast.propensity for contrast in self._contrasts_]
        return by_arm[0] if len(by_arm) == 1 else np.column_stack(by_arm)

    def _predict(self, sample: Sample) -> NoReturn:
        raise ShrinkwoodError(
            "DML estimates a treatment's average effect, and predicts nothing. See"
            " average_effect(by=...), or"
            " fit a CausalForest for each row's effect."
        )

    def _interval_sample(self, sample: Sample, level: float, kind: str = "confidence") -> NoReturn:
        self._predict(sample)

    def marginal_means(
        self, data: Any = None, level: float = 0.95, *, target: str = "all", by: By | None = None
    ) -> pd.DataFrame:
        """The mean outcome had all the `target`'s rows been in each arm: doubly robust.

        `by` names columns of `data`, the training table, as in `average_effect`.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> model = sw.DML("arrest ~ age + prio", treatment="fin", learner="ols").fit(data)
        >>> model.marginal_means()["estimate"].round(1).to_dict()
        {'0': 0.3, '1': 0.2}
        """
        self.check_overlap(target)
        count = len(self._contrasts())
        by_arm = averages.by_arm(self._contrasts())[count - 1 :]  # they share their baseline
        if count > 1 and target != "all":
            raise ShrinkwoodError(
                "With several arms, each comparison has other rows as its target. Leave target out."
            )
        if by is None and data is not None:
            self._rows_used(data)  # the means are those of the training rows, and of no others
        groups = None if by is None else self._groups(by, data)
        index = pd.Index(self.treatment_labels_, name=self._treatment_name())
        if groups:
            within = pd.Series(0, groups.index())
            index = pd.concat(dict.fromkeys(index, within), names=[index.name]).index
        means = self._qualified(averages.over(by_arm, target, groups))
        subject = means.subject._replace(response=self.design_.response_name)
        support = means.support if self._positive_class is None else (0.0, 1.0)
        return replace(means, index=index, subject=subject, has_null=False, support=support).table(
            level
        )

    def summary(self) -> Summary:
        """The effect, how well each nuisance was predicted, and what the effect rests on."""
        first = self._contrasts()[0]
        form = (
            _("Partially linear estimate.")
            if first.scores is None
            else _("Doubly robust estimate.")
        )
        lines = [
            rows_line(self.n_rows_, self.n_dropped_),
            _(
                "{form} Folds: {n_folds}. Repeats: {repeats}.",
                form=form,
                n_folds=self.n_folds_,
                repeats=self.repeats_,
            ),
        ]
        if self._is_within_units:
            lines.append(_("Fixed effects: {name}", name=", ".join(self.fixed_effects_)))
        return Summary(
            _(
                "Double machine learning: the effect on {outcome} of {contrast}",
                outcome=self._outcome_name(),
                contrast=self._contrast_name(),
            ),
            [
                "\n".join(lines),
                *self._average_blocks(),
                *self._difference_blocks(),
                _("How well the predictors foretell each quantity, on held-out rows:"),
                self.learners_,
                "\n".join(self._closing_lines()),
            ],
        )

    def _qualified(self, estimates: Estimates, within: pd.Index | None = None) -> Estimates:
        estimates = super()._qualified(estimates, within)
        covariance, caveats = estimates.covariance, [*estimates.caveats]
        if isinstance(covariance, Clustered):
            if unit := vars(self).get("_default_cluster_"):
                covariance = replace(covariance, columns=[unit], reason="fixed_effects")
            if self._contrasts()[0].scores is None:
                covariance = Jackknifed(**vars(covariance))
        if estimates.weak:
            caveats.append(_WEAK_INSTRUMENT)
            if within is None:
                caveats += [test.set_in_words() for _contrast, test in estimates.weak if test]
        elif "learner_bias_" in vars(self) and not covariance.rests_on_fills:
            caveats.append(Note(_UNSTABLE_LEARNERS, bias=float(f"{self.learner_bias_:.2g}")))
        return replace(estimates, covariance=covariance, caveats=caveats)

    def _closing_lines(self) -> Iterator[str]:
        first = self._contrasts()[0]
        if first.scores is None:
            yield _("The effect is an average {rows}.", rows=self._whose_effect("all"))
        if first.instrument_residuals is not None:
            f = number(self.first_stage_f_, 3)
            yield _("The instrument's first-stage F is {first_stage_f}.", first_stage_f=f)
        if first.instrument_residuals is None:
            yield _("This is a causal effect only if the predictors include every confounder.")
        else:
            yield _(
                "This is a causal effect only if, given the predictors, the instrument is as good"
                " as random and moves the outcome through the treatment alone."
            )


def _variance_over_repeats(
    effect: float, repeats: Sequence[tuple[np.ndarray, ...]], sampling: RowSampling
) -> float:
    """Each split's own variance plus its squared gap (Chernozhukov and others, section 3.4)."""
    estimates, std_errors = np.transpose(
        [ratio_and_error(z * y, sampling, z * w) for y, w, z in repeats]
    )
    return float(np.mean(std_errors**2 + (estimates - effect) ** 2))


def _arm_propensities(against_baseline: np.ndarray) -> np.ndarray:
    """A row per arm, from each one's propensity against the baseline alone (Begg and Gray 1984)."""
    propensities = against_baseline.clip(1e-9, 1 - 1e-9)
    odds = np.vstack([np.ones(propensities.shape[1]), propensities / (1 - propensities)])
    return odds / odds.sum(axis=0)


def _overlap_of(
    sample: Sample, arm: int, rows: np.ndarray, name: str, n_jobs: int | None
) -> overlap.Overlap:
    """That of one arm with the baseline, among their `rows`."""
    labels = sample.treatment_labels or []
    pair = sample if rows.all() else sample.take(np.flatnonzero(rows))
    target = Target.of(pair.roles.treatment == arm, pair.weights, pair.counts)
    pair = replace(pair, response=Numbers(target.y), treatment_labels=[labels[0], labels[arm]])
    return overlap.find_overlap(pair, code_sample(pair, _BINS, n_jobs), target, name)

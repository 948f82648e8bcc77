"""Double machine learning (Chernozhukov and others 2018)."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from shrinkwood.causal import arms, overlap
from shrinkwood.causal.contrast import Contrast
from shrinkwood.causal.effect_model import EffectModel
from shrinkwood.causal.learners import Learned, Nuisance, learn, learners_by_role, may_be_linear
from shrinkwood.causal.scores import Sampling, average_score, doubly_robust_scores
from shrinkwood.design.response import Classes, Numbers
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import _, number
from shrinkwood.numerics.seeds import RandomState
from shrinkwood.resampling.draws import renumbered
from shrinkwood.resampling.folds import CV, Fold, make_folds
from shrinkwood.results.lines import rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.trees.cart.growing import Target
from shrinkwood.trees.coding import code_sample

_LEAST_CHANCE = 0.01  # as in DoubleML; less for an arm of under a tenth of the rows
_REPEATS = (2_000, 5), (20_000, 3)  # up to so many rows or clusters, so many splits
_WEAK_INSTRUMENT = 10
_BINS = 256


class DML(EffectModel):
    """The effect of a treatment, with any learner to control for the predictors, and valid errors.

    Arms are compared with their baseline by a doubly robust average. Other numbers are a dose,
    whose effect per unit is the coefficient of a partially linear model. On a response of two
    classes, effects are changes in the probability of `positive_class_`.

    Args:
        treatment: its column, or "C(column, ref=baseline)". With arrays, call
            `fit(X, y, treatment=w)`.
        learner: a model's name, or an estimator of ours or scikit-learn's; or a dict of them for
            "outcome", "treatment" and "instrument". None mixes several by their held-out loss.
        cv: the folds of the cross-fitting.
        repeats: how many times they are drawn. By default 5, or fewer on a long table.
        cluster: a column of groups that folds keep whole, and that standard errors allow for.
        weights: a column of sampling weights.
        instrument: a column that moves the treatment, and the outcome only through it.

    Attributes:
        learners_: for each quantity that was predicted, its `learner` and held-out `r2`.
        propensity_: each training row's expected treatment; a column per arm if several.
        first_stage_f_: with an instrument, the strength of its hold on the treatment.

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

    def _fit(self, sample: Sample) -> None:
        sample, name = arms.with_numeric_outcome(sample), self.treatment_name()
        instrument = sample.roles.instrument
        assigned = arms.checked_treatment(sample, name, takes_several=True)
        labels = self.treatment_labels_ = sample.treatment_labels
        if not sample.design.feature_list():
            raise ShrinkwoodError("DML needs controls on the right of ~. Without any, use OLS.")
        if instrument is not None and len(labels or ()) > 2:
            raise ShrinkwoodError("One instrument serves a dose or two arms, but no more arms.")
        counts = np.ones(sample.n) if sample.counts is None else sample.counts
        clusters = renumbered(sample.cluster)
        sampling = Sampling(sample.weights_or_ones, counts, clusters, is_asymptotic=True)
        if labels and instrument is None:
            self._contrasts_ = self._compare_arms(sample, assigned, labels, sampling)
        else:
            self._contrasts_ = [self._partial_out(sample, assigned, sampling)]

    def _folds(self, sample: Sample, assigned: np.ndarray) -> list[Fold]:
        """Those of every repeat. Arms are spread evenly, and clusters stay whole."""
        check_integer("repeats", self.repeats, optional=True)
        dealt = sample.with_roles(groups=sample.cluster)
        if labels := sample.treatment_labels:
            dealt = dealt.with_response(Classes(assigned.astype(np.intp), np.arange(len(labels))))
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
        folds = [fold for k in range(count) for fold in make_folds(self.cv, dealt, seed + k * 7919)]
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
    ) -> list[Learned]:
        learners = learners_by_role(self.learner, [*dict.fromkeys(own.role for own in nuisances)])
        folds = self._folds(sample, assigned)
        results = learn(nuisances, learners, sample, folds, self._seed(), self.n_jobs)
        self._learners_ = {
            "predicted": [own.name for own in nuisances],
            "learner": [own.learner for own in results],
            "r2": [own.r2 for own in results],
        }
        return results

    def _partial_out(self, sample: Sample, assigned: np.ndarray, sampling: Sampling) -> Contrast:
        """The partially linear model (Robinson 1988), with or without an instrument."""
        every, name = np.ones(sample.n, bool), self.treatment_name()
        labels, instrument = sample.treatment_labels, sample.roles.instrument
        nuisances = [
            Nuisance(self._outcome_name(), "outcome", sample.y, every),
            Nuisance(name, "treatment", assigned, every),
        ]
        if instrument is not None:
            own_name = self.named_roles().name_of("instrument")
            if instrument.min() == instrument.max():
                raise ShrinkwoodError(
                    "The instrument {name!r} has one value. It must vary.", name=own_name
                )
            nuisances.append(Nuisance(own_name, "instrument", instrument, every))
        learned = self._learn(sample, assigned, nuisances)
        expected = [own.predicted for own in learned]
        for own, predicted in zip(nuisances[1:], expected[1:], strict=True):
            target = Target.of(own.values, sample.weights, sample.counts)
            overlap.refuse_if_determined(target, predicted, own.name)
        y, w, *rest = (own.values - fit for own, fit in zip(nuisances, expected, strict=True))
        z = rest[0] if rest else w
        if rest:
            slope, error = average_score(z * w, sampling, 0.95, z * z).iloc[:2]
            self.first_stage_f_ = float((slope / error) ** 2) if error else np.inf
        effect, error = average_score(z * y, sampling, 0.95, z * w).iloc[:2]
        if self.repeats_ > 1 and error:
            variance = _variance_over_repeats(effect, nuisances, learned, sampling)
            sampling = sampling._replace(inflation=float(variance / error**2))
        return Contrast(
            labels=labels,
            treatment=assigned,
            compared=every,
            propensity=expected[1],
            outcome_residuals=y,
            treatment_residuals=w,
            instrument_residuals=z if rest else None,
            effects=np.full(sample.n, effect),
            errors=y - effect * w,
            scores=None,
            sampling=sampling,
        )

    def _compare_arms(
        self, sample: Sample, assigned: np.ndarray, labels: list[str], sampling: Sampling
    ) -> list[Contrast]:
        """The scores use each row's mean prediction over the repeats, and add no variance for them.

        In simulations their error already exceeds the estimate's spread, and DoubleML adds none.
        """
        name, outcome, count = self.treatment_name(), self._outcome_name(), len(labels)
        within = [assigned == arm for arm in range(count)]
        pairs = [within[0] | own for own in within[1:]]
        found = [
            _overlap_of(sample, arm, rows, name, self.n_jobs) for arm, rows in enumerate(pairs, 1)
        ]
        nuisances = [
            Nuisance(f"{outcome} where {name} = {arm}", "outcome", sample.y, rows)
            for arm, rows in zip(labels, within, strict=True)
        ] + [
            Nuisance(f"{name} = {arm}", "treatment", rows.astype(np.float64), pair, is_chance=True)
            for arm, rows, pair in zip(labels[1:], within[1:], pairs, strict=True)
        ]
        # Robinson's own regression, where it is cheap; else the mean of the arms' predictions.
        if may_be_linear(learners_by_role(self.learner, ["outcome", "treatment"])["outcome"]):
            nuisances += [Nuisance(outcome, "outcome", sample.y, pair) for pair in pairs]
        predicted = [own.predicted for own in self._learn(sample, assigned, nuisances)]
        means, chances = predicted[:count], predicted[count : 2 * count - 1]
        pooled = predicted[2 * count - 1 :]
        least = np.array([np.average(rows, weights=sampling.weights) / 10 for rows in within])
        least = least.clip(max=_LEAST_CHANCE)[:, None]
        each = _chances_of_arms(np.array(chances))
        bounded = each.clip(least, 1 - least[::-1] if count == 2 else 1)

        contrasts = []
        refusals: dict[str, str] = {}
        for arm, (pair, chance) in enumerate(zip(pairs, chances, strict=True), 1):
            treated, effects = within[arm].astype(np.float64), means[arm] - means[0]
            target = Target.of(treated, sampling.weights * pair, sampling.counts)
            overlap.refuse_if_determined(target, chance, name)
            is_rare = each <= least
            refusals |= overlap.refusals_of_extremes(is_rare[arm], is_rare[0], target)
            refusals |= found[arm - 1].refusals
            errors = pair * (sample.y - means[0] - treated * effects)
            both = bounded[0] + bounded[arm]
            share = bounded[arm] / both
            w = pair * (treated - share)
            scores = doubly_robust_scores(
                effects, errors + w * effects, w, both * share * (1 - share)
            )
            # Only the weights of the average over all rows explode where the arm is rare.
            propensity = chance.clip(0, 1 - least[0])
            w = pair * (treated - propensity)
            y = pair * (sample.y - pooled[arm - 1]) if pooled else errors + w * effects
            contrasts.append(
                Contrast(
                    labels=[labels[0], labels[arm]],
                    treatment=treated,
                    compared=pair,
                    propensity=propensity,
                    outcome_residuals=y,
                    treatment_residuals=pair * (treated - chance),
                    effects=effects,
                    errors=errors,
                    scores=scores,
                    sampling=sampling,
                )
            )
        self._overlap_ = overlap.Overlap(refusals, [])
        return contrasts

    def contrasts(self) -> list[Contrast]:
        self.check_fitted()
        return self._contrasts_

    @property
    def learners_(self) -> pd.DataFrame:
        return pd.DataFrame(self._learners_).set_index("predicted")

    @property
    def propensity_(self) -> np.ndarray:
        each = [own.propensity for own in self._contrasts_]
        return each[0] if len(each) == 1 else np.column_stack(each)

    def _predict(self, sample: Sample) -> NoReturn:
        raise ShrinkwoodError(
            "DML estimates a treatment's average effect, and predicts nothing. See"
            " average_effect(by=...), or"
            " fit a CausalForest for each row's effect."
        )

    def interval_sample(self, sample: Sample, level: float, kind: str = "confidence") -> NoReturn:
        self._predict(sample)

    def summary(self) -> Summary:
        """The effect, how well each nuisance was predicted, and what the effect rests on."""
        first = self.contrasts()[0]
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
        if first.sampling.clusters is not None:
            count = len(np.unique(first.sampling.clusters))
            lines.append(_("Folds and standard errors allow for {count:,} clusters.", count=count))
        notes = [_("This is a causal effect only if the predictors include every confounder.")]
        if first.instrument_residuals is not None:
            notes = [
                _(
                    "The instrument's first-stage F is {first_stage_f}.",
                    first_stage_f=number(self.first_stage_f_, 3),
                ),
                _(
                    "This is a causal effect only if, given the predictors, the instrument is as"
                    " good as random and moves the outcome through the treatment alone."
                ),
            ]
            if self.first_stage_f_ < _WEAK_INSTRUMENT:
                notes.insert(1, _("It is weak, so trust neither the estimate nor its interval."))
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
                "\n".join(notes),
            ],
        )


def _variance_over_repeats(
    effect: float, nuisances: list[Nuisance], learned: list[Learned], sampling: Sampling
) -> float:
    """Each split's own variance plus its squared gap (Chernozhukov and others, section 3.4)."""
    residuals = [own.values - fit.by_repeat for own, fit in zip(nuisances, learned, strict=True)]
    # The last nuisance is the instrument, or else the treatment itself.
    repeats = zip(residuals[0], residuals[1], residuals[-1], strict=True)
    each = pd.DataFrame([average_score(z * y, sampling, 0.95, z * w) for y, w, z in repeats])
    return float(np.mean(each["std_error"] ** 2 + (each["estimate"] - effect) ** 2))


def _chances_of_arms(against_baseline: np.ndarray) -> np.ndarray:
    """A row per arm, from each one's chance against the baseline alone (Begg and Gray 1984)."""
    chances = against_baseline.clip(1e-9, 1 - 1e-9)
    odds = np.vstack([np.ones(chances.shape[1]), chances / (1 - chances)])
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

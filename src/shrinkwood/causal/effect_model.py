"""The averages, checks and rules that `DML` and `CausalForest` give from their contrasts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, NoReturn, Self, TypeVar

import numpy as np
import pandas as pd

from shrinkwood.causal import arms, averages, checks
from shrinkwood.causal.contrast import Contrast
from shrinkwood.causal.overlap import Overlap
from shrinkwood.causal.policy import Policy, learn_policy
from shrinkwood.causal.treatment_model import TreatmentModel, TreatmentProtocol
from shrinkwood.design.frames.table import Table, as_table, label
from shrinkwood.design.groups import FOR_TREATMENTS, By, Groups, group_in_words, groups_of
from shrinkwood.design.intake import training_sample
from shrinkwood.design.levels.labels import names_the_treated
from shrinkwood.design.roles import columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.inference.clustered import Clustered
from shrinkwood.inference.covariance import FILLED_GAPS
from shrinkwood.inference.estimates import CONTRASTS, Estimates, Subject, worded
from shrinkwood.inference.reported import ReportedFit
from shrinkwood.language import _, deferred, speaking
from shrinkwood.results.notes import Note
from shrinkwood.results.p_values import p_value_text
from shrinkwood.runtime.progress import with_progress

_ROW_NAMES = {
    "all": deferred("average effect"),
    "treated": deferred("effect on the treated"),
    "overlap": deferred("effect where arms overlap"),
}
_TARGET_ROWS = {
    "all": deferred("on average over all rows"),
    "treated": deferred("on average over the treated rows"),
    "overlap": deferred("on average over the rows that could have gone either way"),
}


class EffectModel(TreatmentModel):
    """A model whose results all come from its `contrasts()`."""

    cluster: str | None = None

    _overlap_: Overlap = fitted(optional=True)
    _checks_: list[dict[str, pd.DataFrame]] = fitted(optional=True)
    _difference_: averages.Difference | None = fitted(optional=True)

    _method: ClassVar[str]

    @property
    def protocol(self) -> "EffectProtocol[Self]":
        return EffectProtocol(self)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(uses_scheduler=True)

    @with_progress(deferred("Fitting"))
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        treatment: Any = None,
        cluster: Any = None,
        instrument: Any = None,
    ) -> Self:
        """Fit to a table, or to `X` and `y` with the `treatment` (and `cluster`) of each row."""
        roles = {"treatment": treatment, "cluster": cluster, "instrument": instrument}
        return self._fit_final(self._read_training(X, y, sample_weight, **roles))

    def _fit_final(self, sample: Sample) -> Self:
        super()._fit_final(sample)
        sample = arms.with_numeric_outcome(sample)
        self._checks_ = [
            checks.recorded(sample, arm_contrast, self._is_within_units)
            for arm_contrast in self._contrasts()
        ]
        if len(self._contrasts()) == 1 and not self._is_within_units:
            contrast, target = self._contrast(), self.usable_targets()[0]
            with suppress(ShrinkwoodError):  # rows that give no error give no test
                self._difference_ = averages.clearest_difference(sample, contrast, target)
        return self

    def _contrasts(self) -> list[Contrast]:
        """The cross-fitted pieces of each arm against the baseline, or of the dose."""
        raise NotImplementedError

    @property
    def _is_within_units(self) -> bool:
        """Whether fixed effects were swept out of the residuals."""
        return False

    def _contrast(self, arm: Any = None) -> Contrast:
        """That of one arm, which need not be named if it is the only one."""
        contrasts = self._contrasts()
        if arm is None and len(contrasts) == 1:
            return contrasts[0]
        named = {contrast.labels[1]: contrast for contrast in contrasts if contrast.labels}
        if not named:
            raise ShrinkwoodError("A dose has no arms. Leave arm out.")
        if arm is None or label(arm) not in named:
            raise ShrinkwoodError("Give as arm one of {named}.", named=listed(named))
        return named[label(arm)]

    def _whose_effect(self, target: str) -> str:
        """The rows that an average stands for, in words."""
        contrast, name = self._contrasts()[0], self._treatment_name()
        if contrast.instrument_residuals is not None:
            instrument = self._named_roles().name_of("instrument")
            return _(
                "among the rows whose {name} is moved by {instrument}",
                name=name,
                instrument=instrument,
            )
        if self._is_within_units:
            return _("within units, weighted by how much {name} varies in each", name=name)
        if contrast.labels is None and (contrast.scores is None or target == "overlap"):
            return _("with rows weighted by the variance of {name} given the controls", name=name)
        return _(_TARGET_ROWS[target])

    def _refusals(self) -> dict[str, str]:
        """Why each target that cannot be estimated is refused."""
        first = self._contrasts()[0]
        if first.instrument_residuals is not None:
            reason = _("An instrument gives one effect: that on the rows whose treatment it moves.")
            return {"treated": reason, "overlap": reason}
        if self._is_within_units:
            return {"treated": _("Fixed effects give one effect: that within units.")}
        if not self.treatment_labels_:
            return {"treated": _("A dose has no treated rows.")}
        reasons = self._overlap_.reasons(self.design_) if "_overlap_" in vars(self) else {}
        labels = self.treatment_labels_
        if len(labels) == 2 and not (names_the_treated(labels) or self._names_baseline):
            reasons["treated"] = _(
                "The labels {labels} do not say which arm is treated: name the other one, as in"
                ' treatment="C(arm, ref=...)".',
                labels=listed(labels),
            )
        return reasons

    def _check_has_errors(self) -> None:
        """Raise if gaps were filled, for a result that rests on standard errors."""
        if np.isnan(self._contrasts()[0].sampling.inflation):
            raise ShrinkwoodError(FILLED_GAPS.worded())

    def usable_targets(self) -> list[str]:
        """The targets that these rows allow, from the widest to the narrowest."""
        return [target for target in averages.TARGETS if target not in self._refusals()]

    def check_overlap(self, target: str) -> None:
        """Raise, with the region named, if the target's rows have nobody to be compared with."""
        check_choice("target", target, averages.TARGETS)
        if reason := self._refusals().get(target):
            others = _(" or ").join(f'target="{other}"' for other in self.usable_targets())
            raise ShrinkwoodError(
                "{reason} Ask average_effect for {others} instead.", reason=reason, others=others
            )

    def _qualified(self, estimates: Estimates, within: pd.Index | None = None) -> Estimates:
        """With what the model adds to estimates that run by arm, and then `within` each arm."""
        name, covariance = self._treatment_name(), estimates.covariance
        index = pd.Index((self.treatment_labels_ or [])[1:] or [name], name=name)
        if within is not None:
            arms = dict.fromkeys(index, pd.Series(0, within))
            index = within if len(arms) == 1 else pd.concat(arms, names=[name]).index
        if isinstance(covariance, Clustered):
            covariance = replace(covariance, columns=columns_named(self._named_roles().cluster))
        subject = Subject(positive_class=self._positive_class)
        return replace(estimates, index=index, covariance=covariance, subject=subject)

    def _average_estimates(
        self, target: str, contrast: str = "difference", groups: Groups | None = None
    ) -> Estimates:
        """The mean effect of each arm, in each of any `groups`, with their covariance."""
        self.check_overlap(target)
        contrasts = self._contrasts()
        if contrast == "ratio":
            effects = averages.log_ratios(averages.over(averages.by_arm(contrasts), target, groups))
        else:
            effects = averages.over(contrasts, target, groups)
        return self._qualified(effects, groups.index() if groups else None)

    def _reported(self) -> ReportedFit:
        """What `regression_table` shows: the effect on the widest target that the rows allow."""
        target, first = checks.chosen_target(self, None), self._contrasts()[0]
        effects = self._average_estimates(target)
        target_note = Note(
            deferred("The effect is estimated {rows}."), rows=self._whose_effect(target)
        )
        statistics = {
            "n": first.sampling.counts[first.sampling.weights > 0].sum(),
            "n_dropped": self.n_dropped_,
            "first_stage_f": vars(self).get("first_stage_f_", np.nan),
        }
        return ReportedFit(
            method=_(self._method),
            estimates=replace(effects, caveats=[target_note, *effects.caveats]),
            statistics=pd.Series(statistics | effects.covariance.statistics(), dtype=float),
            design=self.design_,
            weights=self._named_roles().weights,
            coefficients=self._arm_coefficients(),
        )

    def average_effect(
        self,
        level: float = 0.95,
        *,
        target: str = "all",
        by: Any = None,
        data: Any = None,
        contrast: str = "difference",
    ) -> pd.Series | pd.DataFrame:
        """The mean effect: `estimate`, `std_error`, `conf_low` and `conf_high`.

        Several arms or groups have a row each, with the columns of `coef_table()`. Under a weak
        instrument, tests and bounds are Anderson and Rubin's, and a bound may be infinite.

        Args:
            target: whose mean. "all" rows, the "treated", or "overlap", which weighs most the rows
                that could have gone either way.
            by: one or more columns of `data`, the training table. Numbers go by quartile. The
                result's `attrs["p_value"]` is that of `effect_differences`.
            contrast: in `DML`, "ratio" divides each arm's mean by the baseline's, as for a risk
                ratio. `std_error` is then that of its logarithm.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> forest = sw.CausalForest("arrest ~ age + prio", treatment="fin").fit(data)
        >>> float(forest.average_effect()["estimate"].round(1))
        -0.1
        >>> list(forest.average_effect(by="age", data=data).index)
        ['17 to 20', '21 to 23', '24 to 27', '28 to 44']
        """
        self.check_overlap(target)
        check_number("level", level, 0, 1, strict=True)
        if by is None and data is not None:
            raise ShrinkwoodError("data serves only to read the column by. Give by, or no data.")
        check_choice("contrast", contrast, CONTRASTS)
        contrasts, groups = self._contrasts(), None if by is None else self._groups(by, data)
        effects = self._average_estimates(target, contrast, groups)
        table = effects.table(level)
        if groups is None:
            if len(table) > 1:
                return table
            name = self._label(target) + ", as a ratio" * effects.are_log_ratios
            return table.iloc[0][averages.COLUMNS].rename(name)
        sizes = np.bincount(groups.codes, contrasts[0].sampling.weights > 0).astype(np.intp)
        table["n"] = np.tile(sizes, len(contrasts))
        p_values = self._equality_tests(effects, target)["p_value"]
        table.attrs["p_value"] = float(p_values) if len(contrasts) == 1 else p_values.to_dict()
        return table

    def effect_differences(
        self, by: Any, data: Any, *, target: str = "all"
    ) -> pd.Series | pd.DataFrame:
        """The test that the groups of `average_effect(by=...)` have one effect: an F and its `df`.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> model = sw.DML("arrest ~ age + prio", treatment="fin", learner="ols").fit(data)
        >>> list(model.effect_differences("age", data).index)
        ['statistic', 'df', 'p_value']
        """
        self.check_overlap(target)
        effects = averages.by_group(self._contrasts(), target, self._groups(by, data).factor())
        return self._equality_tests(effects, target)

    def linear_projection(
        self, columns: str | list[str], data: Any, *, target: str = "all", level: float = 0.95
    ) -> pd.DataFrame:
        """The regression of the effects on `columns`: a list, or the right side of a formula.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> model = sw.DML("arrest ~ age + prio", treatment="fin", learner="ols").fit(data)
        >>> list(model.linear_projection("age + log(prio + 1)", data).index)
        ['Intercept', 'age', 'log(prio + 1)']
        """
        self.check_overlap(target)
        table = self._rows_used(data)
        if not isinstance(columns, str):
            columns = " + ".join(f"`{label(name)}`" for name in columns)
        elif columns in table:
            columns = f"`{columns}`"
        formula = f"~ {columns.strip().removeprefix('~')}"
        sample = training_sample(formula, table.frame, task="unsupervised")
        terms = sample.design.formula
        if terms.offsets or terms.absorbed or terms.instruments or not terms.intercept:
            raise ShrinkwoodError("A projection takes plain terms and keeps its intercept.")
        if sample.n_dropped:
            raise ShrinkwoodError(
                "{n_dropped:,} rows lack {dropped}. Fill the gaps, or fit the model without those"
                " rows.",
                n_dropped=sample.n_dropped,
                dropped=listed(sample.dropped),
            )
        slopes = averages.projection(self._contrasts(), target, sample.dense())
        names = pd.Index(["Intercept", *sample.design.names], name="term")
        return self._qualified(slopes, names).table(level)

    def _checks(self, data: Any, arm: Any) -> checks.Checks:
        contrast = self._contrast(arm)
        if data is not None:
            return checks.recorded(self._training_rows(data), contrast, self._is_within_units)
        if "_checks_" not in vars(self):
            raise ShrinkwoodError(
                "This model was saved without its checks. Pass data=, its training rows."
            )
        return self._checks_[[c.labels for c in self._contrasts()].index(contrast.labels)]

    def balance(
        self, data: Any = None, *, target: str | None = None, arm: Any = None
    ) -> pd.DataFrame:
        """How far the arms differ on each predictor, `before` and `after` weighting.

        Differences are in standard deviations; beyond 0.1 is usually thought large. For a dose,
        they are correlations. `target` is by default the first that the overlap allows.

        >>> import shrinkwood as sw
        >>> forest = sw.CausalForest("arrest ~ age + prio", treatment="fin", n_trees=200)
        >>> list(forest.fit(sw.datasets.load("recidivism")).balance())
        ['mean_baseline', 'mean_treated', 'before', 'after']
        """
        return checks.balance(self, self._checks(data, arm), target)

    def sensitivity(
        self,
        data: Any = None,
        *,
        target: str | None = None,
        level: float = 0.95,
        strength: tuple[float, float] | None = None,
    ) -> pd.DataFrame:
        """How strong an omitted confounder must be to erase the effect, beside the observed ones.

        A row is a confounder that explains `outcome_share` and `treatment_share` of what the
        predictors leave, with the worst `bias` that it could cause and the bounds that follow
        (Chernozhukov and others 2022). `strength` adds a row for two shares of your own.

        >>> import shrinkwood as sw
        >>> forest = sw.CausalForest("arrest ~ age + prio", treatment="fin", n_trees=200)
        >>> forest.fit(sw.datasets.load("recidivism")).sensitivity().index[0]
        'erases the estimate'
        """
        checks.require_one_contrast(self)
        return checks.sensitivity(self, self._checks(data, None), target, level, strength)

    def policy(
        self,
        data: Any,
        *,
        depth: int = 2,
        cost: float = 0,
        goal: str = "raise",
        columns: Sequence[str] | None = None,
        min_leaf: int | None = None,
        arm: Any = None,
    ) -> Policy:
        """Whom to treat: the best rule of at most `depth` questions, and its held-out value.

        Args:
            data: the training rows.
            cost: of treating one row, in the response's unit.
            goal: "raise" or "lower" the response.
            columns: the predictors that the rule may ask about; by default, all.
            min_leaf: the fewest rows under a condition; by default a hundredth, and 5 at least.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> forest = sw.CausalForest("arrest ~ age + prio", treatment="fin", n_trees=200)
        >>> forest.fit(data).policy(data, goal="lower").predict(data).dtype
        dtype('bool')
        """
        return learn_policy(self, data, depth, cost, goal, columns, min_leaf, arm, self._seed())

    def _rows_used(self, data: Any) -> Table:
        """Of the user's table, the rows that the fit had, to compare their effects."""
        if self._is_within_units:
            raise ShrinkwoodError(
                "Fixed effects mix the rows of a unit, so their effects cannot be told apart. Fit"
                " the model on each group's rows, or give OLS an interaction with the treatment."
            )
        if data is None:
            raise ShrinkwoodError("Groups are read from the training table: pass it as data=.")
        table = as_table(data)
        if self.protocol.recognises_training_table:
            return Table(table.frame.iloc[self._training_rows(data).rows])
        if not len(table.frame) == self.n_rows_ == self.n_rows_ + self.n_dropped_:
            raise ShrinkwoodError(
                "After a fit to arrays or with sample_weight, data must have one row for each row"
                " of the fit, and the fit must have left none out."
            )
        return table

    def _groups(self, by: By, data: Any) -> Groups:
        return groups_of(self._rows_used(data), by, FOR_TREATMENTS)

    def _equality_tests(self, effects: Estimates, target: str) -> pd.Series | pd.DataFrame:
        """The only arm's test, or a row for each arm."""
        tests = averages.equality_tests(effects, len(self._contrasts()))
        if len(tests) == 1:
            return tests[0].rename(self._label(target))
        labels = self.treatment_labels_ or []
        return pd.DataFrame(tests, pd.Index(labels[1:], name=self._treatment_name()))

    def _label(self, target: str) -> str:
        """The name of a result, which is the same in every language."""
        with speaking("en"):
            if self._contrast().scores is None or (
                target == "overlap" and not self.treatment_labels_
            ):
                return f"{self._effect_name()}, {self._whose_effect(target)}"
            return self._effect_name()

    def _average_blocks(self) -> list[Any]:
        """For a summary: the widest target's effect, or the others' with the reason."""
        usable = self.usable_targets()
        shown = usable[:1] if "all" in usable else usable
        by_target = {_(_ROW_NAMES[target]): self._average_estimates(target) for target in shown}
        table = pd.concat({name: effects.table() for name, effects in by_target.items()})
        names = [_("{arm}: {name}", arm=arm, name=name) for name, arm in table.index]
        table.index = pd.Index(list(by_target) if len(self._contrasts()) == 1 else names)
        first = next(iter(by_target.values()))
        about_errors = "\n".join([first.covariance.sentence(), *worded(first.notes())])
        return [self._refusals().get("all", ""), table[averages.COLUMNS], about_errors]

    def _difference_blocks(self) -> list[Any]:
        """For a summary: the groups of the predictor that most clearly changes the effect."""
        difference = vars(self).get("_difference_")
        if difference is None or not difference.p_value < 0.05:
            return []
        return [
            _(
                "The effect differs by {name}: {p_value}, allowing for the search among all"
                " predictors ({n_tried}).",
                name=difference.name,
                p_value=p_value_text(difference.p_value, named=True),
                n_tried=difference.n_tried,
            ),
            pd.DataFrame(
                difference.effects, [*map(group_in_words, difference.groups)], averages.COLUMNS
            ),
        ]

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> NoReturn:
        """Refused: no row shows its own effect."""
        raise ShrinkwoodError(
            "Effects are never observed, so they have no score. See effect_differences(), or a"
            " causal forest's heterogeneity_test()."
        )


M = TypeVar("M", bound=EffectModel, covariant=True)


class EffectProtocol(TreatmentProtocol[M]):
    def average_estimates(self, target: str, contrast: str = "difference") -> Estimates:
        return self._model._average_estimates(target, contrast)

    def contrasts(self) -> list[Contrast]:
        return self._model._contrasts()

    def contrast(self, arm: Any = None) -> Contrast:
        return self._model._contrast(arm)

    @property
    def is_within_units(self) -> bool:
        return self._model._is_within_units

    def whose_effect(self, target: str) -> str:
        return self._model._whose_effect(target)

    def check_has_errors(self) -> None:
        self._model._check_has_errors()

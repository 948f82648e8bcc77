"""How a model reads a treatment and an outcome, and what it calls them."""

from typing import Any, Self, TypeVar

from shrinkwood.causal import arms
from shrinkwood.causal.controls import without_roles
from shrinkwood.design.intake import training_sample
from shrinkwood.design.roles import Roles
from shrinkwood.design.sample import Sample
from shrinkwood.design.wording import Coefficient
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Regressor, SupervisedProtocol
from shrinkwood.inference.reported import ReportedFit
from shrinkwood.language import _


class TreatmentModel(Regressor):
    """The base of `DML`, `CausalForest` and `DiD`."""

    treatment: str | None = None

    treatment_labels_: list[str] | None = fitted()

    @property
    def protocol(self) -> "TreatmentProtocol[Self]":
        return TreatmentProtocol(self)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(predicts_effects=True)

    def _reported(self) -> ReportedFit:
        """What `regression_table` shows."""
        raise NotImplementedError

    def _named_roles(self) -> Roles:
        factor = arms.treatment_factor(self.treatment)
        return super()._named_roles().overridden(treatment=factor.columns()[0] if factor else None)

    @property
    def _names_baseline(self) -> bool:
        """Whether the treatment is written C(column, ref=baseline)."""
        factor = arms.treatment_factor(self.treatment)
        return bool(factor and factor.settings)

    @property
    def _positive_class(self) -> Any:
        """None for a response of numbers."""
        return self.positive_class_ if "classes_" in vars(self) else None

    def _treatment_name(self) -> str:
        return self._named_roles().name_of("treatment")

    def _outcome_name(self) -> str:
        name, positive = self.design_.response_name, self._positive_class
        return name if positive is None else f"P({name} = {positive})"

    def _arm_coefficients(self) -> dict[str, Coefficient]:
        is_factor = arms.treatment_factor(self.treatment) is not None
        return arms.as_coefficients(self._treatment_name(), self.treatment_labels_, is_factor)

    def _read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        named = self._named_roles().overridden(**roles)
        sample = training_sample(
            self.formula,
            X,
            y,
            task=None,
            missing=self._missing_policy(),
            roles=named,
            sample_weight=sample_weight,
        )
        sample = without_roles(sample, named.only("treatment", "instrument").columns())
        factor = arms.treatment_factor(self.treatment)
        return arms.with_baseline_arm(arms.with_numbers_kept(sample), factor)

    def _training_rows(self, data: Any) -> Sample:
        """The training table read again, with the rows and the arms of the fit."""
        self._check_fitted()
        # A model saved by 0.2.0 may have another baseline than these labels get now.
        sample = arms.with_arms(self._read_training(data), self.treatment_labels_)
        if (match := self.protocol.matches_training_data(sample)) != "same":
            fault = (
                _("These rows are in another order.")
                if match
                else _("These rows are not those of the fit.")
            )
            raise ShrinkwoodError(
                "{fault} Pass the table that the model was fitted on; it may have more columns.",
                fault=fault,
            )
        return arms.with_numeric_outcome(sample)

    def _contrast_name(self) -> str:
        name, labels = self._treatment_name(), self.treatment_labels_
        if not labels:
            return _("one unit of {name}", name=name)
        arm = ", ".join(labels[1:])
        return _("{name} = {arm} against {baseline}", name=name, arm=arm, baseline=labels[0])

    def _effect_name(self) -> str:
        """What the effects measure, in words, for an axis or a heading."""
        outcome, contrast = self._outcome_name(), self._contrast_name()
        return _("Effect on {outcome} of {contrast}", outcome=outcome, contrast=contrast)


M = TypeVar("M", bound=TreatmentModel, covariant=True)


class TreatmentProtocol(SupervisedProtocol[M]):
    def reported(self) -> ReportedFit:
        return self._model._reported()

    @property
    def recognises_training_table(self) -> bool:
        """Whether `training_rows` can read it again: not after arrays or a `sample_weight`."""
        model = self._model
        return not (model.formula is None or model.treatment is None or self.had_uneven_counts)

    def training_rows(self, data: Any) -> Sample:
        return self._model._training_rows(data)

    def treatment_name(self) -> str:
        return self._model._treatment_name()

    def outcome_name(self) -> str:
        return self._model._outcome_name()

    def effect_name(self) -> str:
        return self._model._effect_name()

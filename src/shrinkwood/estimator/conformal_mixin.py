"""What a regressor's errors give: prediction intervals, and answers on the response's own scale.

A model's `_fit` passes its held-out predictions to `_hold_out`, and needs to do nothing more.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from scipy import special
from sklearn.base import clone

from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.estimator.base import Model, ModelProtocol
from shrinkwood.estimator.conformal import (
    Calibration,
    CalibrationRows,
    highest_level,
    some_rows,
)
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.inverse import Inverse, inverse_of
from shrinkwood.estimator.smearing import Smearing
from shrinkwood.language import _, deferred

NUMBER_TASKS = ("regression", "count", "proportion")
INTERVAL_KINDS = ("prediction", "confidence")
_MOST_RESIDUALS = 10_000
INTERVAL_LEVEL = 0.95


class ConformalMixin(Model):
    _held_out_: CalibrationRows | Calibration = fitted(optional=True)
    _residuals_: CalibrationRows | Calibration = fitted(optional=True)
    """Of a linear model that held nothing out, for the mean of a transformed response."""

    _holding_out: ClassVar[str] = deferred("Fit it again with its default settings.")
    """The remedy, in a sentence, for a fit that held no row out."""

    @property
    def protocol(self) -> "ConformalProtocol[Self]":
        return ConformalProtocol(self)

    def _predict_sample(self, sample: Sample) -> np.ndarray:
        raise NotImplementedError

    @property
    def _predicts_numbers(self) -> bool:
        return self._response_task in NUMBER_TASKS and not self._capabilities.predicts_effects

    def _hold_out(
        self,
        sample: Sample,
        predicted: np.ndarray,
        rows: np.ndarray | None = None,
        *,
        is_forward: bool = False,
        with_predictors: bool = True,
    ) -> None:
        """Keep the predictions of these `rows` of the training sample, by fits that lacked them.

        By default there is one for every row, missing where it was never held out. The folds must
        keep groups whole. If the sample has a time, `is_forward` says that each row was predicted
        from earlier ones; otherwise the errors come from one more fit, on the earlier rows.
        Without `with_predictors`, their size follows only the prediction.
        """
        if not self._predicts_numbers:
            return
        if sample.time is not None and not is_forward:
            with suppress(ShrinkwoodError):  # too few earlier rows, so no interval
                self._hold_out_latest(sample, sample.time, with_predictors)
            return
        finite = np.flatnonzero(np.isfinite(predicted))
        finite = finite[some_rows(len(finite))]
        if len(finite) > 1:
            rows = finite if rows is None else rows[finite]
            fit = np.asarray(predicted[finite], np.float64)
            self._held_out_ = CalibrationRows.of(sample, fit, rows, with_predictors)

    def _hold_out_latest(self, sample: Sample, time: np.ndarray, with_predictors: bool) -> None:
        """Half of the rows: neighbours' errors are alike, and they grow with the horizon."""
        cut = np.quantile(time, 0.5, method="higher")
        is_late = time >= cut if cut > time.min() else time > cut
        late = np.flatnonzero(is_late)
        if len(late):
            late = late[some_rows(len(late))]
            train, test = sample.with_roles(time=None).split(np.flatnonzero(~is_late), late)
            predicted = clone(self).protocol.fit_sample(train).protocol.predict_sample(test)
            self._hold_out(
                sample, predicted, late, is_forward=True, with_predictors=with_predictors
            )

    def _fit_sample(self, sample: Sample) -> Self:
        super()._fit_sample(sample)
        if (
            self._capabilities.has_coefficients
            and not self._has_held_out_errors
            and self._needs_smearing()
        ):
            self._keep_residuals(sample)
        return self

    def _learn_errors(
        self, sample: Sample, predicted: np.ndarray, rows: np.ndarray | None = None
    ) -> Self:
        """Take the held-out predictions of a comparison, unless the fit has enough errors already.

        They are for these `rows` of the training sample. Without `rows`, the sample is only a part
        of the training rows, and any time was respected.
        """
        sample = sample.with_design(self.design_)
        if sample.time is not None and rows is not None and not self._has_held_out_errors:
            self._hold_out(sample, predicted, rows)  # one more fit looks further ahead than folds
        if not self._has_held_out_errors or self._highest_level < INTERVAL_LEVEL:
            self._hold_out(sample, predicted, rows, is_forward=True)
        return self

    def _keep_residuals(self, sample: Sample) -> None:
        """With few parameters, they are nearly as large as held-out errors."""
        rows = some_rows(sample.n, _MOST_RESIDUALS)
        fit = self._predict_sample(sample if len(rows) == sample.n else sample.take(rows))
        if (is_finite := np.isfinite(fit)).any():
            self._residuals_ = CalibrationRows.of(
                sample, fit[is_finite], rows[is_finite], with_predictors=True
            )

    def _mix_held_out(self, members: Sequence["ConformalMixin"], shares: np.ndarray) -> None:
        """Take the errors of a weighted mean of `members`, if they held out the same rows."""
        by_member = [vars(member).get("_held_out_") for member in members]
        held_out = [errors for errors in by_member if isinstance(errors, CalibrationRows)]
        if len(held_out) == len(by_member) and all(
            np.array_equal(h.y, held_out[0].y) for h in held_out
        ):
            self._held_out_ = replace(held_out[0], fit=shares @ [h.fit for h in held_out])

    def _drop_held_out(self) -> Self:
        """For a member of another model, which has errors of its own."""
        self.__dict__.pop("_held_out_", None)
        return self

    def _needs_smearing(self) -> bool:
        inverse = inverse_of(self.design_) if self._predicts_numbers else None
        return inverse is not None and not inverse.is_linear

    def _calibration(self, name: str = "_held_out_") -> Calibration | None:
        errors = vars(self).get(name)
        return errors.calibration if isinstance(errors, CalibrationRows) else errors

    def _noise(self) -> Calibration | None:
        """The errors that the mean of a transformed response is taken over."""
        return self._calibration("_residuals_") or self._calibration()

    def _fitted_state(self) -> dict[str, Any]:
        state = super()._fitted_state()
        if held_out := self._calibration():
            state["_held_out_"] = held_out
        if noise := self._calibration("_residuals_"):
            state["_residuals_"] = noise.of_smearing(noise.smearing, noise.curves, noise.is_count)
        return state

    def _restore_state(self, state: dict[str, Any]) -> None:
        super()._restore_state(state)
        schema = self.design_.schema
        sources = {None, *range(len(schema.numbers)), *schema.levels}
        for errors in filter(None, (self._calibration(), self._noise())):
            if any(curve.source not in sources for curve in errors.curves):
                raise ShrinkwoodError("The model's held-out errors do not match its columns.")

    @property
    def _has_held_out_errors(self) -> bool:
        return "_held_out_" in vars(self)

    @property
    def _interval_kinds(self) -> tuple[str, ...]:
        return ("prediction",) if self._has_held_out_errors else ()

    @property
    def _default_interval_kind(self) -> str:
        """It follows the response, never the model. A probability or an effect is not observed."""
        is_unobserved = self._response_task in ("classification", "proportion")
        return (
            "confidence" if is_unobserved or self._capabilities.predicts_effects else "prediction"
        )

    @property
    def _highest_level(self) -> float:
        """Of a prediction interval: held-out errors only see so far into the tails."""
        calibration = self._calibration()
        return 1.0 if calibration is None else highest_level(calibration.n)

    def _why_no_interval(self) -> str:
        """For a fitted model whose `interval_kinds` is empty."""
        if not self._predicts_numbers:
            return _(
                "This {name} does not predict a number, so it has no interval.",
                name=type(self).__name__,
            )
        return _(
            "This {name} has no held-out errors, which an interval needs: its fit held no row"
            " out, or it was fitted on a Dask table, or saved by version 0.1.0. {holding_out}",
            name=type(self).__name__,
            holding_out=_(self._holding_out),
        )

    def _interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        calibration = self._calibration()
        if calibration is None:
            raise ShrinkwoodError(self._why_no_interval())
        fit = self._predict_sample(sample)
        if not sample.n:
            return fit, fit, fit
        offsets = calibration.offsets(sample, fit, level)
        unknown = sample.columns.unknown
        if masks := [unknown[name] for name in unknown if name not in calibration.unseen_factors]:
            half = (offsets[1] - offsets[0]) / 2
            between = self._variance_between_levels(sample, fit) * _normal_bound(level) ** 2
            offsets += np.outer([-1, 1], np.sqrt(half**2 + between * np.any(masks, axis=0)) - half)
        if not calibration.is_whole:  # a biased model's errors may all lie on one side
            offsets = np.array([np.minimum(offsets[0], 0), np.maximum(offsets[1], 0)])
        low, high = calibration.possible(fit + offsets)
        if self._response_task == "proportion":
            low, high = np.clip([low, high], 0, 1)
        return fit, low, high

    def _variance_between_levels(self, sample: Sample, fit: np.ndarray) -> np.ndarray:
        """Of the predictions that an unknown level's is the mean of."""
        centre = fit.mean()
        squares = over_unknown_levels(
            sample.with_design(self.design_),
            lambda rows: (self._predict_sample(rows) - centre) ** 2,
        )
        return np.maximum(squares - (fit - centre) ** 2, 0)

    @property
    def _original_name(self) -> str | None:
        """The column under a transformed response, if `scale="original"` can give its mean."""
        with suppress(ShrinkwoodError):
            self._check_scale("original")
            inverse = self._inverse()
            return inverse.column if inverse.steps else None
        return None

    def _smearing(self) -> Smearing | None:
        noise = self._noise()
        return None if noise is None else noise.smearing

    def _inverse(self) -> Inverse:
        name = self.design_.response_name
        if not self._predicts_numbers:
            raise ShrinkwoodError(
                "scale='original' undoes the transform of a number, but this model of {name} does"
                " not predict one. Leave scale out.",
                name=name,
            )
        smearing = self._smearing() if self._needs_smearing() else None
        inverse = inverse_of(self.design_, None if smearing is None else smearing.response_range)
        if inverse is None:
            raise ShrinkwoodError(
                "{name} cannot be undone: it mixes several columns, or does not keep the order of"
                " one. Leave scale out, or model a one-to-one transform such as log() or sqrt().",
                name=name,
            )
        return inverse

    def _check_scale(self, scale: str) -> None:
        self._check_fitted()
        check_choice("scale", scale, ("formula", "original"))
        if scale == "original" and not self._inverse().is_linear and self._smearing() is None:
            raise ShrinkwoodError(
                "The mean of {column} depends on the errors of {response_name}, and this {name}"
                " kept none: its fit held no row out, or it was fitted on a Dask table, or saved"
                " by version 0.1.0. {holding_out}",
                column=self._inverse().column,
                response_name=self.design_.response_name,
                name=type(self).__name__,
                holding_out=_(self._holding_out),
            )

    def _original_values(self, values: np.ndarray) -> np.ndarray:
        """Observed responses, with the transform undone."""
        return self._inverse()(values)

    def _original_bounds(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of a prediction interval, with the transform undone. It may be decreasing."""
        ends = self._original_values(low), self._original_values(high)
        return np.minimum(*ends), np.maximum(*ends)

    def _original_mean(self, sample: Sample, fit: np.ndarray) -> np.ndarray:
        """The mean of the untransformed response, in rows whose predictions are `fit`."""
        self._check_scale("original")
        inverse = self._inverse()
        if inverse.is_linear or not sample.n or (noise := self._noise()) is None:
            return inverse(fit)
        return noise.smearing.mean(inverse, fit, noise.size(sample, fit))

    def _original_mean_bounds(
        self, sample: Sample, fit: np.ndarray, low: np.ndarray, high: np.ndarray, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A confidence interval's, which also allow for the error of the smearing."""
        inverse, noise = self._inverse(), self._noise()
        if inverse.is_linear or noise is None or not sample.n:
            return self._original_bounds(low, high)
        smearing, size, z = noise.smearing, noise.size(sample, fit), _normal_bound(level)
        mean, more, ends = smearing.mean(inverse, fit, size), smearing.std_error(inverse) * z, []
        of_size = smearing.mean(inverse, fit, size * np.exp(z * noise.size_error)) - mean
        for side, bound in ((-1, low), (1, high)):
            gap = smearing.mean(inverse, fit + side * np.hypot(bound - fit, more), size) - mean
            ends.append(mean + np.copysign(np.hypot(gap, of_size), gap))
        return np.minimum(*ends), np.maximum(*ends)


M = TypeVar("M", bound=ConformalMixin, covariant=True)


class ConformalProtocol(ModelProtocol[M]):
    """Adds predictions with their intervals, on the formula's scale or the response's."""

    def predict_sample(self, sample: Sample) -> np.ndarray:
        return self._model._predict_sample(sample)

    def learn_errors(
        self, sample: Sample, predicted: np.ndarray, rows: np.ndarray | None = None
    ) -> M:
        return self._model._learn_errors(sample, predicted, rows)

    def drop_held_out(self) -> M:
        return self._model._drop_held_out()

    @property
    def has_held_out_errors(self) -> bool:
        return self._model._has_held_out_errors

    @property
    def interval_kinds(self) -> tuple[str, ...]:
        return self._model._interval_kinds

    @property
    def highest_level(self) -> float:
        return self._model._highest_level

    def why_no_interval(self) -> str:
        return self._model._why_no_interval()

    def interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._model._interval_sample(sample, level, kind)

    @property
    def original_name(self) -> str | None:
        return self._model._original_name

    def original_bounds(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._model._original_bounds(low, high)

    def original_mean(self, sample: Sample, fit: np.ndarray) -> np.ndarray:
        return self._model._original_mean(sample, fit)


def _normal_bound(level: float) -> float:
    return float(special.ndtri((1 + level) / 2))

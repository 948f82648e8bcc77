"""Predictions on a Dask table, made partition by partition when they are asked for."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
import pandas as pd

from shrinkwood.design.columns import replay_columns
from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Table, is_dask, label, refuse_dask
from shrinkwood.design.lags import refuse_lags
from shrinkwood.design.new_levels import NewLevels, part_of_a_batch
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred
from shrinkwood.runtime.parallel.threads import on_worker
from shrinkwood.runtime.progress import progress

if TYPE_CHECKING:
    from shrinkwood.estimator.base import Model

Method = TypeVar("Method", bound=Callable[..., Any])
_PREDICTING = deferred("Predicting")


def partitionwise(method: Method) -> Method:
    """Given a Dask DataFrame, the method returns a lazy Series or DataFrame with its index."""

    @wraps(method)
    def dispatch(self: Any, *arguments: Any, **options: Any) -> Any:
        if not arguments or not is_dask(arguments[0]):
            with progress(_PREDICTING):
                return method(self, *arguments, **options)
        frame, *others = arguments
        if not hasattr(frame, "columns"):
            refuse_dask(frame)
        self.protocol.check_fitted()
        refuse_lags(self.design_.formula, _("a Dask table"))
        call = _Call(self, method.__name__, others, options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            meta = call(frame._meta, {})
        recoded = {} if method.__name__ == "outside_domain" else _recoded(self, frame)
        return frame.map_partitions(call, recoded, meta=meta, enforce_metadata=False)

    return cast(Method, dispatch)


def _recoded(model: "Model", frame: Any) -> Any:
    """A lazy verdict on new levels, from the factors alone: the batch is the whole table."""
    import dask

    factors = {name for f in model.design_.schema.factors.values() for name in f.columns()}
    if not factors:
        return {}
    partitions = frame[[name for name in frame.columns if label(name) in factors]].to_delayed()
    count = dask.delayed(partial(_new_levels, model.design_), traverse=False)
    judge = partial(_judge, model.design_, model.n_rows_, model.protocol.answers_new_levels)
    return dask.delayed(judge, traverse=False)([count(part) for part in partitions])


def _new_levels(design: Design, partition: pd.DataFrame) -> NewLevels:
    factors = replace(design.schema, numbers=[], texts={})
    return NewLevels.of(design, *replay_columns(factors, Table(partition), {}))


def _judge(design: Design, n_trained: int, is_answered: bool, parts: list[NewLevels]) -> Any:
    new_levels = NewLevels.total(parts)
    recoded = new_levels.recoded(design, n_trained)
    if not recoded:
        new_levels.warn(design, is_answered)
    return recoded


class _Call:
    def __init__(
        self, model: "Model", name: str, arguments: list[Any], options: dict[str, Any]
    ) -> None:
        self.model, self.name, self.arguments, self.options = model, name, arguments, options

    def __call__(
        self, partition: pd.DataFrame, recoded: dict[str, str]
    ) -> pd.Series | pd.DataFrame:
        # The verdict counted incomplete rows too, which may hold anything.
        for name in (
            self.model.protocol.read_quietly(partition).new_levels.counts if recoded else ()
        ):
            if name in recoded:
                raise ShrinkwoodError(recoded[name])
        with on_worker(), part_of_a_batch():
            result = getattr(self.model, self.name)(partition, *self.arguments, **self.options)
        if not isinstance(result, np.ndarray):
            return result
        if result.ndim == 1:
            name = "prediction" if self.name == "predict" else self.name
            return pd.Series(result, partition.index, result.dtype, name)
        columns = None
        if self.name == "predict_proba":
            columns = self.model.classes_
        elif hasattr(self.model, "get_feature_names_out"):
            columns = self.model.get_feature_names_out()
        return pd.DataFrame(result, partition.index, columns)

"""Predictions on a Dask table, made partition by partition when they are asked for."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from shrinkwood.core.threads import on_worker
from shrinkwood.design.table import is_dask, refuse_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def partitionwise(method: Method) -> Method:
    """Given a Dask DataFrame, the method returns a lazy Series or DataFrame with its index."""

    @wraps(method)
    def dispatch(self: Any, *arguments: Any, **options: Any) -> Any:
        if not arguments or not is_dask(arguments[0]):
            return method(self, *arguments, **options)
        frame, *others = arguments
        if not hasattr(frame, "columns"):
            refuse_dask(frame)
        call = _Call(self, method.__name__, others, options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            meta = call(frame._meta)
        return frame.map_partitions(call, meta=meta, enforce_metadata=False)

    return cast(Method, dispatch)


class _Call:
    def __init__(
        self, model: Any, name: str, arguments: list[Any], options: dict[str, Any]
    ) -> None:
        self.model, self.name, self.arguments, self.options = model, name, arguments, options

    def __call__(self, partition: pd.DataFrame) -> pd.Series | pd.DataFrame:
        with on_worker():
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

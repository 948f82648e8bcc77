"""The expected error of a model, split into its three parts by simulation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.core.base import Supervised
from shrinkwood.core.seeds import RandomState, as_seed, stream
from shrinkwood.core.threads import parallel_map
from shrinkwood.errors import ShrinkwoodError, check_integer

Generator = Callable[[int, np.random.Generator], pd.DataFrame]


def bias_variance(
    models: Mapping[Any, Supervised],
    generate: Generator,
    *,
    truth: str = "truth",
    n: int = 100,
    n_repeats: int = 100,
    n_test: int = 2000,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """Squared bias, variance, irreducible error and their sum, for each model.

    `models` maps a complexity (a degree, a depth) to a regressor with a formula. `generate(n, rng)`
    draws a table with the predictors, the response, and a column `truth` that holds the response's
    true mean, which the models never see. Each is fitted to the same `n_repeats` tables of `n`
    rows, and judged on `n_test` other rows.

    >>> import pandas as pd
    >>> import shrinkwood as sw
    >>> def parabola(n, rng):
    ...     x = rng.uniform(-2, 2, n)
    ...     return pd.DataFrame({"x": x, "truth": x**2, "y": x**2 + rng.normal(size=n)})
    >>> models = {degree: sw.OLS(f"y ~ poly(x, {degree})") for degree in (1, 2, 8)}
    >>> table = sw.bias_variance(models, parabola, n_repeats=20)
    >>> list(table), int(table["total"].idxmin())
    (['bias2', 'variance', 'irreducible', 'total'], 2)
    """
    for name, value in {"n": n, "n_repeats": n_repeats, "n_test": n_test}.items():
        check_integer(name, value, 2)
    if (
        not isinstance(models, Mapping)
        or not models
        or not all(map(_is_regressor, models.values()))
    ):
        raise ShrinkwoodError(
            "models must map each complexity to a regressor with a formula, as in"
            " {1: OLS('y ~ x'), 2: OLS('y ~ poly(x, 2)')}."
        )
    seed = as_seed(random_state)
    test = generate(n_test, stream(seed))
    if not isinstance(test, pd.DataFrame) or truth not in test:
        raise ShrinkwoodError(f"generate must return a table with the true mean in {truth!r}.")
    mean = test[truth].to_numpy(np.float64)
    shared = (list(models.values()), generate, truth, n, test, seed)
    predictions = np.array(parallel_map(_predictions, range(n_repeats), *shared, n_jobs=n_jobs))
    variance = predictions.var(axis=0, ddof=1).mean(axis=1)
    # The average of the repeats is itself noisy, which would pass for bias.
    bias2 = ((predictions.mean(axis=0) - mean) ** 2).mean(axis=1) - variance / n_repeats
    first = clone(next(iter(models.values())))
    noise = np.mean((first._training_sample(test.drop(columns=truth)).y - mean) ** 2)
    table = pd.DataFrame(
        {"bias2": np.maximum(bias2, 0), "variance": variance, "irreducible": noise},
        pd.Index(list(models), name="complexity"),
    )
    return table.assign(total=table.sum(axis=1))


def _is_regressor(model: object) -> bool:
    return isinstance(model, Supervised) and bool(model.formula) and not model._is_classifier()


def _predictions(
    models: list[Supervised],
    generate: Generator,
    truth: str,
    n: int,
    test: pd.DataFrame,
    seed: int,
    repeat: int,
) -> list[np.ndarray]:
    train = generate(n, stream(seed, repeat)).drop(columns=truth)
    return [clone(model).fit(train).predict(test) for model in models]

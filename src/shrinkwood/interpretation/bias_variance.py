"""The expected error of a model, split into its three parts by simulation."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.frames.table import as_frame, as_numbers, as_table
from shrinkwood.ensembles.sklearn_adapter import as_supervised
from shrinkwood.ensembles.wrapper import adapted, formula_of
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.language import _, deferred
from shrinkwood.numerics.seeds import RandomState, as_seed, stream
from shrinkwood.runtime.parallel.threads import parallel_map
from shrinkwood.runtime.progress import with_progress

Generator = Callable[[int, np.random.Generator], pd.DataFrame]


@with_progress(deferred("Resampling"))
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
    rows, and scored on `n_test` other rows, which count alike whatever the weights of the fits.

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
    regressors = [adapted(model, "regression") for model in models.values()]
    seed = as_seed(random_state)
    test = as_frame(generate(n_test, stream(seed)))
    if test is None or truth not in test:
        raise ShrinkwoodError(
            "generate must return a table with the true mean in {truth!r}.", truth=truth
        )
    mean = as_numbers(test[truth], truth)
    shared = (regressors, generate, truth, n, test, seed)
    predictions = np.array(parallel_map(_predictions, range(n_repeats), *shared, n_jobs=n_jobs))
    variance, bias2 = _variance_and_bias(np.ma.masked_invalid(predictions), mean)
    scored = regressors[0].protocol.read_training(test.drop(columns=truth))
    noise = np.mean((scored.y - mean[scored.rows]) ** 2)
    table = pd.DataFrame(
        {"bias2": np.maximum(bias2, 0), "variance": variance, "irreducible": noise},
        pd.Index(list(models), name="complexity"),
    )
    return table.assign(total=table.sum(axis=1))


def _variance_and_bias(predictions: Any, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From predictions by repeat, model and row, masked where a fit gave none."""
    if share := np.ma.count_masked(predictions) / predictions.size:
        warnings.warn(
            _(
                "{share:.2g}% of the predictions are missing and are left out: their rows are"
                " incomplete, or have a level that the training table lacked.",
                share=100 * share,
            ),
            stacklevel=4,
        )
    variances = predictions.var(axis=0, ddof=1)
    # The average of the repeats is itself noisy, which would pass for bias.
    squares = (predictions.mean(axis=0) - mean) ** 2 - variances / predictions.count(axis=0)
    return variances.mean(axis=1).filled(np.nan), squares.mean(axis=1).filled(np.nan)


def _is_regressor(model: object) -> bool:
    if not isinstance(model, Supervised):
        return False
    return bool(formula_of(as_supervised(model))) and not model.protocol.is_classifier()


def _predictions(
    models: list[Supervised],
    generate: Generator,
    truth: str,
    n: int,
    test: pd.DataFrame,
    seed: int,
    repeat: int,
) -> list[np.ndarray]:
    train = as_table(generate(n, stream(seed, repeat))).frame.drop(columns=truth)
    fits = [clone(model).fit(train) for model in models]
    samples = [fit.protocol.read_quietly(test) for fit in fits]
    return [
        s.expand_to_table(fit.protocol.predict_sample(s))
        for fit, s in zip(fits, samples, strict=True)
    ]

"""How often DiD's 95% intervals hold the truth: `python -m benchmarks.did_coverage [DRAWS]`."""

import argparse

import numpy as np
import pandas as pd

import shrinkwood as sw

YEARS, CORRELATION = 8, 0.8
LEAST_COVERAGE = 0.9

# The treated units' starts, the number of units never treated, and how the panel departs.
DESIGNS = {
    "1 treated": ([5], 39, {}),
    "2 treated": ([5, 5], 38, {}),
    "3 treated, one date": ([5, 5, 5], 37, {}),
    "3 treated, three dates": ([3, 5, 7], 37, {}),
    "3 treated, three times as noisy": ([3, 5, 7], 37, {"noise": 3}),
    "5 treated, with a covariate": ([4, 4, 4, 6, 6], 35, {"confounding": 1}),
    "6 treated, unequal weights": ([3, 3, 5, 5, 7, 7], 34, {"is_weighted": True}),
    "10 treated, a fifth of the rows missing": ([3, 6] * 5, 30, {"missing": 0.2}),
    "37 treated, 3 never": ([4] * 37, 3, {}),
    "100 treated of 200, with a covariate": ([4, 6] * 50, 100, {"confounding": 1}),
}


def simulated(random, starts, n_never, noise=1, confounding=0, missing=0, is_weighted=False):
    """The effect is 1 at all times, and errors follow an autoregression."""
    start = np.r_[starts, np.full(n_never, np.inf)]
    is_treated, year = np.isfinite(start), np.arange(1, YEARS + 1)[:, None]
    errors = random.normal(size=(YEARS, len(start)))
    for t in range(1, YEARS):
        errors[t] = CORRELATION * errors[t - 1] + np.sqrt(1 - CORRELATION**2) * errors[t]
    x, d = random.normal(size=len(start)) + is_treated / 2, year >= start
    columns = {
        "unit": np.arange(len(start)),
        "year": year,
        "x": x,
        "w": random.lognormal(size=len(start)),
        "d": d,
        "y": d + confounding * x * year / 4 + errors * np.where(is_treated, noise, 1),
    }
    data = pd.DataFrame({name: np.broadcast_to(v, d.shape).ravel() for name, v in columns.items()})
    model = sw.DiD(
        "y ~ x" if confounding else "y ~ 1",
        treatment="d",
        panel=("unit", "year"),
        weights="w" if is_weighted else None,
    )
    return model, data[random.random(len(data)) >= missing]


def outcomes(model):
    """Whether the average's interval, did's, and the band hold the truth, and the leads pass."""
    average, events = model.average_effect(), model.event_study().dropna()
    truth = events.index >= 0
    return (
        average["conf_low"] <= 1 <= average["conf_high"],
        abs(average["estimate"] - 1) <= 1.96 * average["std_error"],
        ((events["band_low"] <= truth) & (truth <= events["band_high"])).all(),
        not events.attrs["p_value"] < 0.05,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("draws", nargs="?", type=int, default=1000)
    draws, lowest = parser.parse_args().draws, 1.0
    print("| Design | Average | ± 1.96 `std_error` | Band | Leads pass |\n|---|--:|--:|--:|--:|")
    for name, (starts, n_never, departures) in DESIGNS.items():
        panels = (
            simulated(np.random.default_rng(seed), starts, n_never, **departures)
            for seed in range(draws)
        )
        shares = np.mean([outcomes(model.fit(data)) for model, data in panels], axis=0)
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
        lowest = min(lowest, *np.delete(shares, 1))
    raise SystemExit(int(lowest < LEAST_COVERAGE))


if __name__ == "__main__":
    main()

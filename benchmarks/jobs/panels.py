"""Staggered adoption, against R's did."""

import numpy as np
import pandas as pd

import shrinkwood as sw
from benchmarks.harness import generator, job, python, r

N_UNITS, YEARS = 50_000, 12


def runners(formula):
    rng = generator()
    unit, year = np.repeat(np.arange(N_UNITS), YEARS), np.tile(np.arange(1, YEARS + 1), N_UNITS)
    start = rng.choice([0, 0, 3, 5, 6, 8, 10], N_UNITS)[unit]
    x, is_treated = rng.normal(size=N_UNITS)[unit], (start > 0) & (year >= start)
    y = x + year / 5 + is_treated * (1 + year - start) / 4 + rng.normal(size=len(unit))
    columns = {"unit": unit, "year": year, "start": start, "d": is_treated.astype(int)}
    data = pd.DataFrame(columns).assign(x=x, y=y)
    model = sw.DiD(f"y {formula}", treatment="d", panel=("unit", "year"))

    def study():
        return model.fit(data).average_effect(), model.event_study(), model.by_cohort()

    # did is spared its bootstrap, and so its simultaneous band.
    effects = (
        f'att_gt("y", "year", "unit", "start", {formula}, data, control_group = "notyettreated",'
        ' base_period = "universal", bstrap = FALSE, cband = FALSE)'
    )
    return {
        "shrinkwood": python(study, lambda tables: tables[0]["std_error"]),
        "did": r(
            "did",
            f'lapply(c("simple", "dynamic", "group"), aggte, MP = {effects})',
            quality="fit[[1]]$overall.se",
            data=data,
        ),
    }


@job("did", quality="standard error", floor=8, goal=20)
def staggered():
    """Staggered adoption: 50,000 units over 12 years, five cohorts; all three tables"""
    return runners("~ 1")


@job("did-covariate", quality="standard error", floor=1)
def doubly_robust():
    """The same, doubly robust with one covariate"""
    return runners("~ x")

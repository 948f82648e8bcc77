"""Store DoubleML's answers: `python -m tests.causal.make_doubleml_answers`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold

ANSWERS = Path(__file__).with_name("doubleml.json")
CONTROLS = ["a", "b", "c"]


def table():
    random = np.random.RandomState(0)  # its stream is frozen across versions of NumPy
    a, b, c, z, hidden, noise = random.normal(size=(6, 500))
    arm = (random.rand(500) < expit(0.6 * a - 0.4 * b)).astype(int)
    dose = a + z + hidden
    y = (1 + b) * arm + dose / 2 + a - c + hidden + noise
    return pd.DataFrame({"a": a, "b": b, "c": c, "z": z, "arm": arm, "dose": dose, "y": y})


def folds():
    return list(KFold(4, shuffle=True, random_state=0).split(table()))


def logit():
    return LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)


def main():
    import doubleml

    def data(treatment, **more):
        return doubleml.DoubleMLData(table(), "y", treatment, CONTROLS, **more)

    line = LinearRegression()
    models = {
        "all": doubleml.DoubleMLIRM(data("arm"), line, logit()),
        "treated": doubleml.DoubleMLIRM(data("arm"), line, logit(), score="ATTE"),
        "overlap": doubleml.DoubleMLPLR(data("arm"), line, logit()),
        "dose": doubleml.DoubleMLPLR(data("dose"), line, line),
        "instrument": doubleml.DoubleMLPLIV(data("dose", z_cols="z"), line, line, line),
    }
    answers = {"version": doubleml.__version__}
    for name, model in models.items():
        model.set_sample_splitting(folds()).fit()
        answers[name] = [model.coef[0], model.se[0]]
    projection = models["all"].cate(table()[["a", "b"]].assign(one=1.0), cov_type="HC1").summary
    answers["projection"] = projection.loc[["one", "a", "b"], ["coef", "std err"]].values.tolist()
    ANSWERS.write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    main()

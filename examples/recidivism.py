"""When most rows share a class, accuracy hardly moves. AUC shows what the classifiers learn."""

import matplotlib.pyplot as plt

import shrinkwood as sw

data = sw.datasets.load("recidivism")
# week is when the arrest happened, so it would give the answer away.
models = [
    "baseline",
    "logit",
    "lasso",
    "lda",
    "tree",
    "knn",
    "pnn",
    "forest",
    "boosting",
    "svm",
    "mlp",
]
result = sw.compare("arrest ~ . - week", data, models=models, cv=5)
print(result)

figure, axes = plt.subplots(1, 2, figsize=(13, 5), layout="constrained")
for ax, measure in zip(axes, ["auc", "accuracy"], strict=True):
    sw.plot.comparison(result, measure, ax=ax)
figure.savefig("recidivism.png")

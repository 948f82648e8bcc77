"""When most rows share a class, accuracy hardly moves. AUC shows what the classifiers learn."""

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

sw.plot.comparison(result, "auc").savefig("recidivism.png")
sw.plot.comparison(result, "accuracy").savefig("recidivism_accuracy.png")

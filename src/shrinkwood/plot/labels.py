"""What readers call the models and the measures."""

from shrinkwood.language import _, deferred

_MODELS = {
    "baseline": deferred("Baseline"),
    "ols": deferred("Least squares (OLS)"),
    "logit": deferred("Logit"),
    "probit": deferred("Probit"),
    "poisson": deferred("Poisson regression"),
    "multinomial": deferred("Multinomial logit"),
    "subset": deferred("Best subset"),
    "lasso": deferred("Lasso"),
    "elastic-net": deferred("Elastic net"),
    "ridge": deferred("Ridge"),
    "lda": deferred("Discriminant analysis"),
    "naive-bayes": deferred("Naive Bayes"),
    "tree": deferred("Pruned tree"),
    "knn": deferred("Nearest neighbours"),
    "pnn": deferred("Probabilistic network"),
    "bagging": deferred("Bagging"),
    "forest": deferred("Random forest"),
    "boosting": deferred("Boosting"),
    "svm": deferred("Support vector machine"),
    "mlp": deferred("Neural network"),
    "ensemble": deferred("Ensemble"),
}
_MEASURES = {
    "rmse": deferred("RMSE"),
    "mae": deferred("MAE"),
    "r2": deferred("R²"),
    "deviance": deferred("Deviance"),
    "log_loss": deferred("Log loss"),
    "auc": deferred("AUC"),
    "accuracy": deferred("Accuracy"),
}


def model_label(name: str) -> str:
    return _(_MODELS[name]) if name in _MODELS else name


def measure_label(name: str) -> str:
    return _(_MEASURES[name])

# pls::pcr and pls::plsr, with the scaling repeated in each fold.

answer <- function(formula, data, method, n_components) {
  data <- na.omit(data)
  fold <- seq_len(nrow(data)) %% 5
  fit <- pls::mvr(formula, n_components, data = data, method = method, scale = TRUE,
                  validation = "CV", segments = split(seq_len(nrow(data)), fold))
  slopes <- drop(coef(fit, intercept = TRUE))
  list(
    fold = fold, coefficients = unname(slopes / c(1, fit$scale)),
    cv = c(fit$validation$PRESS) / nrow(data), explained = unname(cumsum(pls::explvar(fit))) / 100,
    scores = unname(unclass(pls::scores(fit))[1:5, ]), loadings = unname(unclass(pls::loadings(fit))[, 1])
  )
}

list(
  pcr = case(answer, "hitters", "Salary ~ .", method = "svdpc", n_components = 7),
  pls = case(answer, "hitters", "Salary ~ .", method = "kernelpls", n_components = 7),
  pls_in_full = case(answer, "prostate", "lpsa ~ lcavol + lweight + age", method = "kernelpls", n_components = 3)
)

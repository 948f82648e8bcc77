# prcomp, with each component's largest loading made positive.

answer <- function(formula, data, standardize) {
  fit <- prcomp(model.frame(formula, data), scale. = standardize)
  signs <- diag(apply(fit$rotation, 2, function(loading) sign(loading[which.max(abs(loading))])))
  rows <- some_rows(rownames(fit$x))
  list(
    n = nrow(fit$x), terms = rownames(fit$rotation), sdev = fit$sdev, loadings = fit$rotation %*% signs,
    rows = positions(rows), scores = fit$x[rows, ] %*% signs
  )
}

list(
  scaled = case(answer, "prostate", "~ lcavol + lweight + age + lbph + lcp + lpsa", standardize = TRUE),
  unscaled = case(answer, "hitters", "~ CAtBat + CHits + CRuns + Years", standardize = FALSE),
  incomplete = case(answer, "workers", "~ skill + tenure + commute + pay", standardize = TRUE)
)

# MASS::lda.

answer <- function(formula, data) {
  fit <- MASS::lda(formula, data)
  found <- predict(fit, data)
  rows <- some_rows(rownames(data))
  list(
    classes = fit$lev, priors = fit$prior, rows = positions(rows),
    probabilities = found$posterior[rows, ], confusion = unclass(table(data[[formula[[2]]]], found$class))
  )
}

list(
  two_classes = case(answer, "prostate", "svi ~ lpsa + lcp + age"),
  three_classes_and_a_factor = case(answer, "workers", "transport ~ skill + tenure + region"),
  five_classes = case(answer, "wage", "education ~ logwage + age + jobclass")
)

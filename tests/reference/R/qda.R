# MASS::qda.

answer <- function(formula, data) {
  rows <- some_rows(rownames(data))
  list(rows = positions(rows), probabilities = predict(MASS::qda(formula, data), data)$posterior[rows, ])
}

list(
  two_classes = case(answer, "prostate", "svi ~ lpsa + lcp + age"),
  three_classes_and_a_factor = case(answer, "workers", "transport ~ skill + tenure + region")
)

# lm on raw powers. The truth is worked out in fractions by the test; these answers only say
# how many digits double precision lets a sound method keep.

answer <- function(formula, data, degree) {
  fit <- lm(formula, data, tol = 1e-15)
  list(
    estimate = coef(fit), std_error = sqrt(diag(vcov(fit))),
    sigma = sigma(fit), r2 = summary(fit)$r.squared
  )
}

powers <- function(y, x, degree) {
  case(answer, "curves", sprintf("%s ~ poly(%s, %d, raw=TRUE)", y, x, degree), degree = degree)
}

list(
  degree_nine = powers("wave", "x", 9),
  calendar_years = powers("wave", "year", 3),
  huge_units = powers("wave", "load", 2),
  tiny_residuals = powers("close", "step", 6),
  huge_residuals = powers("far", "step", 6)
)

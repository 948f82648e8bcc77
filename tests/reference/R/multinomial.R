# nnet's multinomial logit.

answer <- function(formula, data, weights = NULL) {
  fit <- fit_with(nnet::multinom, formula, data, weights,
    reltol = 1e-16, maxit = 1000, Hess = TRUE, trace = FALSE
  )
  rows <- some_rows(rownames(fitted(fit)))
  list(
    classes = fit$lev,
    coefficients = labelled(rownames(vcov(fit)), estimate = c(t(coef(fit))), std_error = sqrt(diag(vcov(fit)))),
    stats = list(deviance = deviance(fit), aic = AIC(fit)),
    rows = positions(rows), probabilities = fitted(fit)[rows, ]
  )
}

list(
  plain = case(answer, "workers", "transport ~ skill + tenure + region"),
  weighted = case(answer, "workers", "transport ~ skill * sex", weights = "weight")
)

# Newey and West's errors, and Driscoll and Kraay's, with the factor n / (n - k).

series <- function(formula, data, time, lags, se = NULL, family = NULL, weights = NULL) {
  fit <- fit_linear(formula, data[order(data[[time]]), ], family, weights)
  covariance <- sandwich::NeweyWest(fit, lag = lags, prewhite = FALSE, adjust = TRUE)
  statistics <- coef(fit) / sqrt(diag(covariance))
  df <- if (is.null(family)) fit$df.residual else Inf
  list(table = labelled(names(coef(fit)),
    estimate = coef(fit), std_error = sqrt(diag(covariance)), p_value = 2 * pt(-abs(statistics), df)
  ))
}

# Absorbed factors become dummies.
panel <- function(formula, data, panel, lags, se, family = NULL) {
  dummies <- as.formula(sub("\\| (\\w+)", "+ factor(\\1)", deparse(formula)))
  fit <- fit_linear(dummies, data, family)
  used <- data[rownames(model.frame(fit)), ]
  covariance <- sandwich::vcovPL(fit, cluster = used[[panel[1]]], order.by = used[[panel[2]]], lag = lags, adjust = TRUE)
  shown <- c("x", "d")
  list(table = labelled(shown, estimate = coef(fit)[shown], std_error = sqrt(diag(covariance))[shown]))
}

list(
  least_squares = case(series, "series", "y ~ x + season", time = "month", lags = 4, se = "hac"),
  no_lag = case(series, "series", "y ~ x", time = "month", lags = 0),
  weighted = case(series, "series", "y ~ x", time = "month", lags = 12, se = "hac", weights = "w"),
  with_gaps = case(series, "series", "y ~ x + z", time = "month", lags = 3, se = "hac"),
  counts = case(series, "series", "cases ~ x + season", time = "month", lags = 5, se = "hac", family = "poisson"),
  logit = case(series, "series", "I(y > 0) ~ x", time = "month", lags = 2, se = "hac", family = "logit"),
  pooled = case(panel, "panel", "y ~ x + d + kind", panel = c("worker", "year"), lags = 2, se = "hac"),
  absorbed = case(panel, "panel", "y ~ x + d | region", panel = c("worker", "year"), lags = 1, se = "hac"),
  absorbed_counts = case(
    panel, "panel", "visits ~ x + d | region",
    panel = c("worker", "year"), lags = 1, se = "hac", family = "poisson"
  )
)

# lm, with car's variance inflation and sandwich's errors.

answer <- function(formula, data, weights = NULL, cluster = NULL) {
  fit <- fit_with("lm", formula, data, weights)
  overall <- summary(fit)
  f <- unname(overall$fstatistic)
  rows <- some_rows(names(fitted(fit)))
  interval <- function(kind) {
    precision <- if (length(weights)) data[rows, weights] else 1
    bounds <- predict(fit, data[rows, ], interval = kind, level = 0.8, weights = precision)
    labelled(positions(rows), fit = bounds[, 1], low = bounds[, 2], high = bounds[, 3])
  }
  list(
    coefficients = coefficient_table(fit, confint),
    errors = sandwich_errors(fit, data, cluster),
    stats = list(
      n = nobs(fit), n_dropped = nrow(data) - nobs(fit), df_resid = df.residual(fit),
      sigma = sigma(fit), r2 = overall$r.squared, adj_r2 = overall$adj.r.squared,
      f = f[1], df_model = f[2], f_p_value = pf(f[1], f[2], f[3], lower.tail = FALSE),
      rss = deviance(fit), loglik = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit)
    ),
    intervals = sapply(c("confidence", "prediction"), interval, simplify = FALSE),
    influence = labelled(positions(rows),
      leverage = hatvalues(fit)[rows], cooks_distance = cooks.distance(fit)[rows],
      fitted = fitted(fit)[rows], std_residual = rstandard(fit)[rows]
    ),
    inflation = if (!anyNA(coef(fit)) && attr(terms(fit), "intercept")) inflation(fit)
  )
}

inflation <- function(fit) {
  found <- as.matrix(suppressMessages(car::vif(fit)))
  labelled(rownames(found), vif = found[, 1], df = if (ncol(found) > 1) found[, 2] else 0 * found[, 1] + 1)
}

list(
  numbers = case(answer, "prostate", "lcavol ~ lpsa + lcp + age + lbph"),
  missing_response = case(answer, "hitters", "log(Salary) ~ sqrt(CHits) + Walks + Division"),
  curve_and_factors = case(answer, "wage", "logwage ~ poly(age, 3) + maritl + jobclass"),
  interactions = case(answer, "workers", "pay ~ skill * sex + region", cluster = "firm"),
  weighted = case(answer, "workers", "pay ~ skill + commute + region", weights = "weight", cluster = "firm"),
  few_clusters = case(answer, "workers", "pay ~ skill + tenure", cluster = "months"),
  no_constant = case(answer, "workers", "pay ~ 0 + tenure + months", weights = "weight"),
  aliased_sum = case(answer, "hitters", "Salary ~ Runs + RBI + I(Runs + RBI) + Years", weights = "AtBat"),
  aliased_by_a_factor = case(answer, "workers", "pay ~ region + rent + skill", cluster = "firm")
)

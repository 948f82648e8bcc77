# glm, with Wald's intervals and sandwich's errors.

answer <- function(formula, data, family, weights = NULL, cluster = NULL) {
  fit <- fit_linear(formula, data, family, weights)
  rows <- some_rows(names(fitted(fit)))
  link <- predict(fit, data[rows, ], se.fit = TRUE)
  mean_at <- function(p) fit$family$linkinv(link$fit + qnorm(p) * link$se.fit)
  list(
    coefficients = coefficient_table(fit, confint.default),
    errors = sandwich_errors(fit, data, cluster),
    stats = list(
      n = nobs(fit), n_dropped = nrow(data) - nobs(fit), df_resid = df.residual(fit),
      deviance = deviance(fit), null_deviance = fit$null.deviance, df_null = fit$df.null,
      loglik = c(logLik(fit)), aic = AIC(fit),
      dispersion = sum(residuals(fit, "pearson")^2) / df.residual(fit)
    ),
    means = labelled(positions(rows), fit = mean_at(0.5), low = mean_at(0.1), high = mean_at(0.9))
  )
}

list(
  logit = case(answer, "prostate", "svi ~ lpsa + lcp + age", family = "logit"),
  logit_of_words = case(answer, "workers", "promoted ~ skill * sex + commute", family = "logit", cluster = "firm"),
  logit_weighted = case(answer, "workers", "promoted ~ skill + region", family = "logit", weights = "weight"),
  logit_offset = case(answer, "workers", "promoted ~ tenure + offset(skill)", family = "logit"),
  probit = case(answer, "recidivism", "arrest ~ fin + log(age) + prio", family = "probit"),
  probit_aliased = case(answer, "workers", "trained ~ skill + tenure + I(skill - tenure) + sex", family = "probit", cluster = "firm"),
  poisson_overdispersed = case(answer, "hitters", "HmRun ~ log(AtBat) + Years + League", family = "poisson"),
  poisson_offset = case(answer, "workers", "absences ~ skill + region + offset(log(months))", family = "poisson", cluster = "firm"),
  poisson_weighted = case(answer, "workers", "absences ~ skill + commute", family = "poisson", weights = "weight")
)

# glm's binomial and Gamma, MASS's glm.nb and polr, with sandwich's errors and marginal effects.

fit_family <- function(formula, data, family, weights) {
  if (family == "negbin") {
    return(fit_with(MASS::glm.nb, formula, data, weights, control = glm.control(1e-13, 200)))
  }
  family <- switch(family, gamma = Gamma("log"), binomial = binomial(), binomial(family))
  start <- NULL
  for (restart in 1:15) {
    fit <- fit_with("glm", formula, data, weights, family = family, start = start)
    start <- coef(fit)
  }
  fit
}

answer <- function(formula, data, family, weights = NULL, cluster = NULL) {
  fit <- fit_family(formula, data, family, weights)
  rows <- some_rows(names(fitted(fit)))
  trials <- if (grepl("cbind", deparse(formula[[2]]))) "trials" else FALSE
  slope <- marginaleffects::avg_slopes(fit, variables = "x", newdata = data, wts = trials)
  tests <- suppressWarnings(anova(fit, test = if (family == "gamma") "F" else "Chisq"))
  list(
    coefficients = coefficient_table(fit, confint.default)[1:5],
    errors = sandwich_errors(fit, data, cluster),
    stats = c(list(
      df_resid = df.residual(fit), deviance = deviance(fit), null_deviance = fit$null.deviance,
      aic = AIC(fit), dispersion = sum(residuals(fit, "pearson")^2) / df.residual(fit)
    ), if (family == "negbin") list(theta = fit$theta)),
    means = labelled(positions(rows), fit = fitted(fit)[rows]),
    slope = if (is.null(weights)) list(estimate = slope$estimate, std_error = slope$std.error),
    sequential = I(tests[-1, ncol(tests)])
  )
}

ordered_answer <- function(formula, data, family, weights = NULL, cluster = NULL) {
  data$rating <- ordered(data$rating)
  fit_to <- function(formula) {
    fit_with(MASS::polr, formula, data, weights, Hess = TRUE, control = list(reltol = 1e-15, maxit = 1000))
  }
  fit <- fit_to(formula)
  errors <- function(covariance) unname(sqrt(diag(covariance)))
  plain <- is.null(weights) && is.null(model.offset(model.frame(fit)))
  found <- list(
    estimates = unname(c(coef(fit), fit$zeta)), std_errors = errors(vcov(fit)),
    ordered_stats = list(deviance = deviance(fit), aic = AIC(fit)),
    probabilities = unname(fitted(fit)[1:5, ]),
    chi2_of_g = deviance(fit_to(update(formula, ~ . - g))) - deviance(fit)
  )
  if (!plain) return(found)
  slopes <- marginaleffects::avg_slopes(fit, variables = "x", newdata = data)
  c(found, list(
    hc1 = errors(sandwich::sandwich(fit, adjust = TRUE)),
    clustered = errors(sandwich::vcovCL(fit, cluster = data$site, type = "HC1")),
    slopes = list(estimate = slopes$estimate, std_error = slopes$std.error)
  ))
}

list(
  trials = case(answer, "outcomes", "cbind(cured, trials - cured) ~ x + z + g", family = "binomial"),
  trials_overdispersed = case(answer, "outcomes", "cbind(sold, trials - sold) ~ x + g", family = "logit", cluster = "site"),
  trials_probit = case(answer, "outcomes", "cbind(cured, trials - cured) ~ x + z", family = "probit"),
  trials_weighted = case(answer, "outcomes", "cbind(cured, trials - cured) ~ x + z", family = "logit", weights = "weight"),
  share = case(answer, "outcomes", "I(cured / trials) ~ x + z + g", family = "binomial", weights = "trials"),
  negbin = case(answer, "outcomes", "visits ~ x + z + g", family = "negbin", cluster = "site"),
  negbin_offset = case(answer, "outcomes", "visits ~ x + g + offset(log(months))", family = "negbin", weights = "weight"),
  gamma = case(answer, "outcomes", "cost ~ x + z + g", family = "gamma", cluster = "site"),
  gamma_weighted = case(answer, "outcomes", "cost ~ x + z", family = "gamma", weights = "weight"),
  ordinal = case(ordered_answer, "outcomes", "rating ~ x + z + g", family = "ordinal"),
  ordinal_weighted = case(ordered_answer, "outcomes", "rating ~ x + g", family = "ordinal", weights = "weight"),
  ordinal_offset = case(ordered_answer, "outcomes", "rating ~ x + g + offset(-0.2 * z)", family = "ordinal")
)

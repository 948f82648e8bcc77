# Average slopes, and each level's change from the first, with errors by the delta method.
# No case has poly(): there, marginaleffects disagrees with the differences of R's own predictions.

answer <- function(formula, data, family = NULL, weights = NULL, se = "classical") {
  fit <- fit_linear(formula, data, family, weights)
  found <- marginaleffects::avg_slopes(fit,
    newdata = data, wts = if (length(weights)) weights else FALSE,
    vcov = if (se == "classical") vcov(fit) else sandwich::vcovHC(fit, toupper(se)),
    eps = 1e-4, numderiv = list("fdcenter", eps = 1e-5)
  )
  level <- ifelse(found$contrast == "dY/dX", "", sub(" - .*", "", found$contrast))
  list(effects = labelled(paste0(found$term, level), estimate = found$estimate, std_error = found$std.error))
}

list(
  square_and_interaction = case(answer, "workers", "pay ~ tenure + I(tenure^2) + skill * sex"),
  logarithm_robust = case(answer, "workers", "pay ~ log(tenure) * skill + region", se = "hc3"),
  weighted = case(answer, "workers", "pay ~ skill * region", weights = "weight"),
  logit = case(answer, "workers", "promoted ~ skill * sex + tenure + region", family = "logit"),
  probit = case(answer, "workers", "promoted ~ tenure + I(tenure^2) + skill", family = "probit", se = "hc1"),
  poisson = case(answer, "workers", "absences ~ skill + region + log(months)", family = "poisson")
)

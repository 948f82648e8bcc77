# Adjusted means, ratios, differences between groups' effects, and functions of coefficients.

options(marginaleffects_safe = FALSE) # it warns that b1 and b2 depend on the order of the rows

covariance_of <- function(fit, se) {
  if (identical(se, "hc1")) sandwich::vcovHC(fit, "HC1") else vcov(fit)
}

# `ask(fit, rows, ...)` calls marginaleffects, on the rows at each point of `at`.
averaged <- function(ask, asked) {
  function(formula, data, family = NULL, weights = NULL, se = NULL) {
    fit <- fit_linear(formula, data, family, weights)
    at <- asked$at
    rows <- if (is.null(at)) data else merge(data[setdiff(names(data), names(at))], expand.grid(at))
    keys <- c(names(at), asked$by)
    call <- function(...) {
      as.data.frame(do.call(ask, list(fit,
        newdata = rows, by = if (length(keys)) keys else TRUE, vcov = covariance_of(fit, se),
        wts = if (length(weights)) weights else FALSE, numderiv = "richardson", ...
      )))
    }
    result <- call()
    places <- if (length(keys)) do.call(order, result[keys]) else seq_len(nrow(result))
    answer <- list(asked = asked, rows = lapply(result[places, c("estimate", "std.error")], I))
    if (length(places) > 1) {
      gap <- call(hypothesis = sprintf("b%d - b%d = 0", places[2], places[1]))
      answer$second_less_first <- gap[c("estimate", "std.error")]
    }
    answer
  }
}

means <- function(...) averaged(marginaleffects::avg_predictions, list(method = "means", ...))

compared <- function(variable, contrast, ...) {
  comparison <- c(ratio = "lnratioavg", difference = "differenceavg")[[contrast]]
  ask <- function(...) {
    do.call(marginaleffects::avg_comparisons, list(..., variables = variable, comparison = comparison))
  }
  averaged(ask, list(method = "effects", variables = variable, contrast = contrast, ...))
}

# `functions` are named in shrinkwood's spelling, and hold R's, on the coefficients `b`.
transformed <- function(functions) {
  function(formula, data, family = NULL, se = NULL) {
    fit <- fit_linear(formula, data, family)
    one <- function(text) {
      result <- do.call(
        marginaleffects::hypotheses,
        list(fit, text, vcov = covariance_of(fit, se), numderiv = "richardson")
      )
      list(estimate = result$estimate, std_error = result$std.error)
    }
    list(functions = lapply(functions, one))
  }
}

on_workers <- list(
  "skill / tenure" = "b2 / b3 = 0",
  "-tenure / (2 * I(tenure^2))" = "-b3 / (2 * b4) = 0",
  "100 * (exp(sex) - 1)" = "100 * (exp(b5) - 1) = 0",
  "log(sqrt(skill^2 + tenure**2)) - skill * sex" = "log(sqrt(b2^2 + b3^2)) - b2 * b5 = 0"
)
promoted <- "promoted ~ skill * sex + tenure + trained + region"

list(
  mean = case(means(), "workers", promoted, family = "logit"),
  means_at = case(means(at = list(tenure = c(1, 5), trained = 0:1)), "workers", promoted, family = "probit"),
  means_by = case(means(by = c("region", "sex")), "workers", "pay ~ skill * sex + log(tenure)", se = "hc1"),
  weighted_means = case(
    means(at = list(skill = c(-1, 1)), by = "sex"), "workers", "pay ~ skill * sex + tenure",
    weights = "weight", se = "hc1"
  ),
  mean_counts = case(
    means(at = list(skill = c(0, 1))), "workers", "absences ~ skill + region + log(months)",
    family = "poisson", se = "hc1"
  ),
  risk_ratios = case(compared("region", "ratio"), "workers", promoted, family = "logit"),
  risk_ratios_by = case(compared("trained", "ratio", by = "sex"), "workers", promoted, family = "logit"),
  ratios_at = case(compared("sex", "ratio", at = list(skill = c(0, 1))), "workers", "pay ~ skill * sex", se = "hc1"),
  effects_by = case(compared("trained", "difference", by = "region"), "workers", promoted, family = "logit"),
  functions = case(transformed(on_workers), "workers", "pay ~ skill + tenure + I(tenure^2) + sex", se = "hc1"),
  functions_logit = case(
    transformed(on_workers), "workers", "promoted ~ skill + tenure + I(tenure^2) + sex",
    family = "logit"
  )
)

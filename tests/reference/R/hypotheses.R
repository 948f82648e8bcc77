covariance_of <- function(fit, se) {
  if (identical(se, "hc1")) sandwich::vcovHC(fit, "HC1") else vcov(fit)
}

# `restrictions` are named in shrinkwood's spelling, and hold car's.
restricted <- function(restrictions) {
  function(formula, data, family = NULL, weights = NULL, se = NULL) {
    fit <- fit_linear(formula, data, family, weights)
    covariance <- covariance_of(fit, se)
    test <- function(hypothesis) {
      kind <- if (is.null(family)) "F" else "Chisq"
      found <- car::linearHypothesis(fit, hypothesis, vcov. = covariance, test = kind)[2, ]
      f <- if (is.null(family)) found$F else found$Chisq / found$Df
      list(statistic = f, df = found$Df, p_value = found[[ncol(found)]])
    }
    slopes <- diag(length(coef(fit)))[-1, ]
    list(vcov = unname(covariance), tests = lapply(restrictions, test), slopes = test(slopes))
  }
}

type_two <- function(formula, data, family = NULL, weights = NULL, se = NULL) {
  fit <- fit_linear(formula, data, family, weights)
  table <- if (!identical(se, "hc1")) {
    car::Anova(fit)
  } else if (is.null(family)) {
    car::Anova(fit, white.adjust = "hc1")
  } else {
    car::Anova(fit, vcov. = covariance_of(fit, se), test.statistic = "Wald")
  }
  table <- table[rownames(table) != "Residuals", ]
  list(type_two = labelled(rownames(table), df = table$Df, p_value = table[[ncol(table)]]))
}

averaged <- function(variable, by = NULL, at = NULL) {
  function(formula, data, family = NULL, se = NULL) {
    fit <- fit_linear(formula, data, family)
    rows <- if (is.null(at)) data else merge(data[setdiff(names(data), names(at))], expand.grid(at))
    found <- marginaleffects::avg_slopes(fit,
      variables = variable, newdata = rows, by = c(names(at), by), vcov = covariance_of(fit, se),
      numderiv = "richardson"
    )
    found <- as.data.frame(found)
    found <- found[do.call(order, found[c(names(at), by)]), ]
    list(
      asked = list(variables = variable, by = by, at = at),
      effects = list(estimate = found$estimate, std_error = found$std.error)
    )
  }
}

on_panel <- list(
  "x + x:d = 0.07" = "x + x:d = 0.07",
  "x = 2*d, kind[T.b] - kind[T.c] = 1" = c("x = 2*d", "kindb - kindc = 1"),
  "kind" = c("kindb", "kindc"),
  "(Intercept + d:x) / 2 = -x" = "0.5*(Intercept) + 0.5*x:d + x = 0"
)

list(
  least_squares = case(restricted(on_panel), "panel", "y ~ x * d + kind"),
  weighted_robust = case(restricted(on_panel), "panel", "y ~ x * d + kind", weights = "w", se = "hc1"),
  robust_counts = case(restricted(on_panel), "panel", "visits ~ x * d + kind", family = "poisson", se = "hc1"),
  two = case(type_two, "panel", "y ~ x * kind * d + poly(z1, 2)", weights = "w"),
  two_robust = case(type_two, "panel", "y ~ x * kind + d", se = "hc1"),
  two_aliased = case(type_two, "panel", "y ~ x + factor(region) + factor(worker)"),
  two_logit = case(type_two, "recidivism", "arrest ~ fin * age + prio", family = "logit"),
  two_robust_counts = case(type_two, "panel", "visits ~ x * kind + d", family = "poisson", se = "hc1"),
  by_group = case(averaged("age", by = "fin"), "recidivism", "arrest ~ fin * age + prio", family = "logit"),
  at_values = case(averaged("x", at = list(x = c(0.1, 2))), "panel", "y ~ x * kind + I(x^2)", se = "hc1"),
  by_and_at = case(
    averaged("x", by = "kind", at = list(d = c(-1, 1))), "panel", "visits ~ x * kind + d",
    family = "poisson", se = "hc1"
  )
)

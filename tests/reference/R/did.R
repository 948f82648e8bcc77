# Callaway and Sant'Anna's effects, with analytic errors.

answer <- function(formula, data, treatment, panel, weights = NULL, cluster = NULL) {
  first <- ave(ifelse(data[[treatment]] == 1, data$year, Inf), data$unit, FUN = min)
  data$first <- ifelse(is.finite(first), first, 0)
  fit <- suppressWarnings(did::att_gt(
    "y", "year", "unit", "first", formula[-2], data, weightsname = weights, clustervars = cluster,
    control_group = "notyettreated", base_period = "universal", bstrap = FALSE, cband = FALSE
  ))
  mean_by <- function(type) did::aggte(fit, type)
  rows <- function(x) labelled(x$egt, estimate = x$att.egt, std_error = ifelse(is.na(x$se.egt), 0, x$se.egt))
  estimated <- fit$t != fit$group - 1
  cells <- list(cohort = fit$group, period = fit$t, estimate = fit$att, std_error = fit$se)
  list(
    average = list(estimate = mean_by("simple")$overall.att, std_error = mean_by("simple")$overall.se),
    event_study = rows(mean_by("dynamic")), by_cohort = rows(mean_by("group")),
    effects = lapply(cells, function(column) unname(column[estimated]))
  )
}

study <- function(formula, treatment = "d", ...) {
  case(answer, "adoption", formula, treatment = treatment, panel = c("unit", "year"), ...)
}

list(
  plain = study("y ~ 1"),
  all_treated_in_the_end = study("y ~ 1", "all"),
  weighted = study("y ~ 1", weights = "w"),
  clustered = study("y ~ 1", cluster = "state"),
  covariates = study("y ~ size + kind"),
  changing_covariate = study("y ~ size + x", weights = "w", cluster = "state")
)

# survival, for competing risks, start-stop times, ratios by period and matched sets.

Surv <- survival::Surv
strata <- survival::strata
coxph <- survival::coxph
precise <- survival::coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)

about_fit <- function(fit) {
  list(
    coefficients = list(estimate = I(unname(coef(fit))), std_error = I(unname(sqrt(diag(vcov(fit)))))),
    stats = list(loglik = fit$loglik[2], null_deviance = -2 * fit$loglik[1], score_chi2 = fit$score)
  )
}

cox_fit <- function(formula, data, ties = "efron", weights = NULL, cluster = NULL, se = NULL) {
  more <- if (length(cluster)) list(cluster = as.name(cluster)) else list(robust = identical(se, "hc0"))
  do.call(fit_with, c(list(coxph, formula, data, weights, ties = ties, model = TRUE, control = precise), more), quote = TRUE)
}

with_concordance <- function(fit) {
  found <- about_fit(fit)
  found$stats$concordance <- fit$concordance[["concordance"]]
  found$stats$concordance_std_error <- fit$concordance[["std"]]
  found
}

start_stop <- function(formula, data, ...) {
  fit <- cox_fit(formula, data, ...)
  rows <- some_rows(rownames(data))
  times <- unname(quantile(fit$y[, 2], c(0.1, 0.5, 0.8)))
  curve <- function(row) summary(survival::survfit(fit, data[row, ], se.fit = FALSE), times)$surv
  found <- c(with_concordance(fit), list(
    rows = positions(rows), times = times, survival = unname(t(sapply(rows, curve))),
    residuals = unname(residuals(fit)[rows])
  ))
  if (length(fit$naive.var)) return(found)
  table <- survival::cox.zph(fit)$table
  c(found, list(tests = labelled(rownames(table), chi2 = table[, 1], df = table[, 2])))
}

# `split` is the same model on the rows that survSplit cuts, with x1, x2... for x in each period.
by_period <- function(split, cuts) function(formula, data, se = NULL, ...) {
  data$row <- seq_len(nrow(data))
  data$from <- if (length(formula[[2]]) == 4) data$start else 0
  data$to <- if (length(formula[[2]]) == 4) data$stop else data$weeks
  episodes <- survival::survSplit(data, cut = cuts, start = "from", end = "to", event = "event", episode = "period")
  in_periods <- function(rows) {
    for (k in seq_len(length(cuts) + 1)) {
      columns <- list(x = rows$x, b = rows$g == "b", c = rows$g == "c")
      rows[paste0(names(columns), k)] <- lapply(columns, `*`, rows$period == k)
    }
    rows
  }
  fit <- cox_fit(as.formula(split), in_periods(episodes), cluster = if (length(se)) "row", ...)
  found <- with_concordance(fit)
  if (!length(se)) found$stats$concordance_std_error <- NULL  # R takes each episode for a person
  path <- data[rep(7, length(cuts) + 1), ]
  path[c("period", "from", "to")] <- list(seq_len(nrow(path)), c(0, cuts), c(cuts, 100))
  times <- c(2, 5, 12, 20)
  curve <- survival::survfit(fit, in_periods(path), id = row, se.fit = FALSE)
  c(found, list(rows = I(6), times = times, survival = rbind(summary(curve, times)$surv)))
}

# These curves never take Efron's correction, so the cases with ties use Breslow's rule.
competing <- function(formula, data, cause = 1, ties = "efron") {
  status <- data[[as.character(formula[[2]][[3]])]]
  data$state <- relevel(factor(status), if (is.numeric(status)) "0" else "alive")
  data$row <- seq_len(nrow(data))
  formula[[2]][[3]] <- quote(state)
  fit <- coxph(formula, data, id = row, ties = ties, model = TRUE, control = precise)
  rows <- some_rows(rownames(data))
  times <- unname(quantile(fit$y[, 1], c(0.1, 0.5, 0.9)))
  states <- function(row) {
    curve <- survival::survfit(fit, data[row, ], ctype = 1)
    summary(curve, times)$pstate[, 1, match(c("(s0)", cause), curve$states)]
  }
  own <- fit$cmap[, paste0("1:", match(cause, fit$states))]
  list(
    coefficients = list(estimate = unname(coef(fit)[own]), std_error = unname(sqrt(diag(if (length(fit$naive.var)) fit$naive.var else fit$var))[own])),
    rows = positions(rows), times = times,
    survival = unname(t(sapply(rows, function(row) states(row)[, 1]))),
    risk = unname(t(sapply(rows, function(row) states(row)[, 2])))
  )
}

incidence <- function(formula, data, cause, level = 0.95, interval = "log") {
  data$cause <- factor(data$cause)
  fit <- survival::survfit(formula, data, conf.int = level, conf.type = interval)
  k <- match(cause, fit$states)
  bound <- function(values) ifelse(fit$pstate[, k] > 0, values[, k], 0)  # R leaves these missing
  list(curves = list(
    time = fit$time, n_at_risk = fit$n.risk[, 1], n_events = fit$n.event[, k], risk = fit$pstate[, k],
    std_error = fit$std.err[, k], conf_low = bound(fit$lower), conf_high = bound(fit$upper)
  ))
}

curves <- function(formula, data) {
  fit <- survival::survfit(formula, data)
  means <- rbind(summary(fit, rmean = 15)$table)
  list(
    curves = list(
      time = fit$time, n_at_risk = fit$n.risk, n_events = fit$n.event, survival = fit$surv,
      conf_low = fit$lower, conf_high = fit$upper
    ),
    means = list(estimate = I(unname(means[, "rmean"])), std_error = I(unname(means[, "se(rmean)"])))
  )
}

matched <- function(right) function(formula, data, ...) {
  fit <- survival::clogit(as.formula(paste("event ~", right)), data, control = precise)
  c(about_fit(fit), list(is_matched = TRUE))
}

list(
  late_entry = case(start_stop, "cohort", "Surv(entry, exit, event) ~ x + dose + g"),
  spells = case(start_stop, "cohort", "Surv(start, stop, event) ~ x + dose + g"),
  spells_strata = case(start_stop, "cohort", "Surv(start, stop, event) ~ x + dose + strata(ward)", ties = "breslow"),
  repeated_events = case(start_stop, "cohort", "Surv(start, stop, event) ~ x + dose", cluster = "id", weights = "weight"),
  periods = case(by_period("Surv(from, to, event) ~ dose + x1 + x2 + x3", c(4, 10)), "cohort",
    "Surv(weeks, event) ~ dose + tt(x, cuts=c(4, 10))"),
  periods_of_factor = case(by_period("Surv(from, to, event) ~ x + b1 + c1 + b2 + c2", 6), "cohort",
    "Surv(weeks, event) ~ x + g + tt(g, cuts=6)", se = "hc0"),
  periods_of_spells = case(by_period("Surv(from, to, event) ~ dose + x1 + x2", 11), "cohort",
    "Surv(start, stop, event) ~ dose + tt(x, cuts=11)", ties = "breslow"),
  causes = case(competing, "cohort", "Surv(days, cause) ~ x + dose + g"),
  tied_causes = case(competing, "cohort", "Surv(weeks, cause) ~ x + g", cause = 2, ties = "breslow"),
  labelled_causes = case(competing, "cohort", "Surv(weeks, outcome) ~ x + dose", cause = "relapse", ties = "breslow"),
  incidence = case(incidence, "cohort", "Surv(weeks, cause) ~ g", cause = 1),
  incidence_log_log = case(incidence, "cohort", "Surv(weeks, cause) ~ 1", cause = 2, level = 0.9, interval = "log-log"),
  means = case(curves, "cohort", "Surv(weeks, event) ~ g"),
  late_curves = case(curves, "cohort", "Surv(start, stop, event) ~ ward"),
  matched = case(matched("x + dose + g + strata(set)"), "cohort", "event ~ x + dose + g | set"),
  large_sets = case(matched("x + dose + offset(weight) + strata(ward)"), "cohort", "event ~ x + dose + offset(weight) | ward"),
  panel = case(matched("dose + strata(id)"), "cohort", "event ~ dose | id")
)

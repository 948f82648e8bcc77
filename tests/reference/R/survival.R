# survival's coxph, cox.zph, survfit and survdiff.

Surv <- survival::Surv
strata <- survival::strata

cox <- function(formula, data, ties = "efron", weights = NULL, cluster = NULL, se = NULL) {
  data$size <- if (length(weights)) as.numeric(data$size)  # cox.zph refuses integer weights
  robust <- length(cluster) || (if (is.null(se)) length(weights) > 0 else se == "hc0")
  fit_to <- function(formula, ...) {
    fit_with(survival::coxph, formula, data, weights, ties = ties, model = TRUE, ...,
      control = survival::coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50))
  }
  fit <- if (length(cluster)) fit_to(formula, cluster = as.name(cluster)) else fit_to(formula, robust = robust)
  known <- !is.na(coef(fit))
  errors <- ifelse(known, sqrt(diag(vcov(fit))), NA)
  rows <- some_rows(rownames(fit$model))
  times <- unname(quantile(fit$y[, 1], c(0, 0.2, 0.5, 0.8)))
  curve <- function(row) summary(survival::survfit(fit, data[row, ], se.fit = FALSE), times, extend = TRUE)$surv
  found <- list(
    coefficients = labelled(names(coef(fit)), estimate = I(coef(fit)), std_error = I(errors)),
    stats = list(
      n = fit$n, n_events = fit$nevent, loglik = fit$loglik[2], null_deviance = -2 * fit$loglik[1],
      aic = AIC(fit), bic = BIC(fit), score_chi2 = fit$score, wald_chi2 = fit$wald.test,
      concordance = fit$concordance[["concordance"]], concordance_std_error = fit$concordance[["std"]]
    ),
    rows = positions(rows), times = times, survival = unname(t(sapply(rows, curve))),
    residuals = list(
      residual = unname(residuals(fit)[rows]), std_residual = unname(residuals(fit, "deviance")[rows])
    )
  )
  if (robust) return(found)
  scales <- c("km", "rank", "identity", if (min(fit$y[, 1]) > 0) "log")
  found$tests <- sapply(scales, simplify = FALSE, function(scale) {
    table <- survival::cox.zph(fit, scale)$table
    labelled(rownames(table), chi2 = table[, 1], df = table[, 2], p_value = table[, 3])
  })
  if (!all(known) || length(weights)) return(found)
  c(found, list(
    # anova.coxph loses an offset in the smaller fits.
    sequential = if (is.null(model.offset(fit$model))) I(anova(fit)$Chisq[-1]),
    schoenfeld = I(unname(colSums(as.matrix(residuals(fit, "scaledsch"))^2)))
  ))
}

curves <- function(formula, data, level = 0.95, interval = "log") {
  fit <- survival::survfit(formula, data, conf.int = level, conf.type = interval)
  medians <- rbind(summary(fit)$table)
  last <- ncol(medians)
  found <- list(
    curves = list(
      time = fit$time, n_at_risk = fit$n.risk, n_events = fit$n.event, n_censored = fit$n.censor,
      survival = fit$surv, std_error = fit$surv * fit$std.err, conf_low = fit$lower, conf_high = fit$upper
    ),
    medians = lapply(list(median = 2, conf_low = 1, conf_high = 0), function(k) I(unname(medians[, last - k])))
  )
  if (is.null(fit$strata)) return(found)
  test <- survival::survdiff(formula, data)
  c(found, list(log_rank = list(chi2 = test$chisq, p_value = test$pvalue)))
}

list(
  recidivism = case(cox, "recidivism", "Surv(week, arrest) ~ fin + age + race + wexp + mar + paro + prio"),
  distinct_times = case(cox, "trial", "Surv(days, dead) ~ x + z + g"),
  tied = case(cox, "trial", "Surv(months, status) ~ x * g + log(z)"),
  breslow = case(cox, "trial", "Surv(months, outcome == 'dead') ~ x + g", ties = "breslow"),
  factor_only = case(cox, "trial", "Surv(months, dead) ~ g"),
  strata = case(cox, "trial", "Surv(months, dead) ~ x + z + strata(ward)"),
  two_strata = case(cox, "trial", "Surv(days, dead) ~ x + z + strata(ward, g)"),
  offset = case(cox, "trial", "Surv(months, dead) ~ g + z + offset(0.5 * x)"),
  aliased = case(cox, "trial", "Surv(months, dead) ~ x + z + I(x + z) + g"),
  robust = case(cox, "trial", "Surv(months, dead) ~ x + g", se = "hc0"),
  weighted = case(cox, "trial", "Surv(months, dead) ~ x + z + g", weights = "weight"),
  weighted_classical = case(cox, "trial", "Surv(months, dead) ~ x + g + strata(ward)", weights = "size", se = "classical"),
  clustered = case(cox, "trial", "Surv(months, dead) ~ x + z + g", cluster = "site"),
  everything = case(cox, "trial", "Surv(months, dead) ~ x + g + strata(ward)", cluster = "site", weights = "weight", ties = "breslow"),
  one_curve = case(curves, "trial", "Surv(months, dead) ~ 1"),
  by_number = case(curves, "recidivism", "Surv(week, arrest) ~ fin", level = 0.9),
  two_columns = case(curves, "trial", "Surv(months, status) ~ g + size", interval = "log-log"),
  stratified = case(curves, "trial", "Surv(months, dead) ~ g + strata(ward)", interval = "plain")
)

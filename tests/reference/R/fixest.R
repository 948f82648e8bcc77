fit_fixest <- function(formula, data, family = NULL, weights = NULL, ...) {
  settings <- list(formula, data = data, fixef.tol = 1e-11, notes = FALSE, ...)
  if (length(weights)) settings$weights <- reformulate(weights)
  if (is.null(family)) return(do.call(fixest::feols, settings))
  do.call(fixest::fepois, c(settings, glm.tol = 1e-12, glm.iter = 100))
}

# `spelled` is the formula as fixest writes it, and `default` the cluster that se=None stands for.
answer <- function(spelled = NULL, default = NULL) {
  function(formula, data, se = NULL, cluster = default, panel = NULL, ...) {
    vcov <- if (length(cluster)) reformulate(cluster) else if (identical(se, "hc1")) "hetero" else "iid"
    formula <- if (is.null(spelled)) formula else as.formula(spelled)
    fit <- fit_fixest(formula, data, vcov = vcov, panel.id = panel, ...)
    table <- fixest::coeftable(fit)
    if (length(cluster) > 1) { # fixest's repair depends on the columns' units
      variances <- diag(vcov(fit, vcov = vcov, vcov_fix = FALSE))
      largest <- do.call(pmax, lapply(cluster, function(way) fixest::se(fit, vcov = reformulate(way))))
      table[, 2] <- ifelse(variances > 0, sqrt(abs(variances)), largest)
    }
    statistic <- function(name) unlist(fixest::fitstat(fit, name, simplify = TRUE))
    found <- list(
      terms = I(sub("^fit_", "", rownames(table))),
      table = list(estimate = I(unname(table[, 1])), std_error = I(unname(table[, 2]))),
      statistics = list(n = nobs(fit))
    )
    if (fit$method_type == "feols") {
      if (!length(cluster)) found$table$p_value <- I(unname(table[, 4]))
      found$statistics$rss <- sum(resid(fit)^2 * if (length(fit$weights)) fit$weights else 1)
      if (!isTRUE(fit$is_iv)) { # whose R2 takes the second stage's own residuals
        found$statistics$r2 <- statistic("r2")[[1]]
        found$statistics$adj_r2 <- statistic("ar2")[[1]]
        if (length(fit$fixef_vars)) found$statistics$r2_within <- statistic("wr2")[[1]]
      }
    } else {
      found$statistics$deviance <- deviance(fit)
    }
    if (isTRUE(fit$is_iv)) {
      first <- sapply(fit$iv_first_stage, function(stage) {
        fixest::wald(summary(stage, vcov = vcov), "^(z[123]|faint)$", print = FALSE)$stat
      })
      found$statistics$first_stage_f <- min(first)
      if (identical(vcov, "iid")) found$statistics$endogeneity_f <- fit$iv_wh$stat
      if (identical(vcov, "iid") && !length(fit$fixef_vars)) found$statistics$overid_chi2 <- fit$iv_sargan$stat
    } else if (length(fit$fixef_vars) %in% 1:2 && is.null(spelled)) {
      effects <- fixest::fixef(fit, notes = FALSE, fixef.tol = 1e-11)
      found$effects <- lapply(effects, function(own) list(level = as.numeric(names(own)), effect = unname(own)))
      rows <- fixest::obs(fit)[c(1, 50, 100, 150, 200)]
      found$predictions <- list(rows = rows - 1, values = predict(fit, data[rows, ]))
    }
    found
  }
}

plain <- answer()
list(
  classical = case(plain, "panel", "y ~ x + kind | worker", se = "classical"),
  default = case(answer(default = "worker"), "panel", "y ~ x + d | worker + year"),
  few_levels = case(plain, "panel", "y ~ x * d | year + firm", se = "classical"),
  robust = case(plain, "panel", "y ~ x + d | worker + firm + year", se = "hc1", weights = "w"),
  nested = case(plain, "panel", "y ~ x + d | worker + year", cluster = "region"),
  not_nested = case(plain, "panel", "y ~ x + d | worker + year", cluster = "firm", weights = "w"),
  absorbed = case(plain, "panel", "y ~ x + born + d | worker", cluster = "worker"),
  crossed = case(answer("y ~ x + d | worker + region^year"), "panel", "y ~ x + d | worker + region:year", cluster = "region"),
  two_ways = case(plain, "panel", "y ~ x + d | worker + year", cluster = c("worker", "year")),
  two_ways_plain = case(plain, "panel", "y ~ x + d + kind", cluster = c("firm", "worker")),
  two_ways_negative = case(plain, "panel", "y ~ x + d + e + z1 + z2 + z3 + kind", cluster = c("region", "year")),
  three_ways = case(plain, "panel", "y ~ x | firm", cluster = c("firm", "worker", "year")),
  lagged = case(answer("y ~ l(x, 1) + d(z1) | worker"), "panel", "y ~ lag(x, 1) + diff(z1) | worker", cluster = "worker", panel = c("worker", "year")),
  poisson = case(answer(default = "worker"), "panel", "visits ~ x + kind + offset(log(w)) | worker + year", family = "poisson"),
  poisson_classical = case(plain, "panel", "visits ~ x + born | worker", family = "poisson", se = "classical"),
  poisson_robust = case(plain, "panel", "visits ~ x + d | worker + firm + year", family = "poisson", se = "hc1", weights = "w"),
  poisson_two_ways = case(plain, "panel", "visits ~ x | worker + year", family = "poisson", cluster = c("worker", "firm")),
  poisson_two_ways_plain = case(plain, "panel", "visits ~ x + d", family = "poisson", cluster = c("worker", "firm")),
  iv = case(plain, "panel", "y ~ x + kind | d ~ z1 + z2"),
  iv_alone = case(plain, "panel", "y ~ 1 | d ~ z1", se = "hc1"),
  iv_weighted = case(plain, "panel", "y ~ x | d ~ z1 + z2", weights = "w", cluster = "firm"),
  iv_two_terms = case(plain, "panel", "y ~ x | d + e ~ z1 + z2 + z3"),
  iv_effects = case(plain, "panel", "y ~ x | worker + year | d ~ z1 + z2", se = "classical"),
  iv_effects_default = case(answer(default = "worker"), "panel", "y ~ x | worker + year | d + e ~ z1 + z2 + z3"),
  iv_two_ways = case(plain, "panel", "y ~ x | worker | d ~ z1", cluster = c("worker", "firm"))
)

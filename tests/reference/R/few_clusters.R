# clubSandwich takes fixed effects as dummies. Under weights, a GLM's included, many adjustments are
# unbiased and it takes another than ours, so it is given rows already multiplied by their roots.
whitened <- function(fit) {
  is_glm <- inherits(fit, "glm")
  roots <- sqrt(if (is.null(fit$weights)) 1 else fit$weights)
  y <- roots * (fit$residuals + if (is_glm) fit$linear.predictors else fitted(fit))
  lm(y ~ 0 + ., data.frame(y, roots * model.matrix(fit)))
}

corrected <- function(terms, dummies = ~.) {
  function(formula, data, cluster, weights = NULL, family = NULL) {
    plain <- update(as.formula(sub("\\|.*", "", deparse(formula))), dummies)
    fit <- whitened(fit_linear(plain, data, family, weights))
    covariance <- clubSandwich::vcovCR(fit, data[[cluster]], "CR2")
    each <- clubSandwich::conf_int(fit, covariance, coefs = terms, p_values = TRUE)
    joint <- clubSandwich::Wald_test(fit, clubSandwich::constrain_zero(terms), covariance)
    list(
      each = labelled(terms, p_value = each$p_val, conf_low = each$CI_L, conf_high = each$CI_U),
      joint = joint$p_val
    )
  }
}

slopes <- c("x", "d", "z1")

list(
  seven = case(corrected(slopes), "panel", "y ~ x + d + z1 + kind", cluster = "region"),
  uneven = case(corrected(c("born", "x")), "panel", "y ~ born + x", cluster = "firm"),
  weighted = case(corrected(slopes), "panel", "y ~ x + d + z1", cluster = "region", weights = "w"),
  nested = case(corrected(slopes, ~ . + factor(region)), "panel", "y ~ x + d + z1 | region", cluster = "region"),
  crossed = case(
    corrected(slopes, ~ . + factor(region) + factor(year)), "panel", "y ~ x + d + z1 | region + year",
    cluster = "region"
  ),
  counts = case(corrected(slopes), "panel", "visits ~ x + d + z1", cluster = "region", family = "poisson"),
  logit = case(corrected(c("fin", "age")), "recidivism", "arrest ~ fin + age", cluster = "prio", family = "logit")
)

# A model of survival's rotterdam, validated on its gbsg: rms::val.prob, coxph, and pseudo-values.

Surv <- survival::Surv
ns <- splines::ns

cohorts <- function() {
  a <- survival::rotterdam[survival::rotterdam$nodes > 0, ]
  a$status <- pmax(a$recur, a$death)
  a$rfstime <- ifelse(a$recur == 1, a$rtime, a$dtime)
  list(train = a, test = survival::gbsg)
}
stored <- function(formula, settings, ...) list(formula = formula, settings = settings, scores = c(...))
with_error <- function(name, value, error) setNames(list(unname(value), unname(error)), paste0(name, c("", "_se")))
last_coefficient <- function(name, fit, covariance = vcov(fit)) {
  with_error(name, tail(coef(fit), 1), sqrt(tail(diag(covariance), 1)))
}

by_glm <- function(formula, family) {
  data <- cohorts()
  fit <- fit_linear(as.formula(formula), data$train, family)
  rows <- data.frame(y = eval(as.formula(formula)[[2]], data$test), lp = predict(fit, data$test))
  scores <- c(
    last_coefficient("calibration_slope", fit_linear(y ~ lp, rows, family)),
    last_coefficient("calibration_intercept", fit_linear(y ~ offset(lp), rows, family))
  )
  if (family == "logit") {
    checked <- rms::val.prob(logit = rows$lp, y = rows$y, pl = FALSE)
    scores$mse <- checked[["Brier"]]
    scores$auc <- survival::concordance(y ~ lp, rows)$concordance
    stopifnot(abs(checked[["Slope"]] - scores$calibration_slope) < 1e-4)
  }
  stored(formula, list(family = family), scores)
}

# Least squares through the complementary log-log link. The sandwich has the full Hessian, and
# the jackknife's n / (n - 1).
by_pseudo_values <- function(name, formula, rows) {
  fit <- NULL
  for (restart in 1:15) {
    start <- if (is.null(fit)) c(0, 1)[seq_len(ncol(model.matrix(formula, rows)))] else coef(fit)
    fit <- glm(formula, gaussian(make.link("cloglog")), rows, start = start, mustart = rep(0.5, nrow(rows)), epsilon = 1e-14)
  }
  x <- model.matrix(fit)
  loss <- deriv3(~ (y - 1 + exp(-exp(eta)))^2 / 2, "eta", c("y", "eta"))(rows$pseudo, fit$linear.predictors)
  bread <- solve(crossprod(x, x * drop(attr(loss, "hessian"))))
  scores <- x * drop(attr(loss, "gradient"))
  last_coefficient(name, fit, bread %*% crossprod(scores) %*% bread * nrow(rows) / (nrow(rows) - 1))
}

by_cox <- function(formula, time) {
  data <- cohorts()
  fit <- do.call(survival::coxph, list(as.formula(formula), data$train, model = TRUE))
  rows <- data$test
  risk <- 1 - drop(summary(survival::survfit(fit, rows, se.fit = FALSE), time)$surv)
  rows$lp <- log(-log(1 - risk))
  curve <- do.call(survival::survfit, list(Surv(rfstime, status) ~ 1, data = rows, model = TRUE))
  rows$pseudo <- drop(1 - survival::pseudo(curve, time))
  ranking <- survival::concordance(Surv(rfstime, status) ~ lp, rows, reverse = TRUE, ymax = time)
  slope <- survival::coxph(Surv(pmin(rfstime, time), status * (rfstime <= time)) ~ lp, rows)
  weights <- drop(do.call(survival::rttright, list(Surv(rfstime, status) ~ 1, data = rows, times = time)))
  brier <- weighted.mean(((rows$rfstime <= time) - risk)^2, weights)
  stored(formula, list(time = time), list(observed = 1 - summary(curve, time)$surv, predicted = mean(risk), mse = brier),
    with_error("concordance", ranking$concordance, sqrt(ranking$var)),
    last_coefficient("calibration_slope", slope),
    by_pseudo_values("calibration_intercept", pseudo ~ offset(lp), rows))
}

# A made-up rule for the risk of a plasma cell malignancy, beside death.
by_competing <- function(time) {
  rows <- survival::mgus2[!is.na(survival::mgus2$mspike), ]
  rows$months <- ifelse(rows$pstat == 1, rows$ptime, rows$futime)
  rows$cause <- factor(ifelse(rows$pstat == 1, 1, 2 * rows$death))
  rows$lp <- -3.5 + 0.5 * rows$mspike
  curve <- do.call(survival::survfit, list(Surv(months, cause) ~ 1, data = rows, model = TRUE))
  rows$pseudo <- drop(survival::pseudo(curve, time))[, 2]
  stored("Surv(months, cause)", list(time = time), list(observed = unname(summary(curve, time)$pstate[, 2])),
    by_pseudo_values("calibration_slope", pseudo ~ lp, rows),
    by_pseudo_values("calibration_intercept", pseudo ~ offset(lp), rows))
}

list(
  logit = by_glm("status ~ ns(age, 3) + log(nodes) + hormon", "logit"),
  linear = by_glm("log1p(pgr) ~ age + log1p(er)", "gaussian"),
  cox = by_cox("Surv(rfstime, status) ~ ns(age, 3) + log(nodes) + log1p(pgr) + hormon", 1826.25),
  competing = by_competing(120.5)
)

# svyglm and svycoxph, by linearisation and from replicate weights.

options(survey.lonely.psu = "adjust")
suppressMessages(library(survival))

design_of <- function(data, weights = NULL, strata = NULL, psu = NULL, fpc = NULL, domain = NULL) {
  named <- function(name) if (length(name)) reformulate(name)
  design <- survey::svydesign(
    if (length(psu)) named(psu) else ~1,
    strata = named(strata), weights = named(weights), fpc = named(fpc), data = data, nest = TRUE
  )
  if (length(domain)) design[which(eval(str2lang(domain), data)), ] else design
}

model_answer <- function(formula, design, family) {
  if (family == "cox" && inherits(design, "svyrep.design")) { # where svycoxph fails
    fit <- survey::withReplicates(design, function(w, data) coef(do.call(coxph, list(formula, data, w))))
    return(list(table = labelled(names(coef(fit)), estimate = coef(fit), std_error = survey::SE(fit))))
  }
  if (family == "cox") {
    fit <- do.call(survey::svycoxph, list(formula, design))
    df <- fit$degf.resid
  } else {
    link <- switch(family, gaussian = gaussian(), poisson = quasipoisson(), quasibinomial(family))
    fit <- do.call(survey::svyglm, list(formula, design, family = link, epsilon = 1e-14, maxit = 100))
    df <- fit$df.residual
  }
  errors <- sqrt(diag(vcov(fit)))
  test <- survey::regTermTest(fit, ~work, df = df)
  list(
    table = labelled(names(coef(fit)),
      estimate = coef(fit), std_error = errors, p_value = 2 * pt(-abs(coef(fit) / errors), df),
      conf_high = coef(fit) + qt(0.975, df) * errors
    ),
    test = list(statistic = c(test$Ftest), p_value = c(test$p))
  )
}

# The mean of the left side and the shares of work, in all and by sex, and the tests between sexes.
summary_answer <- function(formula, design, family) {
  figures <- function(what, design) {
    means <- survey::svymean(what, design, na.rm = TRUE, deff = TRUE)
    list(mean = I(unname(coef(means))), error = I(c(unname(survey::SE(means)))), effect = I(c(unname(survey::deff(means)))))
  }
  designs <- list(design, subset(design, sex == "f"), subset(design, sex == "m"))
  list(
    income = lapply(designs, figures, what = ~income), work = lapply(designs, figures, what = ~work),
    p_values = unname(c(
      survey::svyttest(formula, design)$p.value, survey::svychisq(~ sex + work, design)$p.value
    ))
  )
}
summarised <- function(formula, data, ...) summary_answer(formula, design_of(data, ...))

# survfit's influence of each row, under the design. svykm's own errors are those of another
# estimator, the exponential of Nelson and Aalen's.
curve_answer <- function(formula, design, family) {
  data <- design$variables
  data$w <- weights(design, "sampling")
  data$id <- seq_len(nrow(data))
  times <- c(3, 8, 14)
  fit_to <- function(w, group) {
    do.call(survfit, list(update(formula, . ~ 1), data, w * (data$sex == group), id = data$id, influence = TRUE))
  }
  at <- function(fit) findInterval(times, fit$time)
  widths <- function(fit) diff(pmin(c(fit$time, 12), 12))
  figures <- function(w, data) {
    unlist(lapply(c("f", "m"), function(group) {
      fit <- fit_to(w, group)
      c(fit$surv[at(fit)], fit$time[1] + sum(widths(fit) * fit$surv))
    }))
  }
  if (inherits(design, "svyrep.design")) {
    covariance <- vcov(survey::withReplicates(design, figures))
  } else {
    influence <- lapply(c("f", "m"), function(group) {
      fit <- fit_to(data$w, group)
      cbind(fit$influence.surv[, at(fit)], fit$influence.surv %*% widths(fit))
    })
    covariance <- vcov(survey::svytotal(do.call(cbind, influence) / data$w, design))
  }
  null <- do.call(coxph, list(formula, data, data$w, ties = "breslow", iter.max = 0))
  score <- survey::svytotal(as.matrix(residuals(null, "score")), design)
  gap <- c(0, 0, 0, -1, 0, 0, 0, 1)
  list(
    curves = figures(data$w), errors = unname(sqrt(diag(covariance))),
    gap_error = sqrt(c(gap %*% covariance %*% gap)), chi2 = c(coef(score)^2 / vcov(score))
  )
}
followed <- function(formula, data, ...) curve_answer(formula, design_of(data, ...))

linearised <- function(formula, data, family, ...) {
  model_answer(formula, design_of(data, ...), family)
}

# R's own replicates of the design, whose factors are stored by village.
replicated <- function(formula, data, family, type, domain = NULL, answer = model_answer) {
  data$pair <- (by_first_appearance(paste(data$region, data$village))) %/% 2
  data$unit <- paste(data$region, data$village)
  data$merged <- sub("r6", "r5", data$region)
  strata <- switch(type, JK1 = NULL, JKn = "merged", "pair")
  how <- switch(type, bootstrap = list("subbootstrap", replicates = 20), Fay = list(type, fay.rho = 0.3), list(type))
  made <- withr::with_seed(1, do.call(survey::as.svrepdesign, c(list(design_of(data, "weight", strata, "unit")), how)))
  factors <- as.matrix(weights(made, "replication"))
  design <- if (type == "bootstrap") {
    survey::svrepdesign(data = data, repweights = factors * data$weight, weights = ~weight, type = type)
  } else {
    made
  }
  if (length(domain)) design <- design[which(eval(str2lang(domain), data)), ]
  c(answer(formula, design, family), list(factors = unname(factors[!duplicated(data$unit), ])))
}

full <- function(answer, formula, ...) {
  case(answer, "households", formula, weights = "weight", strata = "region", psu = "village", ...)
}
income <- "log(income) ~ age + sex + work"
insured <- "insured ~ age + sex + work"
moving <- "Surv(months, moved) ~ age + sex + work"

list(
  linear = full(linearised, income, family = "gaussian"),
  corrected = full(linearised, income, family = "gaussian", fpc = "villages"),
  domain = full(linearised, income, family = "gaussian", fpc = "villages", domain = "age > 60"),
  logit = full(linearised, insured, family = "logit", domain = "age > 30 & income > 5"),
  probit = full(linearised, insured, family = "probit"),
  poisson = full(linearised, "visits ~ age + sex + work", family = "poisson"),
  cox = full(linearised, moving, family = "cox", fpc = "villages"),
  weights_alone = case(linearised, "households", income, family = "gaussian", weights = "weight"),
  strata_alone = case(linearised, "households", insured, family = "logit", weights = "weight", strata = "region"),
  weights_from_fpc = case(linearised, "households", income,
    family = "gaussian", strata = "region", psu = "village", fpc = "villages"
  ),
  means = full(summarised, "income ~ sex", fpc = "villages", domain = "age > 30"),
  replicated_means = case(
    function(...) replicated(..., answer = summary_answer), "households", "income ~ sex", type = "Fay"
  ),
  curves = full(followed, "Surv(months, moved) ~ sex", fpc = "villages", domain = "age > 30"),
  late_entries = full(followed, "Surv(I(months / 3 - 1), months, moved) ~ sex"),
  replicated_curves = case(
    function(...) replicated(..., answer = curve_answer), "households", "Surv(months, moved) ~ sex", type = "JK1"
  ),
  jackknife = case(replicated, "households", income, family = "gaussian", type = "JK1"),
  stratified_jackknife = case(replicated, "households", insured, family = "logit", type = "JKn"),
  brr = case(replicated, "households", "visits ~ age + work", family = "poisson", type = "BRR"),
  fay = case(replicated, "households", moving, family = "cox", type = "Fay"),
  bootstrap = case(replicated, "households", income, family = "gaussian", type = "bootstrap", domain = "age > 30")
)

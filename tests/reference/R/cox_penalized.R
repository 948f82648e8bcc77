# glmnet's Cox paths and their cross-validation; row i is in fold i mod 5.

glmnet::glmnet.control(fdev = 0, devmax = 1)

answer <- function(formula, data, family, l1_ratio, ties, weights = NULL) {
  x <- design_columns(update(formula, NULL ~ . - strata(wexp)), data)
  y <- survival::Surv(data$week, data$arrest)
  if ("wexp" %in% setdiff(all.vars(formula), colnames(x))) y <- glmnet::stratifySurv(y, data$wexp)
  problem <- list(
    x = x, y = y, alpha = l1_ratio, family = family, cox.ties = ties,
    weights = if (length(weights)) data[[weights]], control = list(thresh = 1e-18, maxit = 1e7)
  )
  lam <- c(0.08, 0.04, 0.02, 0.008, 0.002) / max(l1_ratio, 0.1)
  fold <- seq_len(nrow(x)) %% 5
  tuned <- do.call(glmnet::cv.glmnet, c(problem, list(lambda = lam, foldid = fold + 1)))
  # cv.glmnet scores folds by Breslow's rule whatever it fits by, so coxph scores them for Efron's.
  w <- if (length(weights)) data[[weights]] else rep(1, nrow(x))
  deviance <- function(eta, rows) {
    -2 * survival::coxph(y[rows] ~ offset(eta[rows]), weights = w[rows], ties = "efron")$loglik
  }
  by_fold <- function(k) {
    rows <- fold != k
    own <- modifyList(problem, list(x = x[rows, ], y = y[rows], weights = w[rows], lambda = lam))
    etas <- predict(do.call(glmnet::glmnet, own), x)
    apply(etas, 2, function(eta) deviance(eta, fold >= 0) - deviance(eta, rows))
  }
  cv_mean <- if (ties == "efron") unname(rowSums(sapply(0:4, by_fold))) / sum(w) else tuned$cvm
  list(
    lam = lam, n = nrow(x), terms = colnames(x), coefficients = t(as.matrix(coef(tuned$glmnet.fit))),
    cv_mean = cv_mean, lam_min = lam[which.min(cv_mean)]
  )
}

plain <- "Surv(week, arrest) ~ fin + age + race + mar + paro + prio"

list(
  lasso = case(answer, "recidivism", plain, family = "cox", l1_ratio = 1, ties = "efron"),
  lasso_breslow = case(answer, "recidivism", plain, family = "cox", l1_ratio = 1, ties = "breslow"),
  ridge = case(answer, "recidivism", plain, family = "cox", l1_ratio = 0, ties = "efron"),
  net_weighted = case(answer, "recidivism", sub(" + age", "", plain, fixed = TRUE), family = "cox", l1_ratio = 0.4, ties = "efron", weights = "age"),
  lasso_strata = case(answer, "recidivism", paste(plain, "+ strata(wexp)"), family = "cox", l1_ratio = 1, ties = "breslow")
)

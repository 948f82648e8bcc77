# glmnet's paths and their cross-validation; row i is in fold i mod 5.
# Given a family as an object, glmnet leaves the response unscaled, so its penalty is ours.

glmnet::glmnet.control(epsnr = 1e-14, mxitnr = 200, fdev = 0, devmax = 1)

answer <- function(formula, data, family, l1_ratio, weights = NULL) {
  frame <- model.frame(formula, data)
  x <- design_columns(formula, data)
  y <- model.response(frame)
  if (is.factor(y) && nlevels(y) == 2) y <- as.integer(y) - 1
  problem <- list(
    x = x, y = y, alpha = l1_ratio, offset = model.offset(frame),
    family = if (family == "multinomial") family else glm_family(family),
    weights = if (length(weights)) data[rownames(x), weights],
    control = list(thresh = 1e-18, maxit = 1e7)
  )
  lam_max <- do.call(glmnet::glmnet, c(problem, nlambda = 3, lambda.min.ratio = 0.5))$lambda[1]
  lam <- signif(lam_max * c(0.8, 0.4, 0.15, 0.05, 0.02, 0.004), 3)
  fold <- seq_len(nrow(x)) %% 5
  tuned <- do.call(glmnet::cv.glmnet, c(problem, list(lambda = lam, foldid = fold + 1, type.measure = "deviance")))
  path <- coef(tuned$glmnet.fit)
  if (family == "multinomial") path <- do.call(rbind, path)
  list(
    lam_max = lam_max, lam = lam, n = nrow(x),
    terms = c("(Intercept)", colnames(x)), spread = apply(x, 2, sd), coefficients = t(as.matrix(path)),
    cv = list(cv_mean = tuned$cvm, cv_se = tuned$cvsd),
    lam_min = tuned$lambda.min, lam_1se = tuned$lambda.1se
  )
}

career <- "log(Salary) ~ Hits + Runs + Walks + Years + CAtBat + CHits + CRBI + Errors + Division"
on_workers <- function(response) paste(response, "~ skill + tenure + weight + sex + region")

list(
  gaussian_lasso = case(answer, "prostate", "lcavol ~ .", family = "gaussian", l1_ratio = 1),
  gaussian_collinear = case(answer, "hitters", career, family = "gaussian", l1_ratio = 1),
  gaussian_net = case(answer, "hitters", career, family = "gaussian", l1_ratio = 0.3),
  gaussian_weighted = case(answer, "workers", on_workers("pay"), family = "gaussian", l1_ratio = 0.7, weights = "months"),
  logit_lasso = case(answer, "workers", on_workers("promoted"), family = "logit", l1_ratio = 1),
  logit_net = case(answer, "prostate", "svi ~ lpsa + lcp + lcavol + age + lbph", family = "logit", l1_ratio = 0.3),
  probit_lasso = case(answer, "recidivism", "arrest ~ fin + age + prio + mar + paro", family = "probit", l1_ratio = 1),
  probit_net = case(answer, "workers", on_workers("promoted"), family = "probit", l1_ratio = 0.6),
  poisson_lasso = case(answer, "workers", paste(on_workers("absences"), "+ offset(log(months))"), family = "poisson", l1_ratio = 1),
  poisson_net = case(answer, "hitters", "HmRun ~ AtBat + Walks + Years + Assists + League", family = "poisson", l1_ratio = 0.4),
  multinomial_net = case(answer, "workers", on_workers("transport"), family = "multinomial", l1_ratio = 0.6)
)

# MASS::lm.ridge, whose penalty is n times ours, and leave-one-out errors by refitting n times.

answer <- function(formula, data, lam) {
  x <- design_columns(formula, data)
  y <- model.response(model.frame(formula, data))
  n <- nrow(x)
  fit <- MASS::lm.ridge(y ~ x, lambda = n * lam)
  z <- cbind(1, scale(x, scale = fit$scales))
  solved <- function(z, y, lam) solve(crossprod(z) + diag(c(0, rep(n * lam, ncol(x)))), crossprod(z, y))
  left_out <- function(i, lam) y[i] - z[i, ] %*% solved(z[-i, ], y[-i], lam)
  list(
    terms = c("(Intercept)", colnames(x)), coefficients = coef(fit),
    path = list(
      df = sapply(lam, function(lam) sum(diag(solved(z, z, lam))) - 1),
      cv_mean = sapply(lam, function(lam) mean(sapply(seq_len(n), left_out, lam)^2))
    )
  )
}

lam <- c(30, 2, 0.1, 0.004, 1e-5)

list(
  every_column = case(answer, "prostate", "lcavol ~ .", lam = lam),
  collinear = case(answer, "hitters", "log(Salary) ~ Years + CAtBat + CHits + CRuns + CRBI + Division", lam = lam),
  aliased = case(answer, "workers", "pay ~ region + rent + skill + commute", lam = lam)
)

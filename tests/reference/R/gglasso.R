# gglasso, on columns that are made orthonormal within each term.

answer <- function(formula, data, family, lam) {
  frame <- model.frame(formula, data)
  columns <- model.matrix(formula, frame)
  term <- attr(columns, "assign")[-1]
  centred <- scale(columns[, -1], scale = FALSE)
  x <- do.call(cbind, lapply(unique(term), function(t) qr.Q(qr(centred[, term == t])) * sqrt(nrow(frame))))
  y <- model.response(frame)
  is_logit <- family == "logit"
  fit <- gglasso::gglasso(x, if (is_logit) 2 * y - 1 else y, term, loss = if (is_logit) "logit" else "ls",
                          lambda = lam, eps = 1e-18)
  eta <- drop(x %*% fit$beta) + fit$b0
  loss <- if (is_logit) -mean(plogis((2 * y - 1) * eta, log.p = TRUE)) else mean((y - eta)^2) / 2
  sizes <- sqrt(tapply(fit$beta^2, term, sum) * tabulate(term))
  list(objective = loss + lam * sum(sizes), eta = unname(eta[1:20]), is_used = unname(sizes > 0))
}

list(
  numbers = case(answer, "wage", "logwage ~ education + race + maritl + jobclass + poly(age, 3) + year",
                 family = "gaussian", lam = 0.012),
  classes = case(answer, "prostate", "svi ~ poly(lcp, 2) + poly(age, 3) + lpsa + factor(gleason)",
                 family = "logit", lam = 0.03)
)

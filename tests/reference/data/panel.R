# An unbalanced panel of workers who change firm. It has singletons, one of which leaves another
# behind, and workers whose counts are all zero. `d` and `e` are endogenous; `faint` is weak.
table <- expand.grid(year = 1:6, worker = 1:70)
table <- table[runif(nrow(table)) < 0.8 & (table$worker > 4 | table$year == 2), ]
n <- nrow(table)
table$firm <- ifelse(runif(n) < 0.3, sample(12, n, TRUE), table$worker %% 12 + 1)
table$firm[c(1, 10)] <- 13
ability <- rnorm(70)[table$worker]
shock <- rnorm(n)
within(table, {
  region <- worker %% 7
  born <- round(rnorm(70), 2)[worker]
  kind <- sample(c("a", "b", "c"), n, TRUE)
  w <- round(runif(n, 0.5, 3), 2)
  x <- round(rnorm(n) + ability / 2 + year / 5, 3)
  z1 <- round(rnorm(n), 3)
  z2 <- round(rnorm(n) + x / 3, 3)
  z3 <- round(rnorm(n), 3)
  d <- round(z1 + z2 / 2 + shock + ability + rnorm(n), 3)
  e <- round(z3 - z2 + shock / 2 + rnorm(n), 3)
  faint <- round(z1 / 12 + rnorm(n), 3)
  y <- round(x + d / 2 + (kind == "b") + ability + firm / 6 + shock * (1 + abs(x) / 2), 3)
  visits <- rpois(n, w * exp(x / 3 + ability - 1 + rnorm(n) / 3))
})

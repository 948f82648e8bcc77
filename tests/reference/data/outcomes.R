# One table with a response of each family, some of them overdispersed.
n <- 240
x <- round(rnorm(n), 2)
z <- round(runif(n, 1, 5), 2)
g <- sample(c("a", "b", "c"), n, TRUE)
eta <- 0.6 * x - 0.2 * z + 0.5 * (g == "b")
trials <- sample(2:25, n, TRUE)
months <- sample(1:6, n, TRUE)
data.frame(
  x, z, g, trials, months,
  site = sample(20, n, TRUE), weight = sample(1:4, n, TRUE),
  cured = rbinom(n, trials, plogis(eta)),
  sold = rbinom(n, trials, plogis(eta + rnorm(n))),
  visits = rnbinom(n, size = 1.5, mu = months * exp(eta)),
  cost = round(rgamma(n, 2, scale = 50 * exp(eta)), 2),
  rating = cut(eta + rlogis(n), c(-Inf, -1.5, 0, 1, Inf), labels = FALSE)
)

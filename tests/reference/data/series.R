# Five years of months, out of order, with correlated shocks and a few gaps in z.
n <- 60
persistent <- function() as.numeric(arima.sim(list(ar = 0.6), n))
x <- persistent()
table <- data.frame(
  month = seq_len(n), season = rep(c("a", "b", "c"), length.out = n), x = round(x, 3),
  z = replace(round(rnorm(n), 3), c(7, 8, 30), NA), w = sample(1:4, n, TRUE),
  y = round(x / 2 + persistent(), 3), cases = rpois(n, exp(1 + x / 4 + persistent() / 4))
)
table[sample(n), ]

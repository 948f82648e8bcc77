# A balanced panel whose units adopt a policy in 2003, 2005, 2006 or never, by their state. Trends
# follow `size`, which also makes adoption likelier; `x` changes over time.
n <- 120
state <- rep(1:30, length.out = n)
size <- round(rnorm(n) + state %% 5 / 5, 2)
start <- c(0, 0, 2005, 2003, 2006)[state %% 5 + 1]
table <- expand.grid(unit = 1:n, year = 2001:2007)
within(table, {
  kind <- sample(c("a", "b"), n, TRUE)[unit]
  w <- round(runif(n, 0.5, 3), 2)[unit]
  x <- round(rnorm(nrow(table)), 2)
  state <- state[unit]
  size <- size[unit]
  start <- start[unit]
  late <- ifelse(start == 0, 2007, start)
  d <- as.integer(start > 0 & year >= start)
  all <- as.integer(year >= late)
  y <- round(rnorm(n)[unit] + size * (year - 2000) / 4 + d * (1 + year - start) + x / 2 + rnorm(nrow(table)), 3)
})

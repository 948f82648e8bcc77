# Columns whose powers are nearly dependent.

step <- 0:40
sextic <- rowSums(outer(step, 0:6, "^"))

data.frame(
  step, x = 3 + step / 8 + 0.01, year = 1985 + step, load = 125000 * (step + 1),
  wave = round(sin(step / 6) + rnorm(41, sd = 0.02), 4),
  close = sextic + sample(-1:1, 41, replace = TRUE),
  far = sextic + round(rnorm(41, sd = 1e8))
)

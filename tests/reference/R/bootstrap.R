# boot, run 25 times: the mean of each figure, and its Monte Carlo spread from run to run.

statistics <- list(
  mean = function(x) mean(x), median = function(x) median(x), std = function(x) sd(x),
  correlation = function(x) cor(x)[1, 2]
)

answer <- function(formula, data, statistic, method, level) {
  x <- as.matrix(model.frame(formula, data))
  on_rows <- function(x, rows) statistics[[statistic]](x[rows, ])
  influence <- boot::empinf(data = x, statistic = on_rows, type = "jack", stype = "i")
  runs <- replicate(25, {
    draws <- boot::boot(x, on_rows, R = 2000)
    bounds <- boot::boot.ci(draws, level, if (method == "bca") "bca" else "perc", L = influence)[[4]]
    c(std_error = sd(draws$t), conf_low = bounds[4], conf_high = bounds[5])
  })
  list(
    columns = I(colnames(x)), estimate = statistics[[statistic]](x),
    mean = as.list(rowMeans(runs)), spread = as.list(apply(runs, 1, sd))
  )
}

list(
  skewed_mean = case(answer, "prostate", "~ pgg45", statistic = "mean", method = "bca", level = 0.95),
  median = case(answer, "workers", "~ pay", statistic = "median", method = "percentile", level = 0.9),
  skewed_spread = case(answer, "hitters", "~ CHmRun", statistic = "std", method = "bca", level = 0.9),
  correlation = case(answer, "prostate", "~ lcavol + lpsa", statistic = "correlation", method = "percentile", level = 0.95)
)

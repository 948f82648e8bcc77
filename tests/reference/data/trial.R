# Times to an event, in days and in heavily tied months, with clusters, weights and gaps.
n <- 300
table <- data.frame(
  x = round(rnorm(n), 3), z = round(rexp(n), 3), g = sample(c("a", "b", "c"), n, replace = TRUE),
  ward = sample(c("east", "north", "west"), n, replace = TRUE), site = sample(25, n, replace = TRUE),
  weight = round(runif(n, 0.3, 3), 2), size = sample(3, n, replace = TRUE)
)
hazard <- exp(0.6 * table$x - 0.3 * table$z + 0.5 * (table$g == "b") + rnorm(25, sd = 0.3)[table$site])
failure <- rweibull(n, ifelse(table$ward == "east", 1.6, 1), 300 / hazard)
end <- runif(n, 0, 900)
table$days <- round(pmin(failure, end), 3)
table$months <- floor(table$days / 90)
table$dead <- as.integer(failure <= end)
table$status <- table$dead + 1
table$outcome <- ifelse(table$dead == 1, "dead", "alive")
table$z[c(7, 90, 211)] <- NA
table

# People with three causes of failure, a late entry, and up to three spells whose dose changes.
people <- 250
spells <- sample(3, people, replace = TRUE)
id <- rep(seq_len(people), spells)
n <- length(id)
table <- data.frame(
  id = id, x = round(rnorm(people), 3)[id], g = sample(c("a", "b", "c"), people, replace = TRUE)[id],
  ward = sample(c("east", "west"), people, replace = TRUE)[id], dose = round(rexp(n), 3),
  weight = round(runif(n, 0.3, 3), 2)
)
rates <- cbind(0.5, exp(0.5 * table$x - 0.3 * table$dose), 0.6 * exp(0.7 * (table$g == "b")), 0.2)
table$days <- round(300 * rexp(n, rowSums(rates)), 3) + 0.001
table$weeks <- ceiling(table$days / 14)
table$cause <- apply(rates, 1, function(rate) sample(0:3, 1, prob = rate))
table$outcome <- c("alive", "relapse", "death", "transplant")[table$cause + 1]
table$event <- as.integer(table$cause == 1)
table$stop <- ave(table$weeks, id, FUN = cumsum) + sample(0:8, people, replace = TRUE)[id]
table$start <- table$stop - table$weeks
table$entry <- round(runif(n, 0, 200) * rbinom(n, 1, 0.8), 3)
table$exit <- round(table$entry + table$days, 3)
table$set <- sample(60, n, replace = TRUE)
table

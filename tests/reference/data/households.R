# People in a stratified sample of villages, which are numbered anew in each region. Region r6 has
# one village, and no village but one of r5 has anybody over 60.
sizes <- c(r1 = 4, r2 = 3, r3 = 5, r4 = 2, r5 = 3, r6 = 1)
region <- rep(rep(names(sizes), sizes), each = 14)
village <- rep(sequence(sizes), each = 14)
n <- length(region)
shared <- rep(rnorm(sum(sizes)), each = 14)
age <- sample(18:80, n, TRUE)
age <- ifelse(region == "r5" & village > 1, pmin(age, 60), age)
sex <- sample(c("f", "m"), n, TRUE)
work <- sample(c("farm", "none", "trade"), n, TRUE)
eta <- 0.02 * (age - 45) + 0.4 * (sex == "m") + 0.5 * (work == "trade") + 0.5 * shared
ended <- rexp(n, exp(eta) / 10)
data.frame(
  region, village, villages = c(r1 = 12, r2 = 40, r3 = 6, r4 = 9, r5 = 30, r6 = 5)[region],
  weight = round(runif(n, 20, 200) * exp(0.3 * shared)), age, sex, work,
  income = replace(round(exp(2 + eta + rnorm(n, 0, 0.5)), 2), sample(n, 20), NA),
  insured = rbinom(n, 1, plogis(eta)), visits = rpois(n, exp(eta)),
  months = ceiling(pmin(ended, 15)), moved = as.integer(ended < 15)
)

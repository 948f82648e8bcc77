# Invented workers in 40 firms of unequal sizes, with a response for each family.

n <- 400
firm <- sample(40, n, replace = TRUE, prob = sqrt(1:40))
region <- sample(c("east", "north", "south", "west"), n, replace = TRUE)
sex <- sample(c("f", "m"), n, replace = TRUE)
skill <- round(rnorm(n), 3)
tenure <- round(rgamma(n, 4) + 0.4 * pmax(skill, 0), 3)
months <- sample(3:12, n, replace = TRUE)
weight <- sample(4, n, replace = TRUE)
trained <- rbinom(n, 1, plogis(0.4 * skill))
premium <- c(east = 0, north = 0.7, south = -0.5, west = 0.2)[region]
signal <- 0.8 * skill + 0.2 * (tenure - 4) + premium + 0.3 * (sex == "m") * skill
noise <- rnorm(40, sd = 0.5)[firm] + rnorm(n, sd = 0.6 + tenure / 8)
utility <- cbind(0, 0.9 * skill, 0.3 * (tenure - 4) + premium) - log(matrix(rexp(3 * n), n))

data.frame(
  firm, region, sex, skill, tenure, months, weight, trained,
  rent = c(east = 7, north = 11, south = 5, west = 8)[region],
  commute = replace(round(rexp(n, 1 / 25), 1), sample(n, 15), NA),
  pay = round(10 + signal + trained * (1 + 0.5 * skill) + noise, 3),
  promoted = ifelse(runif(n) < plogis(signal - 0.4), "yes", "no"),
  absences = rpois(n, months * exp(-1 - 0.3 * signal)),
  transport = c("bike", "bus", "car")[max.col(utility)]
)

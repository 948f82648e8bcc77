# mgcv's REML fit on two rows in three, and its mean deviance on the others.

answer <- function(formula, data, family) {
  data <- na.omit(data[all.vars(formula)])
  is_new <- seq_len(nrow(data)) %% 3 == 0
  fit <- mgcv::gam(formula, glm_family(family), data[!is_new, ], method = "REML")
  y <- eval(formula[[2]], data[is_new, ])
  predicted <- as.vector(predict(fit, data[is_new, ], type = "response"))
  if (is.factor(y)) y <- as.integer(y) - 1
  list(rows = positions(rownames(data)), deviance = mean(fit$family$dev.resids(y, predicted, 1)))
}

list(
  wages = case(answer, "wage", "wage ~ s(age) + s(year, k=5) + education", family = "gaussian"),
  salaries = case(answer, "hitters", "log(Salary) ~ s(Years) + s(Hits) + s(CRBI) + s(Walks) + Division", family = "gaussian"),
  antigen = case(answer, "prostate", "lpsa ~ s(lcavol) + s(lweight) + s(age) + svi", family = "gaussian"),
  arrests = case(answer, "recidivism", "arrest ~ s(age) + s(prio) + fin", family = "logit"),
  insurance = case(answer, "wage", "health_ins ~ s(age) + s(wage) + jobclass", family = "probit"),
  home_runs = case(answer, "hitters", "HmRun ~ s(RBI) + s(Hits) + s(Years) + offset(log(AtBat))", family = "poisson")
)

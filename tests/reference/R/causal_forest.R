# grf's doubly robust average effect, over 8 forests: the mean and the spread from run to run.

answer <- function(formula, data, treatment) {
  x <- design_columns(formula, data)
  runs <- replicate(8, {
    forest <- grf::causal_forest(x, data[[formula[[2]]]], data[[treatment]], num.trees = 500, num.threads = 1)
    setNames(grf::average_treatment_effect(forest), c("estimate", "std_error"))
  })
  list(mean = as.list(rowMeans(runs)), spread = as.list(apply(runs, 1, sd)))
}

list(
  randomised = case(answer, "recidivism", "arrest ~ age + prio + wexp + mar", treatment = "fin"),
  confounded = case(answer, "workers", "pay ~ skill + tenure + rent", treatment = "trained")
)

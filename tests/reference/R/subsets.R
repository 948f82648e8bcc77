# leaps: the best model of each size.

answer <- function(formula, data, search) {
  method <- if (search == "exact") "exhaustive" else search
  found <- summary(leaps::regsubsets(formula, data, nvmax = 20, method = method))
  chosen <- found$which[, -1]
  list(
    terms = lapply(seq_len(nrow(chosen)), function(size) I(colnames(chosen)[chosen[size, ]])),
    table = labelled(seq_len(nrow(chosen)), rss = found$rss, adj_r2 = found$adjr2, cp = found$cp),
    size_by_bic = which.min(found$bic)
  )
}

career <- "log(Salary) ~ AtBat + Hits + Runs + RBI + Walks + Years + CAtBat + CHits + CHmRun + CRuns + CRBI + CWalks"

list(
  every_column = case(answer, "prostate", "lcavol ~ .", search = "exact"),
  collinear = case(answer, "hitters", career, search = "exact"),
  forward = case(answer, "hitters", career, search = "forward"),
  backward = case(answer, "hitters", career, search = "backward")
)

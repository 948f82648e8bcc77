# kmeans on scaled columns: the best of 500 starts, and the worst that ten starts gave in 100 runs.

answer <- function(formula, data, n_clusters) {
  best_of <- function(starts) kmeans(scale(model.frame(formula, data)), n_clusters, 100, nstart = starts)
  fit <- best_of(500)
  seen <- unique(fit$cluster)
  list(
    labels = by_first_appearance(fit$cluster), sizes = fit$size[seen],
    within_ss = fit$withinss[seen], total_ss = fit$totss,
    worst_of_ten_starts = max(replicate(100, best_of(10)$tot.withinss))
  )
}

list(
  two = case(answer, "prostate", "~ lcavol + lcp + lpsa + pgg45", n_clusters = 2),
  three_incomplete = case(answer, "hitters", "~ Hits + Years + Assists + Salary", n_clusters = 3)
)

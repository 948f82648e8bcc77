# hclust on scaled columns. No two distances are tied, so the order of the rows plays no part.

answer <- function(formula, data, linkage, n_clusters) {
  distances <- dist(scale(model.frame(formula, data)))
  stopifnot(!anyDuplicated(c(distances)))
  power <- if (linkage == "centroid") 2 else 1
  fit <- hclust(distances^power, if (linkage == "ward") "ward.D2" else linkage)
  list(heights = fit$height^(1 / power), labels = by_first_appearance(cutree(fit, n_clusters)))
}

sapply(c("ward", "complete", "average", "single", "centroid"), simplify = FALSE, function(linkage) {
  case(answer, "prostate", "~ lcavol + lweight + lpsa", linkage = linkage, n_clusters = 5)
})

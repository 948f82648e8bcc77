# FactoMineR's HCPC, with its own choice of the number of clusters.

answer <- function(formula, data, n_components) {
  table <- data[all.vars(formula)]
  analysis <- if (any(sapply(table, is.factor))) FactoMineR::FAMD else FactoMineR::PCA
  fit <- FactoMineR::HCPC(analysis(table, ncp = n_components, graph = FALSE), graph = FALSE, iter.max = 100)
  list(labels = by_first_appearance(fit$data.clust[rownames(table), "clust"]))
}

list(
  numbers = case(answer, "prostate", "~ lcavol + lweight + age + lbph + lcp + pgg45 + lpsa", n_components = 5),
  three_axes = case(answer, "hitters", "~ AtBat + Hits + Walks + Years + CAtBat + PutOuts + Assists + Errors", n_components = 3),
  with_factors = case(answer, "hitters", "~ AtBat + Hits + Years + CHits + League + Division", n_components = 4)
)

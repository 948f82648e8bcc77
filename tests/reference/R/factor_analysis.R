# FactoMineR's PCA, MCA and FAMD on three axes, each with its own sign, and its catdes.
# The last five rows are supplementary. The variables of `supplementary` have no gap.

rows_of <- function(table, names) unname(table[names, , drop = FALSE])

answer <- function(formula, data, supplementary = NULL, weights = NULL, standardize = TRUE) {
  active <- all.vars(formula)
  data <- data[complete.cases(data[active]), ]
  table <- data[c(active, supplementary)]
  is_factor <- sapply(table, is.factor)
  for (name in names(table)[is_factor]) levels(table[[name]]) <- paste0(name, "[", levels(table[[name]]), "]")
  is_extra <- names(table) %in% supplementary
  some <- function(flags) if (any(flags)) which(flags)
  later <- nrow(table) - 4:0
  shared <- list(table, ncp = 3, graph = FALSE, ind.sup = later, row.w = if (length(weights)) data[-later, weights])
  extras <- list(quanti.sup = some(is_extra & !is_factor), quali.sup = some(is_extra & is_factor))
  if (!any(is_factor[active])) {
    fit <- do.call(FactoMineR::PCA, c(shared, extras, scale.unit = standardize))
    numbers <- fit$var
    levels <- NULL
    by_term <- rbind(fit$var$cor^2, fit$quali.sup$eta2)
  } else if (all(is_factor[active])) {
    fit <- do.call(FactoMineR::MCA, c(shared, extras))
    numbers <- NULL
    levels <- fit$var
    by_term <- rbind(fit$var$eta2, fit$quali.sup$eta2)
  } else {
    # FAMD lets supplementary rows into the mean points of its levels.
    shared[[1]] <- table[-later, ]
    shared$ind.sup <- NULL
    fit <- do.call(FactoMineR::FAMD, c(shared, list(sup.var = some(is_extra))))
    numbers <- c(fit$quanti.var, list(cor = fit$quanti.var$coord))
    levels <- fit$quali.var
    by_term <- rbind(fit$var$coord, fit$var$coord.sup)
  }
  stack <- function(...) {
    table <- rbind(...)
    list(index = I(as.character(rownames(table))), values = unname(table))
  }
  rows <- some_rows(rownames(fit$ind$coord))
  list(
    used = positions(rownames(data)[-later]), variance = unname(fit$eig[, 1]), share = unname(fit$eig[, 2]) / 100,
    contributions = stack(numbers$contrib, levels$contrib),
    cos2 = stack(numbers$cos2, levels$cos2, fit$quanti.sup$cos2, fit$quali.sup$cos2),
    correlations = stack(numbers$cor, fit$quanti.sup$coord[standardize, , drop = FALSE]),
    level_scores = stack(levels$coord, fit$quali.sup$coord),
    v_tests = stack(levels$v.test, fit$quali.sup$v.test),
    by_term = stack(by_term),
    rows = positions(c(rows, rownames(fit$ind.sup$coord))),
    scores = unname(rbind(rows_of(fit$ind$coord, rows), fit$ind.sup$coord)),
    row_cos2 = unname(rbind(rows_of(fit$ind$cos2, rows), fit$ind.sup$cos2)),
    row_contributions = rows_of(fit$ind$contrib, rows)
  )
}

# Ward's clusters of the standardised numbers, described by those and by other variables.
described <- function(formula, data, n_clusters, supplementary) {
  data <- data[complete.cases(data[all.vars(formula)]), ]
  cluster <- by_first_appearance(cutree(hclust(dist(scale(model.frame(formula, data))), "ward.D2"), n_clusters))
  found <- FactoMineR::catdes(cbind(cluster = factor(cluster), data[c(all.vars(formula), supplementary)]), 1)
  traits <- do.call(rbind, lapply(seq_len(n_clusters), function(k) {
    numbers <- found$quanti[[k]]
    levels <- found$category[[k]]
    data.frame(
      cluster = k - 1, trait = c(rownames(numbers), rownames(levels)),
      in_cluster = c(numbers[, 2], levels[, 2] / 100), overall = c(numbers[, 3], levels[, 3] / 100),
      share_of_level = c(numbers[, 1] * NA, levels[, 1] / 100),
      v_test = c(numbers[, 1], levels[, 5]), p_value = c(numbers[, 6], levels[, 4])
    )
  }))
  list(traits = as.list(traits))
}

list(
  numbers = case(answer, "workers", "~ skill + tenure + commute + pay", supplementary = c("absences", "region")),
  unscaled = case(answer, "workers", "~ skill + tenure + pay", supplementary = "region", standardize = FALSE),
  factors = case(answer, "workers", "~ region + sex + promoted + transport", supplementary = "months"),
  other_factor = case(answer, "workers", "~ region + promoted + transport", supplementary = "sex"),
  mixed = case(answer, "workers", "~ skill + pay + region + transport", supplementary = c("absences", "promoted")),
  weighted = case(answer, "workers", "~ skill + pay + region + transport", weights = "months"),
  clusters = case(described, "hitters", "~ Hits + Years + PutOuts", n_clusters = 4,
    supplementary = c("Errors", "League", "Division")),
  marked_levels = case(described, "workers", "~ skill + pay", n_clusters = 3,
    supplementary = c("sex", "promoted", "transport"))
)

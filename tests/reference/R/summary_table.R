# The figures and tests of a summary table: base R's, and with weights those of survey.

answer <- function(formula, data, weights = NULL) {
  names <- all.vars(formula)
  data$x <- data[[names[1]]]
  data$g <- factor(data[[names[2]]])
  data$w <- if (length(weights)) data[[weights]] else 1
  design <- subset(survey::svydesign(~1, weights = ~w, data = data), !is.na(x))
  if (is.factor(data$x)) {
    counts <- table(data$g, data$x)
    test <- if (length(weights)) survey::svychisq(~ x + g, design) else chisq.test(counts, correct = FALSE)
    shares <- prop.table(survey::svytable(~ g + x, design), 1)
    return(list(counts = unclass(counts), shares = unclass(shares), p_value = unname(test$p.value)))
  }
  by_group <- function(statistic) sapply(levels(data$g), function(l) statistic(subset(design, g == l)))
  quartiles <- function(part) {
    coef(survey::svyquantile(~x, part, c(0.5, 0.25, 0.75), qrule = "hf2", ci = FALSE))
  }
  if (length(weights)) {
    p_value <- survey::regTermTest(survey::svyglm(x ~ g, design), ~g)$p
    rank_p_value <- if (nlevels(data$g) == 2) survey::svyranktest(x ~ g, design)$p.value
  } else {
    quartiles <- function(part) quantile(part$variables$x, c(0.5, 0.25, 0.75))
    p_value <- oneway.test(x ~ g, data)$p.value
    rank_p_value <- kruskal.test(x ~ g, data)$p.value
  }
  list(
    means = unname(by_group(function(part) coef(survey::svymean(~x, part)))),
    deviations = unname(by_group(function(part) sqrt(coef(survey::svyvar(~x, part))))),
    quartiles = unname(t(by_group(quartiles))), p_value = c(p_value), rank_p_value = unname(c(rank_p_value))
  )
}

list(
  two_groups = case(answer, "workers", "commute ~ sex"),
  several_groups = case(answer, "workers", "tenure ~ region"),
  ties = case(answer, "workers", "absences ~ trained"),
  levels = case(answer, "workers", "transport ~ region"),
  weighted_two = case(answer, "trial", "days ~ dead", weights = "weight"),
  weighted_several = case(answer, "workers", "commute ~ region", weights = "weight"),
  weighted_levels = case(answer, "workers", "transport ~ region", weights = "weight")
)

# anova of nested models, on the rows that the largest can use; with none, term by term.

answer <- function(formula, data, smaller = NULL, family = NULL, weights = NULL) {
  data <- na.omit(data[c(all.vars(formula), weights)])
  fits <- lapply(c(lapply(smaller, as.formula), formula), fit_linear, data, family, weights)
  found <- do.call(anova, fits)
  table <- if (length(family)) {
    list(df_resid = found$`Resid. Df`, deviance = found$`Resid. Dev`, chi2 = found$Deviance, p_value = found$`Pr(>Chi)`)
  } else if (length(smaller)) {
    list(df_resid = found$Res.Df, rss = found$RSS, ss = found$`Sum of Sq`, f = found$F, p_value = found$`Pr(>F)`)
  } else {
    found <- head(found, -1)
    labelled(rownames(found), ss = found$`Sum Sq`, f = found$`F value`, p_value = found$`Pr(>F)`)
  }
  list(n = nrow(data), table = c(table, list(df = found$Df)))
}

list(
  three_models = case(answer, "wage", "logwage ~ poly(age, 2) + health * jobclass", smaller = c("logwage ~ age", "logwage ~ poly(age, 2) + health")),
  weighted_on_common_rows = case(answer, "workers", "pay ~ skill + region + commute", smaller = I("pay ~ skill"), weights = "weight"),
  term_by_term = case(answer, "workers", "pay ~ region + skill * sex"),
  logit = case(answer, "recidivism", "arrest ~ age + prio + fin + mar", smaller = c("arrest ~ 1", "arrest ~ age + prio"), family = "logit"),
  poisson = case(answer, "workers", "absences ~ skill + region + offset(log(months))", smaller = I("absences ~ skill + offset(log(months))"), family = "poisson")
)

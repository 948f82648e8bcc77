# Average slopes and contrasts of mgcv's REML fit, with errors from its posterior covariance.

answer <- function(formula, data, family) {
  fit <- mgcv::gam(formula, glm_family(family), data, method = "REML")
  found <- marginaleffects::avg_slopes(fit, newdata = data)
  level <- ifelse(found$contrast %in% c("dY/dX", "1 - 0"), "", sub(" - .*", "", found$contrast))
  list(effects = labelled(paste0(found$term, level), estimate = found$estimate, std_error = found$std.error))
}

list(
  wages = case(answer, "wage", "wage ~ s(age) + year + education", family = "gaussian"),
  insurance = case(answer, "wage", "health_ins ~ s(age) + year + jobclass", family = "logit"),
  absences = case(answer, "workers", "absences ~ s(skill) + region + s(months)", family = "poisson")
)

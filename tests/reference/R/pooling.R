# mice's pool and D1 on tables that mice filled. Every third `skill` is blanked first.

answer <- function(formula, data, family = NULL) {
  data$skill[seq(1, nrow(data), by = 3)] <- NA
  imputed <- mice::mice(data[all.vars(formula)], m = 5, seed = 1, printFlag = FALSE)
  fitter <- if (identical(family, "cox")) survival::coxph else \(f, table) fit_linear(f, table, family)
  Surv <- survival::Surv
  environment(formula) <- environment()
  fits <- function(f) mice::as.mira(lapply(mice::complete(imputed, "all"), \(table) fitter(f, table)))
  pooled <- mice::pool(fits(formula))
  table <- summary(pooled, conf.int = TRUE, conf.level = 0.9)
  joint <- mice::D1(fits(formula), fits(update(formula, . ~ . - skill - commute)))$result
  list(
    fills = lapply(imputed$imp[c("skill", "commute")], \(fills) unname(t(fills))),
    coefficients = labelled(as.character(table$term),
      estimate = table$estimate, std_error = table$std.error, p_value = table$p.value,
      conf_low = table$`5 %`, conf_high = table$`95 %`
    ),
    information = list(share = pooled$pooled$fmi, df = pooled$pooled$df),
    joint = list(statistic = joint[1], df = joint[2], p_value = joint[4])
  )
}

list(
  linear = case(answer, "workers", "pay ~ skill + commute + region"),
  logit = case(answer, "workers", "promoted ~ skill + commute + sex", family = "logit"),
  cox = case(answer, "workers", "Surv(tenure, trained) ~ skill + commute + sex", family = "cox")
)

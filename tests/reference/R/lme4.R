# lmerTest and glmer on public tables, with their optimisers held to many more digits than usual.

public <- function(data, formula, ...) {
  source <- strsplit(data, "/")[[1]]
  table <- as.data.frame(getExportedValue(source[1], source[2]))
  table[] <- lapply(table, function(x) if (is.factor(x)) factor(as.character(x)) else x)
  inputs <- list(data = data, formula = formula, settings = list(...))
  c(inputs, answer(as.formula(gsub("C(", "factor(", formula, fixed = TRUE)), table, ...))
}

# glmer's own differences take a step of 1e-4, at which its deviance's last digits show.
hessian_errors <- function(fit, deviance) {
  theta <- lme4::getME(fit, "theta")
  steps <- c(rep(2e-3, length(theta)), 0.15 * sqrt(diag(as.matrix(vcov(fit)))))
  at <- function(size) optimHess(c(theta, lme4::fixef(fit)), deviance, control = list(ndeps = size * steps))
  sqrt(diag(solve((4 * at(1) - at(2)) / 6)))[-seq_along(theta)]
}

answer <- function(formula, data, family = "gaussian", reml = TRUE, weights = NULL) {
  tight <- list(rhobeg = 2e-2, rhoend = 1e-11, maxfun = 1e5)
  if (family == "gaussian") {
    control <- lme4::lmerControl("bobyqa", optCtrl = tight)
    fit <- fit_with(lmerTest::lmer, formula, data, weights, REML = reml, control = control)
  } else {
    control <- lme4::glmerControl("bobyqa", optCtrl = tight, tolPwrss = 1e-13)
    fit <- fit_with(lme4::glmer, formula, data, weights, family = glm_family(family), control = control)
  }
  tests <- coef(summary(fit))
  if (family != "gaussian") {
    tests[, 2] <- hessian_errors(fit, update(fit, devFunOnly = TRUE))
    tests[, 4] <- 2 * pnorm(-abs(tests[, 1] / tests[, 2]))
  }
  components <- as.data.frame(lme4::VarCorr(fit))
  is_sd <- is.na(components$var2)
  effects <- as.data.frame(lme4::ranef(fit))
  rows <- some_rows(rownames(model.frame(fit)))
  found <- list(
    estimate = I(unname(tests[, 1])), std_error = I(unname(tests[, 2])),
    p_value = I(unname(tests[, ncol(tests)])),
    loglik = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit), singular = lme4::isSingular(fit),
    sd = I(sort(components$sdcor[is_sd])), correlation = I(sort(components$sdcor[!is_sd])),
    modes = unname(quantile(effects$condval)), mode_errors = unname(quantile(effects$condsd)),
    rows = match(rows, rownames(data)) - 1, fitted = unname(fitted(fit)[rows]),
    typical = unname(predict(fit, re.form = NA, type = "response")[rows])
  )
  if (family != "gaussian") return(found)
  found <- c(found, list(df = I(unname(tests[, "df"])), leverage = unname(hatvalues(fit)[rows])))
  if (nrow(tests) == 1) return(found)
  terms <- function(type) lapply(anova(fit, type = type)[c("F value", "DenDF")], I)
  c(found, list(sequential = terms(1), marginal = terms(2)))
}

list(
  slopes = public("lme4/sleepstudy", "Reaction ~ Days + (Days | Subject)"),
  uncorrelated = public("lme4/sleepstudy", "Reaction ~ Days + (Days || Subject)", reml = FALSE),
  one_way = public("lme4/Dyestuff", "Yield ~ 1 + (1 | Batch)"),
  zero_variance = public("lme4/Dyestuff2", "Yield ~ 1 + (1 | Batch)"),
  crossed = public("lme4/Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
  nested = public("lme4/Pastes", "strength ~ 1 + (1 | batch/cask)"),
  split_plot = public("lme4/cake", "angle ~ recipe * temp + (1 | recipe:replicate)"),
  growth = public("nlme/Orthodont", "distance ~ age * Sex + (age | Subject)"),
  correlation_of_one = public("nlme/Oats", "yield ~ nitro + Variety + (nitro | Block) + (1 | Block:Variety)"),
  factor_slopes = public("nlme/Machines", "score ~ Machine + (0 + Machine | Worker)"),
  three_slopes = public("nlme/Oxboys", "height ~ age + I(age^2) + (age + I(age^2) | Subject)"),
  nested_slopes = public("nlme/Pixel", "pixel ~ day + I(day^2) + (day | Dog) + (1 | Dog:Side)"),
  weighted = public("nlme/RatPupWeight", "weight ~ sex + Treatment + (1 | Litter)", weights = "Lsize"),
  unbalanced = public("nlme/Milk", "protein ~ Diet * Time + (Time | Cow)", reml = FALSE),
  singular_slope = public("nlme/IGF", "conc ~ age + (age | Lot)"),
  trials = public("lme4/cbpp", "cbind(incidence, size - incidence) ~ C(period) + (1 | herd)", family = "logit"),
  classes = public("MASS/bacteria", "y ~ trt + week + (1 | ID)", family = "logit"),
  crossed_classes = public("lme4/VerbAgg", "r2 ~ Anger + btype + (1 | id) + (1 | item)", family = "logit"),
  exposure = public("MASS/Insurance", "Claims ~ Age + offset(log(Holders)) + (1 | District) + (1 | Group)", family = "poisson"),
  counts = public("lme4/Arabidopsis", "total.fruits ~ nutrient + amd + (nutrient | gen)", family = "poisson"),
  nested_counts = public("lme4/grouseticks", "TICKS ~ cHEIGHT + (1 | LOCATION) + (1 | BROOD) + (1 | INDEX)", family = "poisson")
)

# The functions that people type in formulas, and lags within a panel.

year <- function(date) as.POSIXlt(date)$year + 1900
month <- function(date) as.POSIXlt(date)$mon + 1
weekday <- function(date) as.integer(format(date, "%u"))

answer <- function(formula, data) {
  data$day <- as.Date(data$day)
  environment(formula) <- list2env(list(ns = splines::ns, year = year, month = month, weekday = weekday))
  fit <- lm(formula, data)
  beyond <- transform(data[1:4, ], x = c(-5, -0.5, 0.5, 6))
  list(
    terms = I(names(coef(fit))), estimate = unname(coef(fit)), n = nobs(fit),
    beyond = if (grepl("ns", deparse1(formula))) unname(predict(fit, beyond))
  )
}

lagged <- function(formula, data, panel) {
  data$day <- as.Date(data$day)
  text <- gsub("diff(", "d(", gsub("lag(", "l(", deparse1(formula), fixed = TRUE), fixed = TRUE)
  fit <- fixest::feols(as.formula(text), data, panel.id = panel, notes = FALSE)
  list(lag_estimate = unname(coef(fit)), n = nobs(fit))
}

terms <- function(right) case(answer, "visits", paste("y ~", right))
lags <- function(formula, time) case(lagged, "visits", formula, panel = c("unit", time))

list(
  ns_line = terms("ns(x)"),
  ns_two = terms("ns(x, 2)"),
  ns_three = terms("ns(x, df = 3)"),
  ns_seven = terms("ns(x, df = 7) + g"),
  ns_knots = terms("ns(x, knots = c(-0.5, 0.5), Boundary.knots = c(-1, 1.5))"),
  ns_bounded = terms("ns(x, df = 4, Boundary.knots = c(-1, 1.5))"),
  cut_count = terms("cut(x, 4)"),
  cut_open = terms("cut(x, c(-Inf, 0, 1, Inf))"),
  cut_outside = terms("cut(wave, c(2000, 2004, 2010))"),
  cut_lowest = terms("cut(wave, breaks = c(2000, 2004, 2010), include.lowest = TRUE)"),
  cut_left = terms("cut(wave, c(2000, 2004, 2010), right = FALSE, include.lowest = TRUE)"),
  cut_labels = terms("relevel(cut(x, c(-9, 0, 1, 9), labels = c('low', 'mid', 'high')), ref = 'mid')"),
  ifelse_skips_gaps = terms("ifelse(g == 'a', 0, hours)"),
  ifelse_labels = terms("ifelse(x > 1, 'up', ifelse(x < 0, 'down', 'flat'))"),
  clipped = terms("pmin(x, 0.5) + pmax(x, hours, 1) + asinh(x)"),
  releveled = terms("relevel(g, ref = 'c') + relevel(factor(wave), '2004')"),
  membership = terms("I(g %in% c('a', 'c')) + I(!(wave %in% c(2002, 2006)))"),
  calendar = terms("year(day) + month(day) + weekday(day)"),
  seasons = terms("factor(month(day))"),
  after = terms("I(day >= '2005-03-01') + I(day < as.Date('2002-06-01'))"),
  lags = lags("y ~ x + lag(x, 1) + lag(log(1 + x^2), 2)", "wave"),
  lead = lags("y ~ lag(hours, -1)", "wave"),
  differences = lags("diff(y) ~ diff(x) + lag(diff(y), 1)", "wave"),
  by_date = lags("y ~ lag(y, 1)", "day")
)

# What every topic's script may call.

# Levels then sort by code point, as in Python.
invisible(Sys.setlocale("LC_COLLATE", "C"))

here <- function(...) file.path("tests", "reference", ...)

# A bundled table, or the one that data/<name>.R simulates. Both languages read the same CSV.
read_data <- function(name) {
  path <- file.path("src", "shrinkwood", "datasets", "data", paste0(name, ".csv"))
  recipe <- here("data", paste0(name, ".R"))
  if (file.exists(recipe)) {
    path <- here("data", paste0(name, ".csv"))
    table <- withr::with_seed(1, source(recipe, local = new.env())$value)
    write.csv(table, path, row.names = FALSE, quote = FALSE, na = "")
  }
  read.csv(path, na.strings = "", stringsAsFactors = TRUE)
}

# One case: its inputs, which Python reads back, and the list that `answer` makes of them.
# The other arguments bear shrinkwood's names, and are stored as `settings`.
case <- function(answer, data, formula, ...) {
  inputs <- list(data = data, formula = formula, settings = list(...))
  c(inputs, answer(as.formula(formula), read_data(data), ...))
}

# `fitter(formula, data, weights = <that column>, ...)`, in a call that R can evaluate again.
fit_with <- function(fitter, formula, data, weights = NULL, ...) {
  do.call(fitter, list(formula, data = data, weights = if (length(weights)) as.name(weights), ...))
}

# Named columns with their rows' names, as `agree_on` expects them.
labelled <- function(index, ...) c(list(index = I(index)), lapply(list(...), unname))

# Five rows spread over those that a model used, by name; `positions` counts them from 0.
some_rows <- function(names) names[round(seq(1, length(names), length.out = 5))]
positions <- function(names) as.integer(names) - 1

by_first_appearance <- function(labels) match(labels, unique(labels)) - 1

design_columns <- function(formula, data) model.matrix(formula, data)[, -1, drop = FALSE]

# Robust and clustered errors of an lm or a glm, missing where a term is aliased.
sandwich_errors <- function(fit, data, cluster = NULL) {
  errors <- function(covariance) unname(sqrt(diag(covariance))[names(coef(fit))])
  found <- list(hc1 = errors(sandwich::vcovHC(fit, "HC1")), hc3 = errors(sandwich::vcovHC(fit, "HC3")))
  if (length(cluster)) {
    labels <- data[rownames(model.frame(fit)), cluster]
    found$cluster <- errors(sandwich::vcovCL(fit, cluster = labels, type = "HC1"))
  }
  found
}

# Estimates, tests and 90% intervals, with a row of NA for each aliased term.
coefficient_table <- function(fit, bounds) {
  terms <- names(coef(fit))
  tests <- coef(summary(fit))
  tests <- tests[match(terms, rownames(tests)), , drop = FALSE]
  labelled(terms,
    estimate = tests[, 1], std_error = tests[, 2], statistic = tests[, 3], p_value = tests[, 4],
    conf_low = bounds(fit, level = 0.9)[, 1], conf_high = bounds(fit, level = 0.9)[, 2]
  )
}

# lm without a family, else glm. A tighter `epsilon` would blind glm to aliased columns, so it is
# restarted from its own answer until the last digits settle.
fit_linear <- function(formula, data, family = NULL, weights = NULL) {
  if (is.null(family)) return(fit_with("lm", formula, data, weights))
  start <- NULL
  for (restart in 1:15) {
    fit <- fit_with("glm", formula, data, weights, family = glm_family(family), start = start, epsilon = 1e-10)
    start <- replace(coef(fit), is.na(coef(fit)), 0)
  }
  fit
}

glm_family <- function(name) {
  switch(name, gaussian = gaussian(), poisson = poisson(), binomial(link = name))
}

versions_used_by <- function(script) {
  code <- readLines(script)
  packages <- unlist(regmatches(code, gregexpr("[[:alnum:].]+(?=::)", code, perl = TRUE)))
  if (any(grepl("sandwich_errors", code))) packages <- c(packages, "sandwich")
  versions <- sapply(sort(unique(packages)), packageDescription, fields = "Version", simplify = FALSE)
  c(list(R = as.character(getRversion())), versions)
}

# A line per case, so that a diff names the cases that moved.
write_answers <- function(topic, versions, cases) {
  json <- function(x) {
    jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(13), na = "null", null = "null")
  }
  lines <- paste0('"', names(cases), '":', vapply(cases, json, ""), collapse = ",\n")
  text <- paste0('{"versions":', json(versions), ',"cases":{\n', lines, "\n}}")
  writeLines(text, here("answers", paste0(topic, ".json")))
}

# Rscript tests/reference/make.R [topic ...], from the project's root.
# Runs R/<topic>.R, which ends with its named list of cases, and writes answers/<topic>.json.

source("tests/reference/common.R")

topics <- commandArgs(trailingOnly = TRUE)
if (!length(topics)) topics <- sub("\\.R$", "", list.files(here("R")))

for (topic in topics) {
  script <- here("R", paste0(topic, ".R"))
  set.seed(1)
  cases <- source(script, local = new.env())$value
  write_answers(topic, versions_used_by(script), cases)
  message(topic, ": ", length(cases), " cases")
}

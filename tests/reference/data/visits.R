# A panel of every other year, shuffled, with gaps. Only group a lacks its hours.
table <- expand.grid(unit = 1:15, wave = seq(2000, 2014, 2))[sample(120, 100), ]
table$day <- format(as.Date("2000-01-31") + (table$wave - 2000) * 388)
table$g <- sample(c("a", "b", "c"), 100, replace = TRUE)
table$x <- round(rnorm(100), 3)
table$hours <- ifelse(table$g == "a", NA, round(rexp(100), 2))
table$y <- round(sin(table$x) + table$unit / 10 + rnorm(100), 3)
table

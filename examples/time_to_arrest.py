"""Did financial aid delay the next arrest? Three men in four were still free after a year.

The table is that of R's coxph in Fox and Weisberg's "Cox Proportional-Hazards Regression for
Survival Data in R": -0.379 for fin, with a standard error of 0.191.
"""

import shrinkwood as sw

data = sw.datasets.load("recidivism")

curves = sw.kaplan_meier("Surv(week, arrest) ~ fin", data)
print(curves.summary())
sw.plot.survival(curves).savefig("time_to_arrest.png")

model = sw.Cox("Surv(week, arrest) ~ fin + age + race + wexp + mar + paro + prio").fit(data)
print(model.summary())
print(model.proportional_hazards(data).round(3))
sw.plot.proportional_hazards(model, data).savefig("time_to_arrest_checks.png")

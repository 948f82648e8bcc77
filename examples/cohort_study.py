"""Tables 1 to 3 of a cohort study, for Word and LaTeX: do smokers who quit die less?

NHEFS followed 1,629 American smokers from 1971 (Hernán and Robins 2020). Those who had quit by
1982 were older, so they seem to die more. The data come with `pip install causaldata`.
"""

from causaldata import nhefs

import shrinkwood as sw

data = nhefs.load_pandas().data
labels = {
    "death": "Death by 1992",
    "qsmk": "Smoking in 1982",
    "qsmk[0]": "Continued",
    "qsmk[1]": "Quit",
    "sex": "Sex",
    "sex[0]": "Male",
    "sex[1]": "Female",
    "age": "Age in years",
    "exercise": "Exercise",
    "exercise[0]": "Much",
    "exercise[1]": "Moderate",
    "exercise[2]": "Little or none",
    "smokeintensity": "Cigarettes a day",
    "smokeyrs": "Years of smoking",
    "wt71": "Weight in kg",
    "cholesterol": "Cholesterol in mg/dl",
}
confounders = ["age", "sex", "exercise", "smokeintensity", "smokeyrs", "wt71"]

crude = sw.GLM("death ~ C(qsmk)", family="logit").fit(data)
adjusted = sw.GLM("death ~ C(qsmk) + " + " + ".join(confounders), family="logit").fit(data)
models = {"Crude": crude, "Adjusted": adjusted}
terms = ["qsmk", *confounders]
margins = {
    "Risk": adjusted.marginal_means(data, at={"qsmk": [0, 1]}),
    "Risk difference": adjusted.marginal_effects(data, variables="qsmk"),
    "Risk ratio": adjusted.marginal_effects(data, variables="qsmk", contrast="ratio"),
}
tables = [
    sw.summary_table(data, [*confounders, "cholesterol"], by="qsmk", labels=labels),
    sw.regression_table(models, keep=terms, statistic="ci", exponentiate=True, labels=labels),
    sw.regression_table(margins, statistic="ci", p_values=False, labels=labels),
]
for number, table in enumerate(tables, 1):
    print(f"Table {number}\n{table}\n")
    sw.write_table(table, f"table{number}.docx")
    sw.write_table(table, f"table{number}.tex")

sw.plot.coefficients(models, terms=terms, exponentiate=True, labels=labels).savefig(
    "cohort_study.png"
)

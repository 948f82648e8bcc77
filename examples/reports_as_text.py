"""Words as columns: count each report's adjectives, group the reports, and predict their label.

The reports are synthetic.
"""

import shrinkwood as sw

data = sw.datasets.reports(n=100, language="fr")
adjectives = f"text(report, weighting='count', vocabulary={sw.datasets.adjectives('fr')})"

clusters = sw.KMeans(f"~ {adjectives}", n_clusters=2).fit(data)
print(data.groupby([clusters.labels_, "label"]).size().unstack(fill_value=0))
print(clusters.words(5))
sw.plot.words(clusters).savefig("reports_as_text_clusters.png")

lasso = sw.Lasso(f"label ~ {adjectives}", family="logit").fit(data)
new = sw.datasets.reports(n=500, language="fr", random_state=1)
print(sw.evaluate(lasso, new)[["n", "accuracy", "auc"]])
sw.plot.words(lasso).savefig("reports_as_text.png")

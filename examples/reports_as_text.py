"""Words as columns: group similar reports, and find the words that go with a label.

The reports are synthetic.
"""

import shrinkwood as sw

data = sw.datasets.reports(n=100, language="fr")

clusters = sw.KMeans("~ text(report)", n_clusters=data["label"].nunique()).fit(data)
print(clusters.summary())
sw.plot.words(clusters).savefig("reports_as_text_clusters.png")

lasso = sw.Lasso("label ~ text(report)", family="logit").fit(data)
print(lasso.summary())
sw.plot.words(lasso).savefig("reports_as_text.png")

"""Words as columns: group similar reports, and find the words that go with a label.

The reports are synthetic.
"""

import shrinkwood as sw

data = sw.datasets.reports(n=100, language="fr")

clusters = sw.KMeans("~ text(report)", n_clusters=data["label"].nunique()).fit(data)
print(clusters.summary())
sw.plot.words(clusters).savefig("reports_as_text_clusters.png")

data["is_first_kind"] = data["label"] == data["label"].iloc[0]
lasso = sw.Lasso("is_first_kind ~ text(report)", family="logit").fit(data)
print(f"Words that tell {data['label'].iloc[0]!r} from the rest:", lasso.selected_)
sw.plot.words(lasso).savefig("reports_as_text.png")

"""Can survey controls recover an experiment's answer? Needs `pip install causaldata`.

The National Supported Work programme drew its trainees by lot, and raised their earnings by about
$1,800. LaLonde (1986) replaced its control group with a national survey, in which most people are
nothing like the trainees. Only the effect on the treated can then be estimated. From a terminal:

    shrinkwood report nsw.csv "re78 ~ ." --treatment treat
"""

import pandas as pd
from causaldata import cps_mixtape, nsw_mixtape

import shrinkwood as sw

experiment, survey = nsw_mixtape.load_pandas().data, cps_mixtape.load_pandas().data
print("The experiment:", sw.OLS("re78 ~ treat").fit(experiment).coef_table().round(), sep="\n")

mixed = pd.concat([experiment[experiment["treat"] == 1], survey])
mixed.drop(columns="data_id").to_csv("nsw.csv", index=False)
data = sw.read_table("nsw.csv")

done = sw.report("re78 ~ .", data, "job_training.html", treatment="treat", repeats=1)
print(done)
sw.plot.propensities(done.model).savefig("job_training.png")

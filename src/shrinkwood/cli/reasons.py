"""`shrinkwood predict --explain`: a background, and each row's leading reasons against it."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkwood.design.new_levels import part_of_a_batch
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.interpretation.explanation import explain_sample
from shrinkwood.interpretation.reasons import Reasons, scale_label
from shrinkwood.language import _, deferred, number

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised

_BACKGROUND_ROWS = 200


def drawn_background(model: "Supervised", tables: Iterable[pd.DataFrame]) -> tuple[Sample, int]:
    """Rows drawn evenly from those that the model can predict, and the number of the latter."""
    random, keys, n_usable = np.random.default_rng(0), np.empty(0), 0
    kept: list[pd.DataFrame] = []
    with part_of_a_batch():
        for table in tables:
            pool = pd.concat([*kept, table], ignore_index=True)
            sample = model.protocol.read_quietly(
                pool, roles=model.protocol.named_roles().only("weights").within(pool)
            )
            n_usable += sample.n - len(keys)
            keys = np.append(keys, random.random(sample.n - len(keys)))
            drawn = np.sort(np.argsort(keys)[:_BACKGROUND_ROWS])
            keys, kept = keys[drawn], [pool.iloc[sample.rows[drawn]]]
    return sample.take(drawn), n_usable


class Explainer:
    """`source` names the background in the note; None if it is the table being predicted."""

    def __init__(
        self, model: "Supervised", tables: Iterable[pd.DataFrame], source: str | None, count: int
    ) -> None:
        self.model, self.source, self.count, self.error = model, source, count, 0.0
        self.background, self.n_usable = drawn_background(model, tables)
        if source is None and self.n_usable < 2:
            raise ShrinkwoodError(
                "--explain compares each row with others, and this table has too few. Give"
                " --background FILE, such as the table that the model was fitted on."
            )

    def reasons(self, rows: pd.DataFrame) -> pd.DataFrame:
        with part_of_a_batch(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the predictions have already given them
            sample = self.model.protocol.read_quietly(rows)
            explanation = explain_sample(self.model, sample, self.background)
        table = explanation.table(None, rows.index, sample.rows)
        self.error = max([self.error, *explanation.largest_errors()])
        reasons = Reasons.of(table)
        labels = {
            name: scale_label(explanation.scale, explanation.response, name)
            for name in {*reasons.classes}
        }
        columns = reasons.by_rank(self.count).set_axis(rows.index)
        scales = pd.Series([labels[name] for name in reasons.classes], rows.index, object)
        columns.insert(0, "explained", scales.where(columns["baseline"].notna()))
        return columns

    def note(self) -> str:
        n, source = self.background.n, self.source or _("this table")
        if n < self.n_usable:
            compared = deferred("Reasons compare each row with {n:,} rows drawn from {source}.")
        else:
            compared = deferred("Reasons compare each row with the {n:,} usable rows of {source}.")
        sentences = [_(compared, n=n, source=source)]
        if self.source is None:
            sentences.append(_("To compare with the training table, give it as --background."))
        if self.error:
            error = number(self.error, 2)
            sentences.append(
                _("They are sampled, with standard errors of up to {error}.", error=error)
            )
        return " ".join(sentences)

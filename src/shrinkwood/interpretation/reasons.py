"""Reading a table of `explain`: its leading variables, and the name of its scale."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import label
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _


class Reasons(NamedTuple):
    values: pd.DataFrame  # rows by variables
    ends: np.ndarray  # rows by (baseline, prediction)
    classes: np.ndarray  # per row: the class explained, or None
    held: pd.DataFrame  # what the rows hold in those variables, where it is known

    @classmethod
    def of(cls, table: Any, rows: Any = None) -> "Reasons":
        """`rows` are those explained, or a frame that has them under the same labels."""
        if not isinstance(table, pd.DataFrame) or not {"baseline", "prediction"} <= set(table):
            raise ShrinkwoodError("This figure draws the table of sw.explain(model, rows, data=).")
        values, labels = table.drop(columns=["baseline", "prediction"]), table.index
        classes = np.full(len(table), table.attrs.get("class"), object)
        if labels.nlevels > 1 and labels.names[-1] == "class" and "class" not in table.attrs:
            classes, labels = labels.get_level_values(-1).to_numpy(object), labels.droplevel(-1)
        held = pd.DataFrame(index=range(len(table)))
        if rows is not None:
            raw = _matched(RawRows.of(rows), labels)
            available = [name for name in values if name in raw.position]
            held = pd.DataFrame({name: raw.column(name).array for name in available}, held.index)
        return cls(values, table[["baseline", "prediction"]].to_numpy(), classes, held)

    def take(self, rows: Any) -> "Reasons":
        held = self.held.iloc[rows]
        return Reasons(self.values.iloc[rows], self.ends[rows], self.classes[rows], held)

    def complete(self) -> "Reasons":
        predicted = np.flatnonzero(~np.isnan(self.ends[:, 1]))
        if not (len(predicted) and self.values.shape[1]):
            raise ShrinkwoodError("There is nothing to draw: no prediction here has a reason.")
        return self.take(predicted)

    def of_row(self, row: int) -> "Reasons":
        check_integer("row", row, 0)
        if row >= len(self.ends):
            raise ShrinkwoodError(
                "row={row} must be a position below {count:,}.", row=row, count=len(self.ends)
            )
        return self.take([row]).complete()

    def leading(self, most: int) -> tuple[pd.DataFrame, np.ndarray]:
        """The variables of largest mean size, and the sum of the others: empty if there is none."""
        order = np.argsort(-self.values.abs().mean().to_numpy(), kind="stable")
        if len(order) <= most + 1:
            return self.values.iloc[:, order], np.empty(0)
        others = self.values.iloc[:, order[most:]].sum(axis=1).to_numpy()
        return self.values.iloc[:, order[:most]], others

    def ranks(self, names: Iterable[str]) -> pd.DataFrame:
        """From 0 where a variable is lowest to 1; missing where it is not a number."""
        names = list(names)
        ranks = self.held.filter(names).select_dtypes(["number", "bool", "datetime"]).rank()
        return (
            ((ranks - ranks.min()) / (ranks.max() - ranks.min()))
            .reindex(columns=names)
            .astype(float)
        )

    def by_rank(self, count: int) -> pd.DataFrame:
        """Each row's `baseline`, and its `count` largest contributions with their variables."""
        values, names = self.values.to_numpy(), self.values.columns.to_numpy(object)
        order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
        columns: dict[str, Any] = {"baseline": self.ends[:, 0]}
        for rank, which in enumerate(order.T, 1):
            contribution = values[np.arange(len(values)), which]
            matters = np.abs(contribution) > 1e-12 * np.abs(self.ends).sum(
                axis=1
            )  # beyond rounding
            columns[f"reason_{rank}"] = np.where(matters, names[which], None)
            columns[f"contribution_{rank}"] = np.where(matters, contribution, np.nan)
        return pd.DataFrame(columns)


def _matched(rows: RawRows, labels: pd.Index) -> RawRows:
    is_frame = isinstance(rows.data, pd.DataFrame)
    index = rows.data.index if is_frame else pd.RangeIndex(rows.n)
    if index.equals(labels):
        return rows
    if not (index.is_unique and labels.isin(index).all()):
        raise ShrinkwoodError("These are not the rows that were explained. Pass the same table.")
    return rows.take(index.get_indexer(labels))


def table_scale_label(table: pd.DataFrame, of: Any = None) -> str:
    """For a figure, which is handed a user's table."""
    return scale_label(table.attrs.get("scale", ""), table.attrs.get("response", ""), of)


def scale_label(scale: str, response: str, of: Any = None) -> str:
    """What a table's numbers measure, for the class `of`: "Log-odds of arrest = 1"."""
    name = response + ("" if of is None else f" = {label(of)}")
    labels = {
        "probability": _("Probability of {name}", name=name),
        "log-odds": _("Log-odds of {name}", name=name),
        "probit index": _("Probit index of {name}", name=name),
        "centred log-probability": _("Centred log-probability of {name}", name=name),
        "log": _("Logarithm of the expected {name}", name=name),
        "link": _("Linear predictor of {name}", name=name),
        "log hazard": _("Log of the relative hazard"),
        "effect": _("Effect on {name}", name=name),
    }
    return labels.get(scale, name)

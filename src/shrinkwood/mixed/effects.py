"""What a fit keeps of one grouping factor: its variances, and each level's predicted effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.inference.wald import critical_value
from shrinkwood.linear.basis import Basis
from shrinkwood.mixed.groupings import effect_names, slopes_of, terms_of
from shrinkwood.mixed.variances import VariancePivots
from shrinkwood.runtime.records import saved


class RowUncertainty(NamedTuple):
    """Of one factor's effect on each row.

    Attributes:
        seen, new: its variance given β, where the fit saw the row's level and where it did not.
        new_errors: those of `new`, errors by rows.
        loadings: how far the effect falls as each coordinate of β rises, rows by coordinates.
    """

    seen: np.ndarray
    new: np.ndarray
    new_errors: np.ndarray
    loadings: np.ndarray


@saved("GroupEffects")
@dataclass(frozen=True, eq=False, kw_only=True)
class GroupEffects:
    """Effects multiply the standardised columns of `bases`, a basis for each random term.

    Attributes:
        position: in `design.groupings`.
        root: its product with its transpose is the covariance of a level's effects.
        covariance_errors: how far that moves with each independent error of the estimates.
        levels: the design's codes of the levels that had rows, in order.
        modes, conditional: the mean and the covariance of each one's effects, given the rows and β.
        loadings: how far the modes fall as each coordinate of β rises.
    """

    position: int
    bases: list[Basis]
    root: Annotated[np.ndarray, "effects, effects"]
    covariance_errors: Annotated[np.ndarray, "errors, effects, effects"]
    pivots: VariancePivots
    levels: Annotated[np.ndarray, "levels"]
    modes: Annotated[np.ndarray, "effects, levels"]
    conditional: Annotated[np.ndarray, "effects, effects, levels"]
    loadings: Annotated[np.ndarray, "rank, effects, levels"]

    def to_effects(self) -> np.ndarray:
        """The matrix that takes them to the effects of the user's columns."""
        return block_diag(*(basis.to_kept() for basis in self.bases))

    def covariance(self) -> np.ndarray:
        """Of a level's effects, in the user's units."""
        root = self.to_effects() @ self.root
        return root @ root.T

    @cached_property
    def _places(self) -> np.ndarray:
        places = np.zeros(self.levels.max() + 1, np.intp)
        places[self.levels] = np.arange(len(self.levels))
        return places

    def _read(self, rows: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns (q, n), each row's position in `levels`, and whether it has one."""
        terms = zip(terms_of(rows.design, self.position), self.bases, strict=True)
        z = np.concatenate([basis.of(slopes_of(rows, term)).T for term, basis in terms])
        codes = rows.absorbed[self.position]
        places = self._places.take(codes, mode="clip")
        return z, places, self.levels[places] == codes

    def added(self, rows: Sample) -> np.ndarray:
        """To each row's linear predictor; 0 at a new level."""
        z, places, is_seen = self._read(rows)
        return np.einsum("an,an->n", z, self.modes.take(places, axis=1)) * is_seen

    def uncertainty(self, rows: Sample) -> RowUncertainty:
        z, places, is_seen = self._read(rows)
        seen, new = z * is_seen, z * ~is_seen
        return RowUncertainty(
            np.einsum("an,abn,bn->n", seen, self.conditional.take(places, axis=2), seen),
            np.sum((self.root.T @ new) ** 2, axis=0),
            np.einsum("ean,an->en", self.covariance_errors @ new, new),
            np.einsum("pan,an->np", self.loadings.take(places, axis=2), seen),
        )

    def table(self, design: Design, level: float) -> pd.DataFrame:
        """A row for each effect of each level."""
        factor, to_effects = design.groupings[self.position], self.to_effects()
        values = (to_effects @ self.modes).ravel()
        variances = np.einsum("ia,abl,ib->il", to_effects, self.conditional, to_effects).ravel()
        errors = np.sqrt(np.maximum(variances, 0))
        keys = [effect_names(design, self.position), [*map(factor.label_of, self.levels.tolist())]]
        index = pd.MultiIndex.from_product([[factor.name], *keys], names=["group", "term", "level"])
        reach = critical_value(level) * errors
        bounds = {"conf_low": values - reach, "conf_high": values + reach}
        return pd.DataFrame({"estimate": values, "std_error": errors, **bounds}, index)

    def check_against(self, design: Design, rank: int) -> None:
        """Raise if a loaded file's parts disagree."""
        n_levels, width = design.groupings[self.position].n_levels, len(self.root)
        if (
            len(effect_names(design, self.position)) != width
            or self.to_effects().shape != (width, width)
            or self.pivots.df.shape != (width,)
            or len(self.loadings) != rank
            or not 0 <= self.levels.min() <= self.levels.max() < n_levels
        ):
            raise ValueError("its random effects do not match its terms")

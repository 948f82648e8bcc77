"""The estimators whose penalty has an L1 part, and so selects."""

from typing import Any

from shrinkwood.errors import ShrinkwoodError, check_number
from shrinkwood.penalized.base import Penalized

_EVEN_MIX = 0.5


class _Selector(Penalized):
    relax: bool = False
    adaptive: bool = False
    grouped: bool = False


class Lasso(_Selector):
    """Minimise deviance/(2n) + lam·|b|₁ on standardised columns, with a free intercept.

    Args:
        family: "gaussian", "cox", or any family of `GLM` but "ordinal".
        ties: with family="cox", for `Surv(time, event)`: "efron", or glmnet's "breslow". There is
            then no intercept, and `predict_survival` gives probabilities.
        lam: None to choose by cross-validation on an automatic grid, a grid to choose from, or a
            number to solve at.
        lam_scale: "mean" for the objective above, or "rss" for the textbooks' RSS + lam·|b|₁. It
            holds for `lam` and for every penalty in the results.
        radius: instead of `lam`, a bound on |b|₁.
        relax: refit the selected columns with no penalty.
        adaptive: divide each column's penalty by the size of a pilot ridge estimate.
        grouped: each term, such as a factor or a spline, enters or leaves whole, and the choice of
            a baseline changes no prediction.
        penalty_factor: a multiplier per column, or a dictionary by term or column name. It is
            used as given; 0 frees a column and infinity leaves it out.
        keep: terms or columns that are not penalised.
        standardize: penalise the slopes per standard deviation, not in their own units.
        cv: a number of folds, a splitter, or a list of (train, test) positions.
        rule: "min", or "1se" for the largest penalty within a standard error of the best.
        scoring: "deviance", "auc" or "error".
        weights, groups: columns of relative loss weights, and of groups that stay in one fold.

    Attributes:
        coef_, intercept_: in the original units; a row per class in the multinomial family.
        lam_: the penalty in use. `lam_min_` and `lam_1se_` are what each rule would choose.
        selected_: names of the columns with a nonzero coefficient.
        duplicates_: each column left at 0 because it copies a selected one, with that one's name.
        separated_: the columns in use that predict some rows perfectly, the largest slope first.
        path_: by decreasing `lam`: `df`, `n_nonzero`, `cv_mean`, `cv_se` and `norm`.

    >>> import shrinkwood as sw
    >>> sw.Lasso("lpsa ~ .", lam=0.2).fit(sw.datasets.load("prostate")).selected_
    ['lcavol', 'lweight', 'svi']
    """

    @property
    def _l1_ratio(self) -> float:
        return 1.0


class ElasticNet(_Selector):
    """Minimise deviance/(2n) + lam·(r·|b|₁ + (1 − r)·|b|₂²/2), with r = `l1_ratio`.

    Where the lasso picks one of several correlated columns, this keeps them together. The other
    settings and the results are those of `Lasso`; `radius` bounds the bracket above. With
    `lam_scale="rss"` the objective is RSS + lam·(r·|b|₁ + (1 − r)·|b|₂²).

    Args:
        lam1, lam2: instead of `lam` and `l1_ratio`, the weights of the two penalties. With
            `lam_scale="rss"`, the objective is then RSS + lam1·|b|₁ + lam2·|b|₂². `lam_` is their
            sum.

    >>> import shrinkwood as sw
    >>> sw.ElasticNet("lpsa ~ .", lam=0.9).fit(sw.datasets.load("prostate")).selected_
    ['lcavol', 'svi']
    """

    l1_ratio: float = _EVEN_MIX
    lam1: float | None = None
    lam2: float | None = None

    def _separate_lams(self) -> tuple[float, float] | None:
        if self.lam1 is None and self.lam2 is None:
            return None
        if self.lam1 is None or self.lam2 is None or self.l1_ratio != _EVEN_MIX:
            raise ShrinkwoodError("Give both lam1 and lam2, or else lam and l1_ratio.")
        check_number("lam1", self.lam1)
        check_number("lam2", self.lam2)
        return float(self.lam1), float(self.lam2)

    def _fixed_by(self) -> dict[str, Any]:
        return super()._fixed_by() | {"lam1": self.lam1}

    @property
    def _lam(self) -> Any:
        return self.lam if (lams := self._separate_lams()) is None else sum(lams)

    @property
    def _l1_ratio(self) -> float:
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        lams = self._separate_lams()
        return lams[0] / sum(lams) if lams and sum(lams) else float(self.l1_ratio)

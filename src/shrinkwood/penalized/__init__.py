"""Ridge, the lasso and the elastic net, on one path engine."""

from shrinkwood.penalized.lasso import ElasticNet, Lasso
from shrinkwood.penalized.ridge import Ridge

__all__ = ["ElasticNet", "Lasso", "Ridge"]

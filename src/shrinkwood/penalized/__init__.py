"""Ridge, the lasso and the elastic net, on one path engine."""

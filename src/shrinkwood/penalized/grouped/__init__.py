"""The group lasso (Yuan and Lin 2006), under which a term enters or leaves whole."""

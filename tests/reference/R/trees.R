# rpart, unpruned. A negative cp keeps the splits that purify a node without changing its class.

answer <- function(formula, data, max_depth, min_leaf, min_split) {
  fit <- rpart::rpart(formula, data,
    maxdepth = max_depth, minbucket = min_leaf, minsplit = min_split,
    cp = -1, xval = 0, maxsurrogate = 0, maxcompete = 0
  )
  # Rows that lie between the training values show where each threshold is.
  between <- head(data, 60)
  numbers <- sapply(between, is.numeric)
  between[numbers] <- between[numbers] * 1.0137
  found <- list(node_sizes = sort(fit$frame$n), between = predict(fit, between))
  if (fit$method == "class") return(c(found, list(classes = attr(fit, "ylevels"))))
  c(found, list(node_means = sort(fit$frame$yval), pruning = weakest_links(fit$frame)))
}

# The least loss for each number of leaves, then its lower convex hull. rpart's own cp table
# only approximates this sequence.
weakest_links <- function(frame) {
  least <- function(node) {
    own <- frame[as.character(node), ]
    if (own$var == "<leaf>") return(own$dev)
    sums <- outer(least(2 * node), least(2 * node + 1), "+")
    c(own$dev, tapply(sums, row(sums) + col(sums), min))
  }
  loss <- unname(least(1))
  leaves <- length(loss)
  alpha <- 0
  while ((last <- tail(leaves, 1)) > 1) {
    cost <- (loss[1:(last - 1)] - loss[last]) / (last - 1:(last - 1))
    leaves <- c(leaves, which.min(cost))
    alpha <- c(alpha, min(cost))
  }
  list(alpha = alpha, n_leaves = leaves, loss = loss[leaves])
}

list(
  numbers = case(answer, "prostate", "lcavol ~ lpsa + lweight + age", max_depth = 3, min_leaf = 7, min_split = 20),
  missing_response = case(answer, "hitters", "log(Salary) ~ CRuns + Walks + PutOuts", max_depth = 4, min_leaf = 10, min_split = 30),
  sets_of_levels = case(answer, "wage", "logwage ~ maritl + race + education + age", max_depth = 3, min_leaf = 15, min_split = 60),
  deep = case(answer, "workers", "pay ~ skill + tenure + region", max_depth = 6, min_leaf = 8, min_split = 25),
  two_classes = case(answer, "workers", "promoted ~ skill + tenure + region", max_depth = 3, min_leaf = 15, min_split = 40),
  three_classes = case(answer, "workers", "transport ~ skill + tenure + region", max_depth = 3, min_leaf = 15, min_split = 40)
)

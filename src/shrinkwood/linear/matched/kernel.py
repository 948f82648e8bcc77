"""The recursion of the exact conditional likelihood (Gail, Lubin and Rubinstein 1981)."""

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel


@kernel(allocates=False)
def condition_on_counts(
    starts: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    eta: np.ndarray,
    columns: np.ndarray,
    logs: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    by_set: np.ndarray,
    information: np.ndarray,
) -> None:
    """Draw `counts[s]` rows of set s, each subset with a chance in proportion to exp Σ eta.

    `by_set[s]` gets the mean of the subset's total of `columns`, and then the log of the sum over
    all subsets. The upper triangle of `information` adds up that total's weighted covariances.

    `logs`, `means` and `covariances` hold the same for k of the rows so far. The next row is either
    drawn or not, so each is a mixture of two, in which nothing overflows or cancels.
    """
    size = columns.shape[1]
    gap = means[-1]
    for s in range(len(counts)):
        count, first, end = counts[s], starts[s], starts[s + 1]
        for k in range(1, count + 1):
            logs[k] = -np.inf
            for a in range(size):
                means[k, a] = 0.0
                for b in range(a, size):
                    covariances[k, a, b] = 0.0
        for i in range(first, end):
            for k in range(min(i - first + 1, count), max(count - (end - i), 0), -1):
                with_row, without = logs[k - 1] + eta[i], logs[k]
                odds = np.exp(-abs(with_row - without))
                logs[k] = max(with_row, without) + np.log1p(odds)
                drawn = (1.0 if with_row > without else odds) / (1 + odds)
                left = (odds if with_row > without else 1.0) / (1 + odds)
                for a in range(size):
                    total = means[k - 1, a] + columns[i, a]
                    gap[a] = total - means[k, a]
                    means[k, a] = left * means[k, a] + drawn * total
                for a in range(size):
                    spread = drawn * left * gap[a]
                    mixed, fewer, gaps = covariances[k, a, a:], covariances[k - 1, a, a:], gap[a:]
                    for b in range(len(mixed)):
                        mixed[b] = left * mixed[b] + drawn * fewer[b] + spread * gaps[b]
        by_set[s, size] = logs[count]
        for a in range(size):
            by_set[s, a] = means[count, a]
            for b in range(a, size):
                information[a, b] += weights[s] * covariances[count, a, b]

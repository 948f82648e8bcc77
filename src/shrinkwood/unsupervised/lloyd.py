"""The kernels of k-means. Points are C-order float64, or the three arrays of a CSR matrix."""

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel

_BLOCK = 120  # not a power of two, at which the block's rows would contend for the cache


@kernel(allocates=False)
def two_least(
    products: np.ndarray,
    norms: np.ndarray,
    least: np.ndarray,
    second: np.ndarray,
    argmin: np.ndarray,
) -> None:
    """For each point, the two least |c|² - 2 c·x. `products` is centres by points, so that the
    inner loop runs over points and the processor takes several at once."""
    for i in range(len(least)):
        least[i], second[i], argmin[i] = np.inf, np.inf, 0
    for c in range(len(norms)):
        row, norm = products[c], norms[c]
        for i in range(len(least)):
            score, best, second_best = norm - 2 * row[i], least[i], second[i]
            larger = best if score < best else score
            second[i] = larger if larger < second_best else second_best
            argmin[i] = c if score < best else argmin[i]
            least[i] = score if score < best else best


@kernel(fastmath={"reassoc", "contract"}, allocates=False)
def _squared_distance(rows: np.ndarray, i: np.uintp, others: np.ndarray, c: np.uintp) -> float:
    total = 0.0
    for j in range(rows.shape[1]):
        total += (rows[i, j] - others[c, j]) ** 2
    return total


@kernel
def assign(
    points: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    nearest: np.ndarray,
    second: np.ndarray,
) -> None:
    """Overwrite, at `rows`, the nearest centre and the distances to it and to the next."""
    k, p = centres.shape
    size = min(_BLOCK, len(rows))
    block, products = np.zeros((p, size)), np.zeros((k, size))
    least, second_least, argmin = np.zeros(size), np.zeros(size), np.zeros(size)
    norms = np.zeros(k)
    for c in range(k):
        for j in range(p):
            norms[c] += centres[c, j] ** 2
    for start in range(0, len(rows), _BLOCK):
        count = min(_BLOCK, len(rows) - start)
        for i in range(count):
            row = np.uintp(rows[start + i])
            for j in range(p):
                block[j, i] = points[row, j]
        np.dot(centres, block, products)
        two_least(products, norms, least, second_least, argmin)
        for i in range(count):
            row, label = np.uintp(rows[start + i]), np.uintp(argmin[i])
            square = _squared_distance(points, row, centres, label)
            labels[row] = label
            nearest[row] = np.sqrt(square)
            second[row] = np.sqrt(square + (second_least[i] - least[i]))


@kernel
def lloyd(
    points: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    max_iter: int,
    tolerance: float,
) -> int:
    """Lloyd's iterations under Hamerly's (2010) bounds; overwrites `centres` and `labels`.

    Minimises sum_i w_i |x_i - c_label(i)|², for `points` (n, p) and `centres` (k, p), by turns:

        label(i) = argmin_j |x_i - c_j|²        c_j = sum w_i x_i / sum w_i over label(i) = j

    `upper` bounds a row's distance to its centre, and `lower` that to any other. Each is loosened
    by the centres' shifts, and the row is measured again only once upper > lower.
    Stops when no row changes cluster, or the centres' squared shifts add up to `tolerance`. Each
    label is then its row's nearest centre. Returns the number of iterations.
    """
    (n, p), k = points.shape, len(centres)
    sums, cluster_weight, shifts = np.zeros((k, p)), np.zeros(k), np.zeros(k)
    upper, lower = np.zeros(n), np.zeros(n)
    sizes, stale_rows, previous_labels = (
        np.zeros(k, np.intp),
        np.zeros(n, np.intp),
        np.zeros(n, np.intp),
    )
    for i in range(n):
        stale_rows[i], previous_labels[i] = i, -1
    n_stale, squared_shift = n, np.inf
    for iteration in range(max_iter + 1):
        assign(points, stale_rows[:n_stale], centres, labels, upper, lower)
        changed = False
        for i in stale_rows[:n_stale]:
            old, new = previous_labels[i], labels[i]
            if old != new:
                changed, previous_labels[i] = True, new
                _add(points, i, weights[i], sums, cluster_weight, new)
                sizes[new] += 1
                if old >= 0:
                    _add(points, i, -weights[i], sums, cluster_weight, old)
                    sizes[old] -= 1
        if not changed or squared_shift <= tolerance or iteration == max_iter:
            break
        squared_shift, largest, runner_up = 0.0, 0.0, 0.0
        for c in range(k):
            square = 0.0
            for j in range(p if sizes[c] else 0):
                mean = sums[c, j] / cluster_weight[c]
                square += (mean - centres[c, j]) ** 2
                centres[c, j] = mean
            shifts[c] = np.sqrt(square)
            squared_shift += square
            if shifts[c] > largest:
                largest, runner_up = shifts[c], largest
            elif shifts[c] > runner_up:
                runner_up = shifts[c]
        n_stale = 0
        for i in range(n):
            centre_shift = shifts[previous_labels[i]]
            upper[i] += centre_shift
            lower[i] -= runner_up if centre_shift == largest else largest
            stale_rows[n_stale] = i
            n_stale += upper[i] > lower[i]
    return max(iteration, 1)


@kernel(allocates=False)
def _add(
    points: np.ndarray, i: int, weight: float, sums: np.ndarray, cluster_weight: np.ndarray, c: int
) -> None:
    cluster_weight[c] += weight
    for j in range(points.shape[1]):
        sums[c, j] += weight * points[i, j]


@kernel
def hartigan(
    values: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
    max_iter: int,
) -> int:
    """Move single rows while that lowers the sum of squares (Hartigan 1975, section 4.2).

    With W a cluster's weight, a row x of weight w leaves its cluster a for the b that minimises
    the left side, if

        W_b / (W_b + w) |x - c_b|²  <  W_a / (W_a - w) |x - c_a|²

    `values`, `indices` and `indptr` are the CSR arrays of the (n, p) points; `sums` is (p, k).
    It counts the shift of both centres, so it escapes partitions where Lloyd's iterations stop,
    which for text is nearly all of them, and a move costs only the row's nonzero values.
    Overwrites `labels`, and the zeroed `sums` (column by cluster). Returns the passes made.
    """
    n, (p, k) = len(labels), sums.shape
    cluster_weight, sum_norms, products = np.zeros(k), np.zeros(k), np.zeros(k)
    sizes = np.zeros(k, np.intp)
    for i in range(n):
        cluster_weight[labels[i]] += weights[i]
        sizes[labels[i]] += 1
        for entry in range(indptr[i], indptr[i + 1]):
            sums[indices[entry], labels[i]] += weights[i] * values[entry]
    for j in range(p):
        for c in range(k):
            sum_norms[c] += sums[j, c] ** 2
    for iteration in range(max_iter):
        changed = False
        for i in range(n):
            old, weight, norm = labels[i], weights[i], 0.0
            if sizes[old] == 1:
                continue
            for c in range(k):
                products[c] = 0.0
            for entry in range(indptr[i], indptr[i + 1]):
                value, j = values[entry], indices[entry]
                norm += value * value
                for c in range(k):
                    products[c] += value * sums[j, c]
            new, insertion_cost, removal_gain = old, np.inf, 0.0
            for c in range(k):
                # The cluster's weight times the squared distance to its centre.
                weighted_square = (
                    cluster_weight[c] * norm - 2 * products[c] + sum_norms[c] / cluster_weight[c]
                    if sizes[c]
                    else 0.0
                )
                if c == old:
                    removal_gain = weighted_square / (cluster_weight[c] - weight)
                elif weighted_square < insertion_cost * (cluster_weight[c] + weight):
                    new, insertion_cost = c, weighted_square / (cluster_weight[c] + weight)
            if insertion_cost < removal_gain - 1e-12 * (removal_gain + norm):
                changed, labels[i] = True, new
                for c, sign in ((old, -1), (new, 1)):
                    cluster_weight[c] += sign * weight
                    sizes[c] += sign
                    sum_norms[c] += sign * 2 * weight * products[c] + weight * weight * norm
                    for entry in range(indptr[i], indptr[i + 1]):
                        sums[indices[entry], c] += sign * weight * values[entry]
        if not changed:
            return iteration + 1
    return max_iter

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
    where: np.ndarray,
) -> None:
    """For each point, the two least |c|² - 2 c·x. `products` is centres by points, so that the
    inner loop runs over points and the processor takes several at once."""
    for i in range(len(least)):
        least[i], second[i], where[i] = np.inf, np.inf, 0
    for c in range(len(norms)):
        row, norm = products[c], norms[c]
        for i in range(len(least)):
            score, best, following = norm - 2 * row[i], least[i], second[i]
            loser = best if score < best else score
            second[i] = loser if loser < following else following
            where[i] = c if score < best else where[i]
            least[i] = score if score < best else best


@kernel(fastmath={"reassoc", "contract"}, allocates=False)
def _square_gap(rows: np.ndarray, i: np.uintp, others: np.ndarray, c: np.uintp) -> float:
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
    least, following, where = np.zeros(size), np.zeros(size), np.zeros(size)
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
        two_least(products, norms, least, following, where)
        for i in range(count):
            row, own = np.uintp(rows[start + i]), np.uintp(where[i])
            square = _square_gap(points, row, centres, own)
            labels[row] = own
            nearest[row] = np.sqrt(square)
            second[row] = np.sqrt(square + (following[i] - least[i]))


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

    A row is measured again only once the centres have moved enough for another to be nearer.
    Stops when no row changes cluster, or the centres' squared moves add up to `tolerance`. Each
    label is then its row's nearest centre. Returns the number of iterations.
    """
    (n, p), k = points.shape, len(centres)
    sums, mass, moves = np.zeros((k, p)), np.zeros(k), np.zeros(k)
    upper, lower = np.zeros(n), np.zeros(n)
    sizes, doubtful, owner = np.zeros(k, np.intp), np.zeros(n, np.intp), np.zeros(n, np.intp)
    for i in range(n):
        doubtful[i], owner[i] = i, -1
    n_doubtful, moved = n, np.inf
    for iteration in range(max_iter + 1):
        assign(points, doubtful[:n_doubtful], centres, labels, upper, lower)
        changed = False
        for i in doubtful[:n_doubtful]:
            old, new = owner[i], labels[i]
            if old != new:
                changed, owner[i] = True, new
                _add(points, i, weights[i], sums, mass, new)
                sizes[new] += 1
                if old >= 0:
                    _add(points, i, -weights[i], sums, mass, old)
                    sizes[old] -= 1
        if not changed or moved <= tolerance or iteration == max_iter:
            break
        moved, largest, runner_up = 0.0, 0.0, 0.0
        for c in range(k):
            square = 0.0
            for j in range(p if sizes[c] else 0):
                mean = sums[c, j] / mass[c]
                square += (mean - centres[c, j]) ** 2
                centres[c, j] = mean
            moves[c] = np.sqrt(square)
            moved += square
            if moves[c] > largest:
                largest, runner_up = moves[c], largest
            elif moves[c] > runner_up:
                runner_up = moves[c]
        n_doubtful = 0
        for i in range(n):
            own = moves[owner[i]]
            upper[i] += own
            lower[i] -= runner_up if own == largest else largest
            doubtful[n_doubtful] = i
            n_doubtful += upper[i] > lower[i]
    return max(iteration, 1)


@kernel(allocates=False)
def _add(
    points: np.ndarray, i: int, weight: float, sums: np.ndarray, mass: np.ndarray, c: int
) -> None:
    mass[c] += weight
    for j in range(points.shape[1]):
        sums[c, j] += weight * points[i, j]


@kernel
def hartigan(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
    max_iter: int,
) -> int:
    """Move single rows while that lowers the sum of squares (Hartigan 1975, section 4.2).

    It counts the shift of both centres, so it escapes partitions where Lloyd's iterations stop,
    which for text is nearly all of them, and a move costs only the row's nonzero values.
    Overwrites `labels`, and the zeroed `sums` (column by cluster). Returns the passes made.
    """
    n, (p, k) = len(labels), sums.shape
    mass, lengths, products = np.zeros(k), np.zeros(k), np.zeros(k)
    sizes = np.zeros(k, np.intp)
    for i in range(n):
        mass[labels[i]] += weights[i]
        sizes[labels[i]] += 1
        for entry in range(starts[i], starts[i + 1]):
            sums[columns[entry], labels[i]] += weights[i] * values[entry]
    for j in range(p):
        for c in range(k):
            lengths[c] += sums[j, c] ** 2
    for iteration in range(max_iter):
        changed = False
        for i in range(n):
            old, weight, norm = labels[i], weights[i], 0.0
            if sizes[old] == 1:
                continue
            for c in range(k):
                products[c] = 0.0
            for entry in range(starts[i], starts[i + 1]):
                value, j = values[entry], columns[entry]
                norm += value * value
                for c in range(k):
                    products[c] += value * sums[j, c]
            new, least, saving = old, np.inf, 0.0
            for c in range(k):
                # The cluster's mass times the squared distance to its centre.
                far = mass[c] * norm - 2 * products[c] + lengths[c] / mass[c] if sizes[c] else 0.0
                if c == old:
                    saving = far / (mass[c] - weight)
                elif far < least * (mass[c] + weight):
                    new, least = c, far / (mass[c] + weight)
            if least < saving - 1e-12 * (saving + norm):
                changed, labels[i] = True, new
                for c, sign in ((old, -1), (new, 1)):
                    mass[c] += sign * weight
                    sizes[c] += sign
                    lengths[c] += sign * 2 * weight * products[c] + weight * weight * norm
                    for entry in range(starts[i], starts[i + 1]):
                        sums[columns[entry], c] += sign * weight * values[entry]
        if not changed:
            return iteration + 1
    return max_iter

"""A few numbers by which a model recognises its training rows without keeping them.

It reads every row but few columns, and adds up over partitions. `row_hashes` reads every column.
Saved files hold it, so it must not change.
"""

import zlib

import numpy as np
from scipy import sparse

from shrinkwood.design.sample import Sample

_COLUMNS_READ = 3


def fingerprint(sample: Sample) -> tuple[int, int, int]:
    """The row count, a digest that ignores the order of rows, and one that does not."""
    numbers = sample.columns.numbers
    if sparse.issparse(numbers):
        vectors = [numbers.sum(axis=1)]
    else:
        vectors = list(numbers.T[:: max(1, numbers.shape[1] // _COLUMNS_READ)][:_COLUMNS_READ])
    vectors += [*sample.columns.codes.values()][:_COLUMNS_READ]
    responses = [*sample.response.vectors().values()] or [sample.y]
    mixed = np.zeros(sample.n)
    for multiple, vector in enumerate([*responses, *vectors], 2):
        if len(vector):
            mixed += np.sqrt(multiple) * vector
    bits = np.where(np.isnan(mixed), 0.0, mixed).view(np.uint64)
    return (
        sample.n,
        int(bits.sum()),
        zlib.crc32(bits[:: 1 + sample.n // 4096].tobytes()),
    )

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from shrinkwood.plot.canvas import spaced


@pytest.mark.parametrize("count", [1, 2, 9, 30])
def test_labels_move_as_little_as_their_gap_allows(count):
    heights = np.random.default_rng(count).normal(size=count)
    order, steps = np.argsort(heights), 0.2 * np.arange(count)
    expected = isotonic_regression(heights[order] - steps).x + steps
    assert spaced(heights, 0.2)[order] == pytest.approx(expected)
    assert len(spaced(heights[:0], 0.2)) == 0

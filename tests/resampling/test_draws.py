import numpy as np
import pytest
from numpy.testing import assert_array_equal

from shrinkwood.numerics.seeds import stream
from shrinkwood.resampling.draws import Bags, bootstrap_counts


def bags(n_samples, n_rows, groups=None, share=1.0):
    bags = Bags(0, n_samples, n_rows, groups, share)
    return bags.counts(bags.seeds())


def one_by_one(n_samples, n_rows, groups=None, share=1.0):
    streams = (stream(0, index) for index in range(n_samples))
    return np.array([bootstrap_counts(random, n_rows, groups, share) for random in streams])


@pytest.mark.parametrize("draw", [bags, one_by_one])
def test_draws_are_uniform_and_take_groups_whole(draw):
    counts = draw(2000, 50)
    assert (counts.sum(axis=1) == 50).all()
    assert np.abs(counts.mean(axis=0) - 1).max() < 4 / np.sqrt(2000)
    assert np.mean(counts == 0) == pytest.approx(0.98**50, abs=0.005)
    assert (draw(5, 50, share=0.5).sum(axis=1) == 25).all()
    groups = np.arange(130) % 50
    assert_array_equal(draw(5, 130, groups), counts[:5, groups])


def test_bags_follow_the_generator_that_saved_forests_rely_on():
    expected = np.zeros((3, 17), int)
    for tree, state in enumerate(Bags(0, 3, 17).seeds()[:, 0].tolist()):
        for _ in range(17):
            state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
            expected[tree, (state >> 32) * 17 >> 32] += 1
    assert_array_equal(bags(3, 17), expected)

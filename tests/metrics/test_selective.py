import itertools

import jax
import numpy as np
import pytest

import rads_jax as rads


def sample(seed, count=200):
    """Tied scores, like shares of ten votes, that say something of being right."""
    rng = np.random.default_rng(seed)
    scores = rng.integers(1, 11, count) / 10
    return scores, rng.random(count) < scores


@pytest.mark.parametrize("seed", range(5))
def test_ties_count_as_the_mean_over_every_order(seed):
    scores, correct = sample(seed, 6)
    scores = scores.round()
    orders = map(list, itertools.permutations(range(6)))
    right = np.mean([correct[o].cumsum() for o in orders if (np.diff(scores[o]) <= 0).all()], 0)
    curve = rads.abstention_curve(scores, correct)
    np.testing.assert_allclose(curve.accuracy, right / np.arange(1, 7), atol=1e-6)
    np.testing.assert_allclose(curve.area, (right / np.arange(1, 7)).mean(), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_augrc_follows_from_auroc_and_accuracy(seed):
    scores, correct = sample(seed)
    auroc = (np.sign(scores[correct][:, None] - scores[~correct]).mean() + 1) / 2
    accuracy = correct.mean()
    expected = (1 - auroc) * accuracy * (1 - accuracy) + (1 - accuracy) ** 2 / 2
    np.testing.assert_allclose(rads.abstention_curve(scores, correct).augrc, expected, atol=1e-6)


def test_the_order_of_rows_plays_no_part():
    scores, correct = sample(0)
    order, key = np.random.default_rng(1).permutation(200), jax.random.key(0)
    a, b = (
        (rads.abstention_curve(*rows).right, rads.area_interval(*rows, key))
        for rows in ((scores, correct), (scores[order], correct[order]))
    )
    jax.tree.map(np.testing.assert_array_equal, a, b)


def test_scores_too_close_for_float32_are_not_tied():
    scores, correct = 1 - np.array([1e-12, 1e-8, 1e-11, 1e-9]), np.array([1, 0, 1, 0], bool)
    assert rads.abstention_curve(scores, correct).right.tolist() == [1, 2, 2, 2]


def test_a_nan_score_is_answered_last():
    curve = rads.abstention_curve(np.array([np.nan, 0.0, -0.0, 1]), np.array([1, 0, 1, 0], bool))
    np.testing.assert_allclose(curve.right, [0, 0.5, 1, 2])
    np.testing.assert_allclose(curve.abstained, [0.75, 0.5, 0.25, 0])
    np.testing.assert_allclose(curve.abstained_accuracy, [2 / 3, 0.75, 1, np.nan])


def test_the_interval_covers_the_true_area():
    truth, key = rads.abstention_curve(*sample(0, 100_000)).area, jax.random.key(0)
    intervals = [rads.area_interval(*sample(seed), key, resamples=200) for seed in range(1, 101)]
    assert 88 <= sum(bool(low <= truth <= high) for low, high in intervals) <= 99


@pytest.mark.parametrize(
    ("scores", "correct", "message"),
    [([1, 2], [True], "one value for each"), ([], [], "at least one"), ([1], [3], "booleans")],
)
def test_mistakes_are_named(scores, correct, message):
    with pytest.raises(rads.UsageError, match=message):
        rads.abstention_curve(np.array(scores), np.array(correct))

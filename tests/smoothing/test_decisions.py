import numpy as np
import pytest

import rads_jax as rads


def votes(counts, probabilities=None):
    counts = np.array(counts, np.int32)
    n = counts[0].sum()
    probabilities = np.array(counts / n if probabilities is None else probabilities, np.float32)
    styles, ones = np.zeros((len(counts), n), np.int32), np.ones(len(counts), bool)
    return rads.Votes(counts, styles, styles, probabilities, probabilities, ones, ~ones)


@pytest.mark.parametrize("n", [3, 10, 15, 49, 100])
def test_a_share_equal_to_the_threshold_is_accepted_and_one_vote_fewer_is_not(n):
    # Row k - 1 gives k votes to class 0, and the rest one each to other classes.
    ballots = votes([[k] + [1] * (n - k) + [0] * k for k in range(1, n + 1)])
    for k in range(1, n + 1):
        accepted = np.asarray(rads.decide(ballots, k / n).outcome) == rads.Outcome.ACCEPT
        assert accepted.tolist() == [top >= k for top in range(1, n + 1)]


def test_a_tie_goes_to_the_higher_mean_probability_then_the_lower_index():
    tied = votes([[5, 5, 0]] * 3, [[0.2, 0.3, 0.5], [0.3, 0.2, 0.5], [0.3, 0.3, 0.4]])
    decision = rads.decide(tied)
    assert decision.label.tolist() == [1, 0, 0]
    assert decision.agreement.tolist() == [0.5] * 3
    assert decision.outcome.tolist() == [rads.Outcome.ABSTAIN] * 3


@pytest.mark.parametrize("threshold", [-0.1, 60, float("nan")])
def test_a_threshold_outside_the_shares_is_refused(threshold):
    with pytest.raises(rads.UsageError, match="min_agreement"):
        rads.decide(votes([[10, 0]]), threshold)

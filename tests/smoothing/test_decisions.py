import dataclasses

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


@pytest.mark.parametrize(
    ("score", "label", "value", "agreement"),
    [
        ("agreement", 2, 0.5, 0.5),
        ("confidence", 0, 0.8, 0.2),
        ("soft", 1, 0.4, 0.3),
        ("fused", 0, 0.55, 0.2),
        ("weighted", 0, (0.64 * 0.8 + 0.16 * 0.3) / (0.64 + 0.16), 0.2),
    ],
)
def test_each_score_worked_out_by_hand(score, label, value, agreement):
    ballots = votes([[2, 3, 5]] * 3, [[0.3, 0.4, 0.3]] * 3).replace(
        plain_probabilities=np.float32([[0.8, 0.1, 0.1]] * 3),
        valid=np.array([True, True, False]),
        blank=np.array([False, True, False]),
    )
    below, above = (rads.decide_by(ballots, score, value + step) for step in (-0.01, 0.01))
    assert below.label[0] == label
    np.testing.assert_allclose([below.score[0], below.agreement[0]], [value, agreement], 1e-6)
    assert [str(rads.Outcome(x)) for x in below.outcome.tolist()] == ["accept", "abstain", "error"]
    assert above.outcome[0] == rads.Outcome.ABSTAIN
    assert np.isnan(rads.answer(ballots, score).score[2])


@pytest.mark.parametrize("threshold", [-0.1, 60, float("nan")])
def test_a_threshold_outside_the_shares_is_refused(threshold):
    with pytest.raises(rads.UsageError, match="min_agreement"):
        rads.decide(votes([[10, 0]]), threshold)


def test_unknown_votes_decide_like_any_other_class():
    counts = np.array([[0, 1, 4], [2, 1, 2], [4, 0, 1]], np.int32)
    shares, styles, flags = counts / np.float32(5), np.zeros((3, 5), np.int32), np.ones(3, bool)
    votes = rads.Votes(counts, styles, styles, shares, shares, flags, ~flags, open_set=True)
    outcomes = [str(rads.Outcome(int(x))) for x in rads.decide(votes).outcome]
    assert outcomes == ["unknown", "abstain", "accept"]
    assert rads.decide(dataclasses.replace(votes, open_set=False)).outcome[0] == rads.Outcome.ACCEPT

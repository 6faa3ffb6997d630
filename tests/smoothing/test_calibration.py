"""The guarantees, on simulated images whose true rates are known."""

import numpy as np
import pytest
from scipy import stats

from rads_jax.metrics.risk import rate_bound
from rads_jax.smoothing.calibration import best_rule, budget_threshold, try_rules
from rads_jax.smoothing.decisions import reaches

TRIALS = 2000


def population(rng, kinds=200):
    """Equally likely kinds of image: tied scores, and a chance of error that falls with them."""
    ease = rng.uniform(size=kinds)
    scores = {
        "agreement": np.ceil(10 * (ease + rng.normal(0, 0.1, kinds)).clip(0.01, 1)) / 10,
        "confidence": (ease + rng.normal(0, 0.1, kinds)).clip(0, 1).round(2),
        "soft": rng.uniform(size=kinds),
    }
    return {name: np.float32(x) for name, x in scores.items()}, 0.45 * (1 - ease) ** 2


def test_at_95_percent_the_error_bound_fails_in_at_most_5_percent_of_trials():
    rng, target = np.random.default_rng(0), 0.1
    scores, error = population(rng)
    certified, broken, naively_broken = 0, 0, 0

    def is_broken(rule):
        return error[reaches(rule.score, scores[rule.score], rule.threshold)].mean() > target

    for _ in range(TRIALS):
        drawn = rng.integers(len(error), size=600)
        correct = rng.uniform(size=600) >= error[drawn]
        trials = try_rules({name: (x[drawn], correct) for name, x in scores.items()}, 10, 0.05)
        if rule := best_rule(trials, target):
            certified, broken = certified + 1, broken + is_broken(rule)
        observed = [x for x in trials if x.errors <= target * x.accepted]
        naively_broken += is_broken(max(observed, key=lambda x: x.accepted))
    assert broken <= 0.05 * TRIALS < naively_broken
    assert certified > 0.95 * TRIALS


@pytest.mark.parametrize("decimals", [1, 6])
def test_the_review_budget_is_broken_in_at_most_5_percent_of_trials(decimals):
    rng, budget = np.random.default_rng(0), 0.2
    values = np.float32(rng.beta(4, 2, 5000).round(decimals))
    values[:100] = -1
    shares = np.array(
        [
            (values < budget_threshold(rng.choice(values, 300), budget, 0.05)).mean()
            for _ in range(TRIALS)
        ]
    )
    assert (shares > budget).mean() <= 0.05
    assert shares.mean() > budget / 2


def test_a_bound_is_where_the_binomial_tail_meets_the_corrected_significance():
    values, correct = np.float32([1] * 90 + [0.5] * 30 + [-1] * 5), np.arange(125) % 40 > 0
    trials = try_rules({"agreement": (values, correct)}, 2, 0.05)
    assert [(x.threshold, x.accepted, x.errors) for x in trials] == [(0.5, 120, 3), (1, 90, 3)]
    for trial in trials:
        assert stats.binom.cdf(trial.errors, trial.accepted, trial.bound) == pytest.approx(0.025)
    assert best_rule(trials, 0.1) == trials[0]
    assert best_rule(trials, 0.05) is None
    assert rate_bound(4, 4, 0.05) == 1


def test_a_budget_needs_enough_images_that_are_not_blank():
    assert budget_threshold(np.ones(13, np.float32), 0.2, 0.05) is None
    assert budget_threshold(np.ones(14, np.float32), 0.2, 0.05) == 1
    assert budget_threshold(np.float32([-1] * 20 + [1] * 80), 0.2, 0.05) is None

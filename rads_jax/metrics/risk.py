"""Finite-sample bounds on a rate, for images drawn independently from one distribution."""

import math

import numpy as np
from jaxtyping import Float, Int
from scipy import special


def rate_bound(
    events: Int[np.ndarray, "*n"] | int, trials: Int[np.ndarray, "*n"] | int, significance: float
) -> Float[np.ndarray, "*n"]:
    """The rate r at which BinomCDF(events; trials, r) = significance (Clopper and Pearson 1934).

    The true rate is above it with a probability of at most `significance`.

    >>> rate_bound(np.array([0, 0, 0]), np.array([0, 58, 59]), 0.05).round(4).tolist()
    [1.0, 0.0503, 0.0495]
    """
    bound = special.betaincinv(events + 1, np.maximum(trials - events, 1), 1 - significance)
    return np.where(events < trials, bound, 1.0)


def trials_needed(rate: float, target: float, significance: float) -> int:
    """About how many trials with events at `rate` bound it by a higher `target`. Exact for 0.

    >>> trials_needed(0, 0.05, 0.05), trials_needed(0, 0.01, 0.05)
    (59, 299)
    """
    trials = math.ceil(math.log(significance) / math.log1p(-target))
    while rate_bound(math.ceil(rate * trials), trials, significance) > target:
        trials = math.ceil(1.05 * trials)
    return trials

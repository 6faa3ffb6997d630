"""Choosing a score and a threshold that come with a guarantee. It is NumPy, on the host."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np
from jaxtyping import Bool, Float

from rads_jax.metrics.risk import rate_bound
from rads_jax.smoothing.decisions import reaches

type Scores = Float[np.ndarray, " images"]

# Fixed before any image is seen. Probabilities crowd near 1, and so do these.
_THRESHOLDS = (
    *(0.0, 0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9),
    *(0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999, 0.9999),
)
_MOST_VOTE_SHARES = 20


@dataclasses.dataclass(frozen=True)
class Trial:
    """How one rule did on the calibration images.

    Attributes:
        score: One of `SCORES`.
        threshold: The least score that it accepts.
        accepted: How many images reach that.
        errors: How many of those are answered wrongly.
        bound: On the share of wrong answers among the accepted. It holds for all the rules at once.
    """

    score: str
    threshold: float
    accepted: int
    errors: int
    bound: float


def try_rules(
    answers: Mapping[str, tuple[Scores, Bool[np.ndarray, " images"]]],
    num_styles: int,
    significance: float,
) -> list[Trial]:
    """Learn then Test (Angelopoulos et al. 2021), with Bonferroni's correction for every rule.

    Args:
        answers: For each score, its float32 values and whether its answers are right. An image
            that is never accepted has the value -1.
        num_styles: The votes for each image, which fix the values that `agreement` can take.
        significance: The most probability that any one of the bounds is wrong.
    """
    counts = [
        (score, threshold, int(accepted.sum()), int((accepted & ~correct).sum()))
        for score, (values, correct) in answers.items()
        for threshold in _grid(score, num_styles)
        for accepted in [reaches(score, values, threshold)]
    ]
    *_, accepts, errors = map(np.array, zip(*counts, strict=True))
    bounds = rate_bound(errors, accepts, significance / len(counts)).tolist()
    return [Trial(*its, bound) for its, bound in zip(counts, bounds, strict=True)]


def best_rule(trials: Iterable[Trial], max_error: float) -> Trial | None:
    """Of the rules that are certified, the one that accepts most, and then the safest."""
    certified = (trial for trial in trials if trial.bound <= max_error)
    return max(certified, key=lambda x: (x.accepted, -x.errors, x.threshold), default=None)


def budget_threshold(values: Scores, budget: float, significance: float) -> float | None:
    """The highest of `values` that at most a share `budget` of new images falls below.

    That share only grows with the threshold, so no correction is due. An image that is never
    accepted has the value -1. With too many of those, or too few images, there is no threshold.

    >>> budget_threshold(np.arange(100, dtype=np.float32) / 128, 0.2, 0.05) * 128
    13.0
    """
    within = rate_bound(np.arange(len(values)), len(values), significance) <= budget
    allowed = np.sort(values)[within]
    return float(allowed[-1]) if len(allowed) and allowed[-1] >= 0 else None


def _grid(score: str, num_styles: int) -> tuple[float, ...]:
    steps = min(num_styles, _MOST_VOTE_SHARES)
    return tuple(i / steps for i in range(1, steps + 1)) if score == "agreement" else _THRESHOLDS

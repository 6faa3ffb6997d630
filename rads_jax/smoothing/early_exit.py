"""When Algorithm 1 needs no more of an image's votes."""

import numpy as np
from jaxtyping import Bool, Int

from rads_jax.smoothing.decisions import reaches


def settled(
    counts: Int[np.ndarray, "*batch classes"], num_styles: int, min_agreement: float
) -> Bool[np.ndarray, "*batch"]:
    """Whether no way of casting the rest of `num_styles` votes changes the decision or the label.

    >>> settled(np.array([[6, 0, 0], [5, 1, 1], [4, 3, 2], [5, 3, 1]]), 10, 0.7).tolist()
    [False, False, False, True]
    """
    left = num_styles - counts.sum(-1)
    second, first = np.moveaxis(np.sort(counts)[..., -2:], -1, 0)
    now, at_best = (
        reaches("agreement", np.float32(votes) / np.float32(num_styles), min_agreement)
        for votes in (first, first + left)
    )
    # A tie is broken by probabilities that are not all known yet, so the lead must be strict.
    return (left == 0) | ((first > second + left) & (now == at_best))

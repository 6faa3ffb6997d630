"""Ways to turn an image's votes into an answer, with a score for how far to trust it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from rads_jax.errors import UsageError
from rads_jax.smoothing.votes import Votes

type Support = Float[Array, "*batch classes"]


@struct.dataclass
class Answer:
    """For each image, a class and its score from 0 to 1. The score is NaN where it is not valid."""

    label: Int[Array, "*batch"]
    score: Float[Array, "*batch"]


def answer(votes: Votes, score: str) -> Answer:
    """The class that `score`, one of `SCORES`, supports most, and that support. Pure.

    Of classes with equal support, the one with the higher mean probability wins, and then the one
    with the lower index. Under `jit`, `score` is static.
    """
    check_score(score)
    return _answer(votes, score)


def check_score(score: str) -> None:
    """Raises `UsageError` unless `score` is one of `SCORES`."""
    if score not in SCORES:
        raise UsageError(f"There is no score {score!r}. There are: {', '.join(SCORES)}.")


def vote_shares(votes: Votes) -> Support:
    """Each class's share of the votes: Algorithm 1's score, which needs labels only."""
    return votes.counts.astype(jnp.float32) / votes.styles.shape[-1]


@jax.jit(static_argnames="score")
def _answer(votes: Votes, score: str) -> Answer:
    support = _SUPPORT[score](votes)
    top = support.max(-1)
    label = jnp.where(support == top[..., None], votes.mean_probabilities, -1).argmax(-1)
    return Answer(label, jnp.where(votes.valid, top, jnp.nan))


def _weighted(votes: Votes) -> Support:
    """The plain and the mean probabilities, each weighted by the square of its own highest.

    Restyling blurs fine classes and a corruption weakens the plain image, and whichever of the two
    has suffered is usually the less sure.
    """
    both = jnp.stack([votes.plain_probabilities, votes.mean_probabilities])
    weights = both.max(-1, keepdims=True) ** 2
    return (weights * both).sum(0) / weights.sum(0)


_SUPPORT: dict[str, Callable[[Votes], Support]] = {
    "agreement": vote_shares,
    "confidence": lambda votes: votes.plain_probabilities,
    "soft": lambda votes: votes.mean_probabilities,
    "fused": lambda votes: (votes.plain_probabilities + votes.mean_probabilities) / 2,
    "weighted": _weighted,
}
SCORES = tuple(_SUPPORT)
"""The names that `answer` takes."""

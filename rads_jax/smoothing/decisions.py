"""The deciding half of Algorithm 1, for any score: answer with the top class, or abstain."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from rads_jax.smoothing.scores import answer, check_score, vote_shares
from rads_jax.smoothing.votes import Votes
from rads_jax.style.views import check_share

# Above float32's rounding and far below one vote, so a share equal to the threshold is accepted.
_ROUNDING = 1e-6


class Outcome(enum.IntEnum):
    """What became of an image. Arrays of outcomes hold these values."""

    ERROR = 0  # It could not be judged. Zero, so that an unfilled array accepts nothing.
    ACCEPT = 1
    ABSTAIN = 2  # Its score is too low, or the image is blank.
    UNKNOWN = 3  # It is of no class that the model knows. Only an open-set model can say so.

    def __str__(self) -> str:
        return self.name.lower()


@struct.dataclass
class Decision:
    """One decision for each image.

    Attributes:
        outcome: An `Outcome`.
        label: The class with the highest score. Rely on it only where the outcome is `ACCEPT`.
        agreement: That class's share of the votes.
        score: That class's score, which was compared with the threshold.
    """

    outcome: Int[Array, "*batch"]
    label: Int[Array, "*batch"]
    agreement: Float[Array, "*batch"]
    score: Float[Array, "*batch"]


def decide(votes: Votes, min_agreement: float | Array = 0.6) -> Decision:
    """Algorithm 1: accepts each image whose top class has at least `min_agreement` of the votes.

    It is pure, and breaks ties as `answer` does.
    """
    check_share("min_agreement", min_agreement)
    return _decide(votes, "agreement", min_agreement)


def decide_by(votes: Votes, score: str, threshold: float | Array) -> Decision:
    """Accepts each image whose `answer` by `score` reaches `threshold`. Pure; `score` is static."""
    check_score(score)
    check_share("threshold", threshold)
    return _decide(votes, score, threshold)


def reaches(score: str, values: Any, threshold: float | Array) -> Any:
    """Which of a score's float32 `values`, on the host or a device, are enough to accept."""
    return values >= threshold - (_ROUNDING if score == "agreement" else 0)


@jax.jit(static_argnames="score")
def _decide(votes: Votes, score: str, threshold: Array) -> Decision:
    top = answer(votes, score)
    agreement = jnp.take_along_axis(vote_shares(votes), top.label[..., None], -1)[..., 0]
    sure = reaches(score, top.score, threshold) & ~votes.blank
    unknown = votes.open_set & (top.label == votes.counts.shape[-1] - 1)
    outcome = jnp.where(unknown, Outcome.UNKNOWN.value, Outcome.ACCEPT.value)
    outcome = jnp.where(sure, outcome, Outcome.ABSTAIN.value)
    outcome = jnp.where(votes.valid, outcome, Outcome.ERROR.value)
    return Decision(outcome, top.label, agreement, top.score)

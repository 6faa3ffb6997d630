"""The deciding half of Algorithm 1: answer with the top class, or abstain."""

import enum

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from rads_jax.smoothing.votes import Votes
from rads_jax.style.views import check_share

# Above float32's rounding and far below one vote, so a share equal to the threshold is accepted.
_ROUNDING = 1e-6


class Outcome(enum.IntEnum):
    """What became of an image. Arrays of outcomes hold these values."""

    ERROR = 0  # It could not be judged. Zero, so that an unfilled array accepts nothing.
    ACCEPT = 1
    ABSTAIN = 2  # The votes disagree, or the image is blank.
    UNKNOWN = 3  # It is of no class that the model knows. Only an open-set model can say so.

    def __str__(self) -> str:
        return self.name.lower()


@struct.dataclass
class Decision:
    """One decision for each image.

    Attributes:
        outcome: An `Outcome`.
        label: The class with the most votes. Rely on it only where the outcome is `ACCEPT`.
        agreement: That class's share of the votes.
    """

    outcome: Int[Array, "*batch"]
    label: Int[Array, "*batch"]
    agreement: Float[Array, "*batch"]


def decide(votes: Votes, min_agreement: float | Array = 0.6) -> Decision:
    """Accepts each image whose top class has at least `min_agreement` of the votes. Pure.

    Of classes with equal votes, the one with the higher mean probability wins, and then the one
    with the lower index.
    """
    check_share("min_agreement", min_agreement)
    return _decide(votes, min_agreement)


@jax.jit
def _decide(votes: Votes, min_agreement: Array) -> Decision:
    top = votes.counts.max(-1)
    label = jnp.where(votes.counts == top[..., None], votes.mean_probabilities, -1).argmax(-1)
    agreement = top.astype(jnp.float32) / votes.styles.shape[-1]
    agreed = (agreement >= min_agreement - _ROUNDING) & ~votes.blank
    outcome = jnp.where(agreed, Outcome.ACCEPT.value, Outcome.ABSTAIN.value)
    return Decision(jnp.where(votes.valid, outcome, Outcome.ERROR.value), label, agreement)

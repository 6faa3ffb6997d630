"""The instance weights and the client's losses of Kundu et al., on the joint head's logits."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

# The known classes' logits, and then the negative classes'.
type Joint = Float[Array, "batch joint"]
type PerImage = Float[Array, " batch"]


def known_confidence(logits: Joint, known: int) -> PerImage:
    """The instance weight w: the largest probability of a known class, under the joint softmax.

    `logits` are `[batch, known + negatives]`, and w is `[batch]`.
    """
    return jax.nn.softmax(logits)[:, :known].max(-1)


def inheritability(logits: Joint, known: int, source_confidence: float | Array) -> Array:
    """I: the mean of w on the target, over its mean on the source.

    `logits` are `[batch, known + negatives]`, and I is a scalar.
    """
    return known_confidence(logits, known).mean() / source_confidence


def separation_loss(logits: Joint, known: int, weights: PerImage) -> PerImage:
    """L_t1 = `-w log s - (1 - w) log(1 - s)`, where s is the known classes' total probability.

    `logits` are `[batch, known + negatives]`. The weights w and the loss are `[batch]`.
    """
    shared, negative = (jax.nn.logsumexp(x, -1) for x in jnp.split(logits, [known], -1))
    return jnp.logaddexp(shared, negative) - weights * shared - (1 - weights) * negative


def entropy_loss(logits: Joint, known: int, weights: PerImage) -> PerImage:
    """L_t2 = `w H(G_s) + (1 - w) H(G_n)`, with a softmax over each part alone.

    `logits` are `[batch, known + negatives]`. The weights w and the loss are `[batch]`.
    """
    shared, negative = (
        -(jax.nn.softmax(x) * jax.nn.log_softmax(x)).sum(-1) for x in jnp.split(logits, [known], -1)
    )
    return weights * shared + (1 - weights) * negative

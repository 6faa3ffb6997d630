"""Feature splicing: negatives made from the source features alone."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rads_jax.models.network import Features


def splice(features: Features, donors: Features, share: float = 0.15) -> Features:
    """Replaces the largest `share` of each row's entries with its donor's. `share` is static.

    Both and the result are `[batch, features]`.

    The strongest activations carry the class, so what is left belongs to none. They are ranked by
    magnitude, because a transformer's features have either sign.

    >>> splice(jnp.array([[1.0, 9.0, 2.0, 3.0]]), jnp.zeros((1, 4)), 0.25)
    Array([[1., 0., 2., 3.]], dtype=float32)
    """
    return jnp.where(_strongest(features, share), donors, features)


@jax.jit(static_argnames=("count", "share"))
def make_negatives(
    key: PRNGKeyArray,
    features: Features,
    labels: Int[Array, " batch"],
    count: int = 20_000,
    share: float = 0.15,
) -> Float[Array, "count features"]:
    """Splices `count` random pairs of rows, each of two different classes.

    `features` are `[batch, features]`.
    """
    first_key, second_key = jax.random.split(key)
    order = jnp.argsort(labels)
    first = jax.random.randint(first_key, (count,), 0, len(labels))
    start, stop = (jnp.searchsorted(labels[order], labels[first], x) for x in ("left", "right"))
    # Counting on from the end of a row's own class, and round, passes every other row once.
    second = order[
        (stop + jax.random.randint(second_key, (count,), 0, len(labels) - stop + start))
        % len(labels)
    ]
    return jnp.where(_strongest(features, share)[first], features[second], features[first])


def _strongest(features: Features, share: float) -> Array:
    _, top = jax.lax.top_k(jnp.abs(features), round(share * features.shape[-1]))
    return jnp.put_along_axis(jnp.zeros(features.shape, bool), top, True, -1, inplace=False)

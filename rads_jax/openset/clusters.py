"""K-means on the device."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

type Points = Float[Array, "points features"]


@jax.jit(static_argnames=("limit", "rounds"))
def kmeans(
    key: PRNGKeyArray,
    points: Points,
    limit: int,
    rounds: int = 20,
    *,
    where: Bool[Array, " points"] | None = None,
    count: int | Array | None = None,
) -> tuple[Float[Array, "limit features"], Int[Array, " points"]]:
    """The centres and each point's nearest, by Lloyd's algorithm from a k-means++ start.

    Args:
        key: Fixes the start.
        points: What to cluster, `[points, features]`.
        limit: The number of centres.
        rounds: Of moving each centre to the mean of its points.
        where: The points that count. By default, all.
        count: Uses only so many centres, and may be traced. The others repeat the first.

    >>> points = jnp.array([[0.0], [1.0], [10.0], [11.0]])
    >>> sorted(kmeans(jax.random.key(0), points, 2)[0].ravel().tolist())
    [0.5, 10.5]
    """
    weights = jnp.ones(len(points)) if where is None else where.astype(jnp.float32)
    used = jnp.arange(limit) < (limit if count is None else count)

    def nearest(centres: Array) -> Array:
        closeness = points @ centres.T - jnp.square(centres).sum(-1)[None] / 2
        return jnp.where(used[None], closeness, -jnp.inf).argmax(-1)

    def move(_: Array, centres: Array) -> Array:
        members = jax.nn.one_hot(nearest(centres), limit, axis=0) * weights[None]
        sizes = members.sum(-1, keepdims=True)
        return jnp.where(sizes > 0, members @ points / jnp.maximum(sizes, 1), centres)

    centres = jax.lax.fori_loop(0, rounds, move, _spread_out(key, points, weights, limit))
    return jnp.where(used[:, None], centres, centres[:1]), nearest(centres)


def _spread_out(key: PRNGKeyArray, points: Points, weights: Array, count: int) -> Array:
    """Draws each centre by its squared distance from those before (Arthur and Vassilvitskii)."""
    norms = jnp.square(points).sum(-1)

    def draw(distances: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        index = jax.random.categorical(key, jnp.log(weights * distances.clip(1e-12)))
        own = norms - 2 * points @ points[index] + norms[index]
        return jnp.minimum(distances, own), points[index]

    farthest = jnp.full(len(points), 4 * norms.max())
    return jax.lax.scan(draw, farthest, jax.random.split(key, count))[1]

"""Agreement among target images: a graph of nearest neighbours, and smoothing over it."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from rads_jax.models.chunks import map_chunks

# An edge has full weight from this cosine up, and fades with its cube below.
_CLOSE = 0.7
# The weight of a neighbour that does not return the favour, against 1 for one that does.
_ONE_SIDED = 0.1
_ROWS_AT_ONCE = 1024


@struct.dataclass
class Graph:
    """Each image's nearest neighbours. Its weights sum to about 1 at most."""

    neighbours: Int[Array, "images count"]
    weights: Float[Array, "images count"]

    def smooth(
        self, values: Float[Array, "images n"], anchor: float = 0.03, rounds: int = 30
    ) -> Float[Array, "images n"]:
        """Averages each row with its neighbours', again and again.

        A row's own first value keeps the weight `anchor`, so an image with weak edges keeps it.
        """
        total = self.weights.sum(-1, keepdims=True) + anchor

        def average(_: Array, x: Array) -> Array:
            return ((self.weights[..., None] * x[self.neighbours]).sum(1) + anchor * values) / total

        return jax.lax.fori_loop(0, rounds, average, values)


@jax.jit(static_argnames="count")
def neighbour_graph(directions: Float[Array, "images features"], count: int) -> Graph:
    """The graph of unit vectors, by cosine. Its memory grows with their number, not its square."""
    rows = jnp.arange(len(directions))

    def nearest(chunk: Array) -> tuple[Array, Array]:
        cosines = directions[chunk] @ directions.T
        return jax.lax.top_k(jnp.where(chunk[:, None] == rows[None], -1, cosines), count)

    cosines, neighbours = map_chunks(nearest, rows, _ROWS_AT_ONCE)
    mutual = (neighbours[neighbours] == rows[:, None, None]).any(-1).astype(jnp.float32)
    return Graph(neighbours, (mutual + _ONE_SIDED) * (cosines / _CLOSE).clip(0, 1) ** 3 / count)

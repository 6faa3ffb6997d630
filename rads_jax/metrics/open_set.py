"""Accuracy where some images are of no known class."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

type Labels = Int[Array | np.ndarray, " images"]


@struct.dataclass
class OpenSetScores:
    """Fractions from 0 to 1, over the classes that have images. What is undefined is NaN.

    Attributes:
        os: The mean accuracy of the known classes and `unknown`. Alone, it hides a model that
            never says `unknown`.
        os_star: The mean accuracy of the known classes.
        unk: The share of the unknown images that is called so.
        hos: The harmonic mean of `os_star` and `unk`.
    """

    os: Float[Array, ""]
    os_star: Float[Array, ""]
    unk: Float[Array, ""]
    hos: Float[Array, ""]


@jax.jit(static_argnames="known")
def open_set_scores(predicted: Labels, labels: Labels, known: int) -> OpenSetScores:
    """Scores `predicted` against `labels`. In both, the index `known` stands for `unknown`.

    Both are integers `[images]`.

    >>> scores = open_set_scores(np.array([0, 1, 2, 0]), np.array([0, 1, 2, 2]), known=2)
    >>> print(f"{scores.os_star:.2f} {scores.unk:.2f} {scores.hos:.2f}")
    1.00 0.50 0.67
    """
    members = jax.nn.one_hot(labels, known + 1)
    recalls = (predicted == labels).astype(jnp.float32) @ members / members.sum(0)
    os_star, unk = jnp.nanmean(recalls[:known]), recalls[known]
    hos = 2 * os_star * unk / jnp.where(os_star + unk == 0, 1, os_star + unk)
    return OpenSetScores(jnp.nanmean(recalls), os_star, unk, hos)

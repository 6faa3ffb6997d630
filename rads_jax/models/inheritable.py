"""The head of an inheritable model (Kundu et al. 2020): the layers E, and G = [G_s, G_n]."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

UNKNOWN = "unknown"


class InheritableHead(nn.Module):
    """Maps pooled features to a logit for each known class, and a last one for `unknown`.

    Attributes:
        known: The classes of G_s.
        negatives: Those of G_n, the paper's K.
        widths: E has two layers of each width, with a batch norm in the second. With none, E
            gives the direction of a feature from a centre, so that G compares cosines.
    """

    known: int
    negatives: int
    widths: tuple[int, ...]

    def setup(self) -> None:
        self.first = [nn.Dense(width, precision="highest") for width in self.widths]
        self.second = [
            nn.Dense(width, use_bias=False, precision="highest") for width in self.widths
        ]
        self.norm = [nn.BatchNorm(momentum=0.9) for _ in self.widths]
        self.classes = nn.Dense(self.known + self.negatives, precision="highest")
        # The operating point. No loss reads it, so it stays where it is set.
        self.offset = self.param("offset", nn.initializers.zeros, (), jnp.float32)

    @nn.compact
    def embed(
        self, x: Float[Array, "batch features"], train: bool = False
    ) -> Float[Array, "batch width"]:
        """E: the pre-classifier space."""
        if not self.widths:
            centre = self.param("centre", nn.initializers.zeros, x.shape[-1:], jnp.float32)
            return unit(unit(x) - centre[None]) * x.shape[-1] ** 0.5
        for first, second, norm in zip(self.first, self.second, self.norm, strict=True):
            x = nn.elu(norm(second(nn.elu(first(x))), use_running_average=not train))
        return x

    def joint(
        self, x: Float[Array, "batch features"], train: bool = False
    ) -> Float[Array, "batch joint"]:
        """G(E(x)): the logits of the known classes, and then of the negative ones."""
        return self.classes(self.embed(x, train))

    def __call__(self, x: Float[Array, "batch features"]) -> Float[Array, "batch known+1"]:
        return merge_negatives(self.joint(x), self.known, self.offset)


def unit(x: Float[Array | np.ndarray, "*b features"]) -> Float[Array, "*b features"]:
    """Each row scaled to length 1. Zeros stay zeros."""
    return jax.lax.rsqrt(jnp.square(x).sum(-1, keepdims=True) + 1e-24) * x


def merge_negatives(
    logits: Float[Array, "batch joint"], known: int, offset: float | Array = 0.0
) -> Float[Array, "batch known+1"]:
    """Keeps the largest negative logit alone, so that any negative arg-max is `unknown`."""
    return jnp.concatenate(
        [logits[:, :known], logits[:, known:].max(-1, keepdims=True) + offset], 1
    )
